"""Cases for a line whose removal changes nothing, though an edit to it would.

Other lines may back it up, as examples do a rule, or the model may guess its figure.
"""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace

from pytest_promptspec.commands.draft.candidates import Candidate
from pytest_promptspec.commands.draft.drafter import Drafter, Finding
from pytest_promptspec.commands.draft.lines import Rule, rules_of
from pytest_promptspec.commands.draft.proof import NotRed, Proven, Unproven, pins_of
from pytest_promptspec.errors import InputError, SampleError
from pytest_promptspec.prompts.prose import Edit, ProseLine
from pytest_promptspec.targets.calling.ask import all_of
from pytest_promptspec.text import first_few

_MOST_BACKERS = 12
"""Nearly any case is red without most of a long prompt, so that would say nothing of its line."""
_MOST_TRIES = 2
_NUMBER = re.compile(r"(?<![\w.,:])[0-9]{1,9}")


async def prove_unneeded(drafter: Drafter, findings: Sequence[Finding]) -> None:
    """Adds to the findings a case for each figure or label that has none, or one at all if there is none."""
    proven = [each for finding in findings for each in finding.proven]
    pinned, lines = pins_of(proven), list(dict.fromkeys(each.line for each in findings))
    waiting: dict[frozenset[str], list[tuple[Finding, Candidate]]] = {}
    for finding in findings:
        for candidate in finding.unmoved:
            if (new := frozenset(candidate.pins - pinned)) or not proven:
                waiting.setdefault(new, []).append((finding, candidate))

    async def prove_one(alike: Sequence[tuple[Finding, Candidate]]) -> None:
        for finding, candidate in alike[:_MOST_TRIES]:
            # What is left unproven is a case fewer, so neither an error nor the budget is a fault.
            with contextlib.suppress(Unproven, SampleError, InputError):
                found = await _on_other_figures(drafter, finding.rule, candidate)
                finding.proven.append(
                    found or await _without_backers(drafter, finding.rule, candidate, lines)
                )
                return

    await all_of(map(prove_one, waiting.values()))


async def _on_other_figures(drafter: Drafter, rule: Rule, candidate: Candidate) -> Proven | None:
    """None if it checks no figure of the rule, or does not notice that they change."""
    telling = [each for each in candidate.of_kind("written") or candidate.of_kind("figure") if each.pins]
    changed = _NUMBER.sub(lambda number: str(2 * int(number[0]) + 1), rule.text)
    if not telling or changed == rule.text:
        return None
    broken = drafter.trials.whole.edited([Edit.replace(rule.line, rule.line_with(changed))])
    told = candidate.having(replace(each, tells=each in telling) for each in candidate.checks)
    try:
        steady, count = await drafter.prover.prove(told, rule, broken)
    except NotRed:
        return None
    return Proven(steady, rule, {}, (count, "with other figures in this line"))


async def _without_backers(
    drafter: Drafter, rule: Rule, candidate: Candidate, lines: Sequence[ProseLine]
) -> Proven:
    """Raises Unproven."""
    prover, without = drafter.prover, drafter.trials.without
    # One sample chose each group, so the smallest may not hold where a larger one does.
    for backers, told in reversed(await _backers(drafter, rule.line, candidate, lines)):
        with contextlib.suppress(NotRed):
            if len(backers) == 1 and (alone := (await prover.contrast(candidate, without(backers)))[1]):
                steady, count = await prover.prove(alone, rules_of(backers[0])[0], without(backers))
                return Proven(steady, rule, {backers[0]: count})
            steady, count = await prover.prove(told, rule, without([rule.line, *backers]))
            named = (each.number if each.name == rule.line.name else each.location for each in backers)
            places = first_few(named, 2)
            return Proven(
                steady, rule, {}, (count, f"without this line and those that back it up ({places})")
            )
    raise Unproven("no other lines back it up")


async def _backers(
    drafter: Drafter, line: ProseLine, candidate: Candidate, lines: Sequence[ProseLine]
) -> list[tuple[list[ProseLine], Candidate]]:
    """Ever smaller groups of lines, such that a reply was red without the group and the line."""
    others = [each for each in lines if each != line]
    terms = [pin for each in candidate.of_kind("term") for pin in each.pins]
    repeating = [each for each in others if any(term in each.text for term in terms)]
    found: list[tuple[list[ProseLine], Candidate]] = []
    groups = [repeating, others]
    while groups:
        if group := groups.pop(0):
            _, told = await drafter.prover.contrast(candidate, drafter.trials.without([line, *group]))
            if told:
                found.append((group, told))
                groups = [group[: len(group) // 2], group[len(group) // 2 :]] if group[1:] else []
    return [each for each in found if len(each[0]) <= _MOST_BACKERS]
