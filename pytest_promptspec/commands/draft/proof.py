"""Proves a candidate: green with its line, green with the line reworded, and red without it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pytest_promptspec.commands.draft.candidates import Candidate
from pytest_promptspec.commands.draft.lines import Rule
from pytest_promptspec.commands.draft.observed import length_check
from pytest_promptspec.commands.draft.small_target import wants_more_samples
from pytest_promptspec.commands.draft.trials import WITH_LINE, Trials, is_red
from pytest_promptspec.commands.draft.writer import Writer
from pytest_promptspec.drafting.inputs import NoDraft
from pytest_promptspec.engine.results import Sample
from pytest_promptspec.errors import InputError
from pytest_promptspec.evidence.comparison import tally
from pytest_promptspec.evidence.statistics import Count
from pytest_promptspec.prompts.library import Library
from pytest_promptspec.prompts.prose import ProseLine


class Unproven(Exception):
    """Why a candidate did not hold, as the fixer and the user are told."""


class NotGreen(Unproven):
    """It failed with its line there."""


class NotRed(Unproven):
    """It passed too often without its line."""


@dataclass(eq=False)
class Proven:
    candidate: Candidate
    rule: Rule
    """The one that its input was written for."""
    needs: dict[ProseLine, Count]
    """Its count without each line that it guards."""
    weaker_proof: tuple[Count, str] | None = None
    """If it guards none: its count on the version that did turn it red, and how that differs."""


def pins_of(proven: Iterable[Proven]) -> set[str]:
    return {pin for each in proven for pin in each.candidate.pins}


class Prover:
    def __init__(self, trials: Trials, writer: Writer) -> None:
        self._trials, self._writer = trials, writer
        self._rewordings: dict[Rule, str | None] = {}

    async def contrast(self, candidate: Candidate, broken: Library) -> tuple[Sample, Candidate | None]:
        """One reply on that version. If that is red, the candidate with the checks that tell marked so.

        Where a model wrote a check, only that can tell: it says what the line is about.
        """
        written = candidate.of_kind("written")
        tried = candidate.having(written) if written else candidate
        absent = await self._trials.glance(tried.case, broken)
        if not is_red(tried.case, absent):
            return absent, None
        telling = written or candidate.failed_by([absent]) or candidate.of_kind("length")
        checks = [*candidate.checks]
        if written and tried.assertions[written[0]].check.judged:
            # A figure that the line alone put into the reply needs no judge, and notices when it is changed.
            for figure in candidate.of_kind("figure"):
                if not await self._trials.passes(tried.case, absent, [candidate.assertions[figure]]):
                    telling = [*telling, figure]
                    checks = [each for each in checks if each not in written]
        return absent, candidate.having(replace(each, tells=each in telling) for each in checks)

    async def prove(self, candidate: Candidate, rule: Rule, broken: Library) -> tuple[Candidate, Count]:
        """With the checks that held, and its count on `broken`, which lacks the rule. Raises Unproven."""
        count = await self._red_count(candidate, broken)
        steady, samples = await self.green(candidate, rule)
        # Some replies may have come close to the bounds that the first one gave.
        replies = [each.reply.text for each in samples if each.reply]
        steady = steady.having(
            replace(each, data=length_check(rule, replies).data) if each.kind == "length" else each
            for each in steady.checks
        )
        if steady.core.data != candidate.core.data:
            count = await self._red_count(steady, broken)
        return steady, count

    async def _red_count(self, candidate: Candidate, broken: Library) -> Count:
        if (count := await self._trials.red_on(candidate.core.case, broken)) is None:
            raise NotRed("it did not fail steadily without the line")
        return count

    async def green(self, candidate: Candidate, rule: Rule) -> tuple[Candidate, list[Sample]]:
        """With the checks that every sample passed, reworded or not, and those samples. Raises Unproven."""
        seen: list[Sample] = []
        for model in range(len(candidate.cases)):
            drawn: list[Sample] = []
            while len(drawn) < WITH_LINE or wants_more_samples(candidate.cases[model], drawn):
                samples = await self._trials.with_line(candidate.cases[model], after=len(drawn))
                drawn += samples
                if not (steady := await self._steady(candidate, samples)):
                    raise NotGreen(f"it passed only {tally(drawn)} with the line")
                candidate = steady
            seen += drawn
        candidate, samples = await self.on_rewording(candidate, rule)
        return candidate, seen + samples

    async def on_rewording(self, candidate: Candidate, rule: Rule) -> tuple[Candidate, list[Sample]]:
        """What is left of it with the rule in other words, and those samples. Raises Unproven."""
        try:
            if rule not in self._rewordings:
                self._rewordings[rule] = await self._writer.rewording(rule)
            if (text := self._rewordings[rule]) is None:
                raise Unproven("the line got no rewording to try it on")
            samples = await self._trials.reworded(candidate.case, rule.line, rule.line_with(text))
        except (NoDraft, InputError):  # A source may have no way to hold the new text.
            raise Unproven("the line got no rewording to try it on") from None
        if not (steady := await self._steady(candidate, samples)):
            raise Unproven(f'it tests wording: it failed when the line read "{text}"')
        return steady, samples

    async def _steady(self, candidate: Candidate, samples: Sequence[Sample]) -> Candidate | None:
        """Less each observed check that a sample failed. None if it is left with no check that tells."""
        if all(each.passed for each in samples):
            return candidate
        failed = candidate.failed_by(samples)
        rest = candidate.having(each for each in candidate.checks if each not in failed)
        if not (failed and rest.core.checks) or any(each.kind == "written" for each in failed):
            return None
        # Such a sample never reached the judge, and may also have failed a check of the suite's defaults.
        for sample in samples:
            if not (sample.passed or await self._trials.passes(rest.case, sample, rest.case.assertions)):
                return None
        return rest
