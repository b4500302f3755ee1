"""Finds which other lines each proven case needs, and keeps the fewest cases that cover them all."""

import contextlib
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TypeVar

from pytest_promptspec.commands.draft.drafter import Drafter
from pytest_promptspec.commands.draft.lines import Rule
from pytest_promptspec.commands.draft.proof import Proven, Unproven
from pytest_promptspec.commands.draft.trials import is_red
from pytest_promptspec.errors import SampleError

K = TypeVar("K")


async def widen(drafter: Drafter, proven: Proven, rules: Sequence[Rule]) -> None:
    """Adds to its `needs`. Single samples halve the other lines, and a line that they lead to is proven."""
    case, others = proven.candidate.core.case, [each for each in rules if each.line not in proven.needs]
    waiting = [others] if others else []
    # What is left unfound costs at most a case too many, so neither an error nor the limit is a fault.
    with contextlib.suppress(SampleError):
        for _ in range(4 * len(others).bit_length()):
            if not waiting:
                return
            group = waiting.pop()
            broken = drafter.trials.without([each.line for each in group])
            if not is_red(case, await drafter.trials.glance(case, broken)):
                continue
            if len(group) > 1:
                waiting += [group[: len(group) // 2], group[len(group) // 2 :]]
            elif count := await drafter.trials.red_on(case, broken):
                with contextlib.suppress(Unproven):
                    _, samples = await drafter.prover.on_rewording(proven.candidate, group[0])
                    if all(each.passed for each in samples):
                        proven.needs[group[0].line] = count


def replaceable(proven: Sequence[Proven]) -> list[Rule]:
    """Those whose case holds nothing but its line, so that another case that needs the line would do."""
    return [each.rule for each in proven if _held(each) == {each.rule.line}]


def fewest(proven: Sequence[Proven]) -> list[Proven]:
    # Among equals a rule wins, since it needs no judge, and then the case that checks more.
    by_preference = sorted(
        proven, key=lambda each: (len(each.candidate.case.judges), -len(each.candidate.checks))
    )
    chosen = cover({each: _held(each) for each in by_preference})
    return [each for each in proven if each in chosen]


def _held(proven: Proven) -> set[Hashable]:
    """A figure, a label or one of several sentences counts apart from its line, since it can change alone."""
    says_more_than_length = len(proven.candidate.checks) > len(proven.candidate.of_kind("length"))
    sentence = [proven.rule] if says_more_than_length and not proven.rule.is_whole_line else []
    return {*proven.needs, *proven.candidate.pins, *sentence} or {proven.rule}


def cover(sets: Mapping[K, Collection[Hashable]]) -> set[K]:
    """Keys whose sets together hold every member, with none to spare. Earlier keys win ties."""
    missing = {member for each in sets.values() for member in each}
    chosen: list[K] = []
    while missing:
        chosen.append(max(sets, key=lambda key: len(missing.intersection(sets[key]))))
        missing.difference_update(sets[chosen[-1]])
    for key in list(chosen):
        rest = {member for other in chosen if other != key for member in sets[other]}
        if rest.issuperset(sets[key]):
            chosen.remove(key)
    return set(chosen)
