"""Runs a drafted case with a line, without it and with it reworded.

One sample a side chooses a case. Its proof is drawn afterwards, from other series, and is judged anew.
"""

from collections.abc import Sequence
from dataclasses import replace

from pytest_promptspec.checks.check import Assertion, Subject
from pytest_promptspec.checks.grading import grade
from pytest_promptspec.checks.rules.text import WordCount
from pytest_promptspec.commands.draft.small_target import ReplyCaps
from pytest_promptspec.coverage.narrowing import WHOLE
from pytest_promptspec.coverage.scope import without
from pytest_promptspec.engine.engine import Engine
from pytest_promptspec.engine.lines_read import edit_reached
from pytest_promptspec.engine.results import Sample
from pytest_promptspec.errors import SampleError
from pytest_promptspec.evidence.comparison import Side, first_error
from pytest_promptspec.evidence.statistics import Count, chance
from pytest_promptspec.prompts.library import Library
from pytest_promptspec.prompts.prose import Edit, EditError, ProseLine
from pytest_promptspec.suites.case import Case
from pytest_promptspec.targets.series import Series
from pytest_promptspec.text import words

STEP = 3
WITH_LINE = 6
"""Every one of these must pass."""
REWORDED = 2
CHANCE = 0.02
"""By Fisher's test. Against 6 passes of 6, that is 0 of 3 or 1 of 6."""

# Named, so that a second run replays the first and goes on where its budget ended.
_CHOOSING = Series("draft choice", judged_anew=True)
_PROVING = Series("draft proof", judged_anew=True)


def is_red(case: Case, sample: Sample) -> bool:
    """On a check. A reply that is empty or cut off shows nothing, unless it is already too long to pass."""
    defects = {each.defect for each in sample.verdicts if each.defect}
    if defects == {"cut off"} and sample.reply and (most := _most_words(case)) is not None:
        return len(words(sample.reply.text)) > most
    return sample.status == "failed" and not defects


def _most_words(case: Case) -> int | None:
    checks = (each.check for each in case.assertions)
    limits = [each.value.max for each in checks if isinstance(each, WordCount) and not each.negated]
    return min(filter(None, limits), default=None)


class Trials:
    """Each method raises SampleError if a sample ends in an error, which is evidence for nothing."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.whole = engine, engine.project.library
        self._caps = ReplyCaps()

    async def glance(self, case: Case, broken: Library | None = None) -> Sample:
        side = Side(case, self.whole, _CHOOSING) if broken is None else self._side(case, broken, _CHOOSING)
        return (await self._draw(side, 1))[0]

    def removal_reached(self, case: Case, line: ProseLine, present: Sample, absent: Sample) -> bool | None:
        """Whether the model read the line for the first sample and not for the second. None if unknown."""
        return edit_reached(case, self.whole, self.without([line]), [present], [absent])

    async def passes(self, case: Case, sample: Sample, assertions: Sequence[Assertion]) -> bool:
        """Whether these assertions pass a reply that was drawn for other checks."""
        assert sample.reply
        subject = Subject(sample.reply, self.engine.caller, case.judge, case.conversation)
        subject = replace(subject, request=case.request(self.whole, sample.number))
        verdicts, errors = await grade(assertions, subject)
        if errors:
            raise SampleError(errors[0])
        return all(each.passed for each in verdicts)

    async def with_line(self, case: Case, after: int = 0) -> list[Sample]:
        """The next STEP samples. A test run replays them."""
        numbers = range(after + 1, after + STEP + 1)
        return self._sound((await self.engine.run(case, None, numbers, WHOLE)).samples)

    async def red_on(self, case: Case, broken: Library) -> Count | None:
        """Its count, if that is too low for a case that passes all WITH_LINE samples with the line."""
        side, whole = self._side(case, broken, _PROVING), Count(WITH_LINE, WITH_LINE)
        for size in (STEP, 2 * STEP):
            count = Count(sum(not is_red(case, each) for each in await self._draw(side, size)), size)
            if chance(whole, count) <= CHANCE:
                return count if count.passes < case.pass_rate.needed(size) else None
            if chance(whole, Count(count.passes, 2 * STEP)) > CHANCE:
                break
        return None

    async def reworded(self, case: Case, line: ProseLine, text: str) -> list[Sample]:
        side = Side(case, self.whole.edited([Edit.replace(line, text)]), _PROVING)
        return await self._draw(side, REWORDED)

    def _side(self, case: Case, broken: Library, series: Series) -> Side:
        return Side(self._caps.capped(case, _most_words(case)), broken, series)

    def without(self, lines: Sequence[ProseLine]) -> Library:
        try:
            return without(self.whole, lines)
        except EditError as error:
            raise SampleError(f"the line cannot be removed: {error}") from None

    async def _draw(self, side: Side, count: int) -> list[Sample]:
        return self._sound(await side.draw(self.engine, count))

    def _sound(self, samples: Sequence[Sample]) -> list[Sample]:
        if error := first_error(samples):
            raise SampleError(error)
        return list(samples)
