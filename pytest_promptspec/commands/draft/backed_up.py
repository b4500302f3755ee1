"""Cases for a line that others back up, as examples do a rule. Removing any one of them changes nothing."""

import contextlib
from collections.abc import Sequence

from pytest_promptspec.commands.draft.candidates import Candidate
from pytest_promptspec.commands.draft.drafter import Drafter, Finding
from pytest_promptspec.commands.draft.lines import rules_of
from pytest_promptspec.commands.draft.proof import Proven, Unproven, pins_of
from pytest_promptspec.errors import SampleError
from pytest_promptspec.prompts.prose import ProseLine
from pytest_promptspec.targets.calling.ask import all_of
from pytest_promptspec.text import first_few

_MOST_LINES = 12
"""Nearly any case is red without most of a long prompt, so that would say nothing of its line."""
_MOST_TRIES = 2


async def prove_backed_up(drafter: Drafter, findings: Sequence[Finding]) -> None:
    """Adds to the findings a case for each figure or label that has none, or one at all if there is none."""
    proven = [each for finding in findings for each in finding.proven]
    pinned, lines = pins_of(proven), list(dict.fromkeys(each.line for each in findings))
    waiting: dict[frozenset[str], list[tuple[Finding, Candidate]]] = {}
    for finding in findings:
        for candidate in finding.unmoved:
            new = frozenset(candidate.pins - pinned)
            if new or not proven:
                waiting.setdefault(new, []).append((finding, candidate))

    async def prove_one(alike: Sequence[tuple[Finding, Candidate]]) -> None:
        for finding, candidate in alike[:_MOST_TRIES]:
            # What is left unproven is a case fewer, so neither an error nor the budget is a fault.
            with contextlib.suppress(Unproven, SampleError):
                finding.proven.append(await _proven(drafter, finding, candidate, lines))
                return

    await all_of(map(prove_one, waiting.values()))


async def _proven(
    drafter: Drafter, finding: Finding, candidate: Candidate, lines: Sequence[ProseLine]
) -> Proven:
    prover, without, line = drafter.prover, drafter.trials.without, finding.line

    async def told_without(removed: Sequence[ProseLine]) -> Candidate | None:
        return (await prover.contrast(candidate, without(removed)))[1]

    others = [each for each in lines if each != line]
    terms = [pin for each in candidate.checks if each.kind == "term" for pin in each.pins]
    repeating = [each for each in others if any(term in each.text for term in terms)]
    if repeating and (told := await told_without([line, *repeating])):
        others = repeating
    elif not (others and (told := await told_without([line, *others]))):
        raise Unproven("no other line backs it up")
    while len(others) > 1:
        for half in (others[: len(others) // 2], others[len(others) // 2 :]):
            if smaller := await told_without([line, *half]):
                others, told = half, smaller
                break
        else:
            break
    if len(others) == 1 and (alone := await told_without(others)):
        steady, count = await prover.prove(alone, rules_of(others[0])[0], without(others))
        return Proven(steady, finding.rule, {others[0]: count})
    if len(others) >= _MOST_LINES:
        raise Unproven("too many lines back it up")
    steady, count = await prover.prove(told, finding.rule, without([line, *others]))
    places = first_few(each.number if each.name == line.name else each.location for each in others)
    return Proven(
        steady, finding.rule, {}, (count, f"without this line and those that back it up ({places})")
    )
