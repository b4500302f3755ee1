"""Takes each case of a change to its verdict, and then the change as a whole."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pytest_promptspec.checks.verdict import Verdict
from pytest_promptspec.engine.checkout_proof import ReadProof
from pytest_promptspec.engine.engine import Engine
from pytest_promptspec.engine.results import CaseResult, Sample
from pytest_promptspec.errors import InputError, SetupError
from pytest_promptspec.evidence.comparison import Comparison, Decision, Side, first_error, tally
from pytest_promptspec.evidence.decision import FIRST_SAMPLES, Broken, probes
from pytest_promptspec.evidence.paired import cases_to_allow_for
from pytest_promptspec.evidence.statistics import Count
from pytest_promptspec.gate.changes.differences import Change, Changes
from pytest_promptspec.gate.changes.hunks import case_hunks, library_hunks
from pytest_promptspec.gate.changes.loosening import weakened
from pytest_promptspec.gate.critical import BaseCritical, base_criticals
from pytest_promptspec.gate.findings import (
    CaseFinding,
    CaseVerdict,
    Output,
    RunFinding,
    case_finding,
    counted,
    output_of,
    run_finding,
    shown_outputs,
)
from pytest_promptspec.gate.must_be_green import why_it_has_no_old_version, why_must_be_green
from pytest_promptspec.gate.old_version import OldVersion, first_numbers
from pytest_promptspec.gate.recorded import RecordedChange
from pytest_promptspec.gate.spending import Allowance, Spend, largest, most_for_a_sample
from pytest_promptspec.gate.unmeasured import ComparedCase, NoticeCheck
from pytest_promptspec.suites.case import Case, PythonTest
from pytest_promptspec.targets.model import Model

_ORDINARY: dict[str, CaseVerdict] = {"green": "green", "red": "red", "errored": "error"}


@dataclass(frozen=True)
class Decided:
    finding: CaseFinding
    result: CaseResult | None = None


class Gate:
    def __init__(
        self,
        engine: Engine,
        changes: Changes | InputError,
        cases: Collection[Case],
        expected_to_fail: Collection[Case] = (),
        beside_datasets: bool = False,
    ) -> None:
        """`changes` is the error, if the old project's settings cannot be loaded."""
        self._engine = engine
        self._changes = changes
        self._expected_to_fail = expected_to_fail
        self._affected = [case for case in cases if self.change(case).affected]
        # The tests allow for this number, so no case waits for the others to show how many are suspects.
        self._cases = cases_to_allow_for(len(self._affected), beside_datasets)
        self._comparison = Comparison(engine, self._cases, allow=lambda calls: self._allowance.spend(calls))
        self._compared: list[ComparedCase] = []
        self.suspects: dict[str, tuple[Count, Count]] = {}
        """The old and the new count of each case that was resampled, before the pooled test."""

    def change(self, case: Case) -> Change:
        if isinstance(self._changes, InputError):
            return Change(("unknown",), problem=str(self._changes))
        return self._changes.of(case)

    @cached_property
    def base_criticals(self) -> list[BaseCritical]:
        return list(base_criticals(self._changes)) if isinstance(self._changes, Changes) else []

    async def decide(self, case: Case) -> Decided:
        change = self.change(case)
        if not change.affected:
            return Decided(case_finding("unchanged", case.location))
        first = await self._engine.run(case, samples=first_numbers(case))
        if first.status != "errored" and (stale := await self._why_new_is_stale(case, first)):
            self._comparison.blocked = True
            broken = tuple(replace(each, errors=(stale,)) for each in first.samples)
            return Decided(self._finding(case, "error"), replace(first, samples=broken))
        if why := self._why_must_be_green(case):
            if first.status != "green" and case not in self._expected_to_fail:
                self._comparison.blocked = True
            return await self._decide_alone(case, first, why)
        assert change.old
        if first.status == "errored" and not self._engine.caller.planning:
            self._comparison.blocked = True
            decided = Decided(self._finding(case, "error", new=first.samples), first)
        elif self._recorded and await self._recorded.is_untouched(change.old, case, first.samples):
            return Decided(case_finding("unchanged", case.location))
        elif any(each.status == "failed" for each in first.samples):
            decided = await self._decide_suspect(case, change.old, first, first.samples, [case.model])
        else:
            old = await self._old_version.samples(change.old, may_call=self._may_ask_if_fixed(case))
            verdict = "fixed" if tally(old).mostly_fails else _ORDINARY[first.status]
            decided = Decided(self._finding(case, verdict, old, first.samples), first)
        reply = first.samples[0].reply
        self._compared.append(ComparedCase(decided.finding, reply.text if reply else None, case, change.old))
        return decided

    async def _why_new_is_stale(self, case: Case, first: CaseResult) -> str | None:
        if self._recorded:
            self._recorded.note(case, first.samples)
            if stale := self._recorded.why_new_is_stale(case, first.samples):
                return stale
        if case.runs_in_checkout and first.passes and not self.change(case).problem:
            with contextlib.suppress(InputError):  # Each case says why the old prompts do not load.
                return await self._reads.why_stale(case)
        return None

    async def decide_test(self, test: PythonTest, result: CaseResult, models: Sequence[Model]) -> Decided:
        """For one that pytest has just run, green or red, and that sampled these models."""
        why = self._why_must_be_green(test) or next(
            filter(None, map(why_it_has_no_old_version, models)), None
        )
        if why or result.status == "green":
            return self._ordinary(test, result, why)
        # In the comparison, one whole run of the test is one sample.
        decided = await self._decide_suspect(
            test, test, result, [Sample(1, verdicts=(Verdict(False),))], models
        )
        if decided.finding["verdict"] == "error":
            decided = self._ordinary(test, result, f"it cannot be compared ({decided.finding['note']})")
        reply = result.samples[0].reply
        self._compared.append(ComparedCase(decided.finding, reply.text if reply else None, test, test))
        return replace(decided, result=result)

    def _ordinary(self, case: Case, first: CaseResult, why: str | None) -> Decided:
        if first.status != "green" and case not in self._expected_to_fail:
            self._comparison.blocked = True
        finding = self._finding(case, _ORDINARY[first.status], new=first.samples)
        finding["held"] = why
        return Decided(finding, first)

    async def decide_base_critical(self, critical: BaseCritical, against: str) -> Decided:
        case, result = critical.case, None
        if critical.problem:
            finding = case_finding("error", case.location)
            finding["note"] = critical.problem
        else:
            result = await self._engine.run(case, samples=first_numbers(case))
            finding = self._finding(case, _ORDINARY[result.status], new=result.samples, former=critical.old)
        finding["held"] = f"it is critical on {against}, which gave it this input and these checks"
        if finding["verdict"] != "green":
            self._comparison.blocked = True
        return Decided(finding, result)

    def _why_must_be_green(self, case: Case) -> str | None:
        return why_must_be_green(case, self.change(case), case in self._expected_to_fail)

    def _may_ask_if_fixed(self, case: Case) -> bool:
        """An old model may be retired, and a label is not worth a stopped run or a part of its budget."""
        same_models = not {"model", "judge"} & set(self.change(case).reasons)
        return same_models and not self._engine.caller.budget and probes(self._cases)

    async def _decide_alone(self, case: Case, first: CaseResult, why: str) -> Decided:
        proof, note, old = None, "", list[Sample]()
        if "new" in self.change(case).reasons:
            proof, note, old = await self._old_version.prove_red(case)
            if first.status != "green" and proof == "never caught anything":
                proof = None  # It may be catching something now.
        finding = self._finding(case, _ORDINARY[first.status], old, first.samples)
        finding["held"], finding["proof"], finding["note"] = why, proof, note
        if proof:
            finding["old_outputs"] = shown_outputs(_outputs(old), passing_first=False)
        return Decided(finding, first)

    async def _decide_suspect(
        self,
        case: Case,
        former: Case,
        first: CaseResult,
        suspicious: Sequence[Sample],
        models: Sequence[Model],
    ) -> Decided:
        """`models` are those that gave its replies."""
        assert isinstance(self._changes, Changes)
        is_program = former.runs_in_checkout
        # An error in the comparison blocks the run, which a case that meets its pass_rate has not earned.
        if (
            is_program
            and first.status == "green"
            and (error := await self._old_version.why_it_cannot_run(former))
        ):
            return self._ordinary(case, first, f"its old version cannot be run ({error})")
        sides = Side(former, self._changes.old.library), Side(case, self._changes.new.library)
        try:
            decision = await self._comparison.decide(*sides, suspicious)
        except SetupError as error:
            if "model" not in self.change(case).reasons:
                raise
            advice = "To judge the new model without the old one, run without --prompt-against."
            raise SetupError(f"{error}\nThe gate was comparing it with the old model. {advice}") from None
        if is_program and decision.old_side_broke and first.status == "red":
            return self._ordinary(case, first, f"its old version cannot be run ({first_error(decision.old)})")
        is_forgiven = is_program and bool(decision.old) and not decision.blocks
        if is_forgiven and (doubt := await self._why_unproven(former, case, decision)):
            return self._ordinary(case, first, f"its old version may have had the new prompt ({doubt})")
        is_app = any(each.settings.runs_user_code for each in models)
        if is_forgiven and (
            doubt := await self._old_version.why_it_may_hide_a_failure(
                case, first.samples[0], decision, is_app, self._allowance.spend
            )
        ):
            return self._ordinary(case, first, f"its old version may not work in a checkout ({doubt})")
        old, new = decision.old, decision.new
        verdict: CaseVerdict = decision.verdict
        note = ""
        if verdict == "error":
            if decision.old_side_broke:
                note = f"error on its old version: {decision.error}"
            elif isinstance(case, PythonTest) or not any(each.status == "error" for each in new):
                note = decision.error or self._allowance.refusal
        elif verdict == "regressed":
            if decision.masked:
                note = f"it failed before too, so the counts are of {', '.join(decision.masked)}"
        elif verdict == "flaky" and first.status == "green":  # Its pass_rate allows for that.
            verdict = "green"
        finding = self._finding(case, verdict, old, new)
        finding["note"] = note
        if verdict not in ("error", "not confirmed"):
            finding["chance"] = decision.chance
            self.suspects[case.node_id] = tally(old), tally(new)
        # A run's metrics count the first samples only, unless those would hide why the case blocks.
        shows_more = verdict == "error" or (verdict == "regressed" and first.status == "green")
        return Decided(finding, _joined(case, first, new) if shows_more else first)

    async def _why_unproven(self, former: Case, case: Case, decision: Decision) -> str | None:
        if self._recorded and not isinstance(case, PythonTest):
            return await self._recorded.why_unproven(former, case, decision.old, decision.new)
        return await self._old_version.why_unproven(former, case)

    async def conclude(self, against: str, base: str, among: Collection[Case], tests: int) -> RunFinding:
        """Once every case is decided: one of so many pooled tests, and what concerns the whole change."""
        if self._comparison.blocked:
            finding = run_finding("not needed", against, base, note="the run is blocked already")
        elif not (compared := [each for each in self._compared if each.case in among]):
            finding = run_finding("not needed", against, base, note="no case was compared")
        elif doubt := await self._why_unmeasured(compared):
            finding = run_finding("unmeasured", against, base, note=doubt)
        elif (pooled := await self._comparison.pool(among, tests)).error:
            finding = run_finding("error", against, base, note=pooled.error)
        else:
            finding = run_finding("dropped" if pooled.dropped else "steady", against, base, pooled)
        if isinstance(self._changes, Changes):
            with contextlib.suppress(InputError):  # Each case has said why the old facets do not load.
                finding["hunks"] = library_hunks(self._changes.old.library, self._changes.new.library)
            finding["weakened"] = list(weakened(self._changes))
        if self._recorded and finding["verdict"] != "error" and not self._comparison.blocked:
            finding["unread"] = self._recorded.unread
        return finding

    async def _why_unmeasured(self, compared: Sequence[ComparedCase]) -> str | None:
        if not any(each.never_passed for each in compared):
            return None
        assert isinstance(self._changes, Changes)
        check = NoticeCheck(self._engine, self._changes.old.library, self._allowance.spend)
        try:
            return await check.why_unmeasured(compared)
        except Broken as error:
            return f"the cases that passed no sample could not be checked: {error}"

    @cached_property
    def _comparable(self) -> dict[Case, Case]:
        """The old version of each case that may be resampled."""
        formers = {case: self.change(case).old for case in self._affected}
        return {case: old for case, old in formers.items() if old and not self._why_must_be_green(case)}

    @property
    def compares_cases(self) -> bool:
        """Whether chance could block a case, which then takes a part of the budget of false alarms."""
        return bool(self._comparable)

    @cached_property
    def _allowance(self) -> Allowance:
        calls = [max(len(old.models), len(new.models)) for new, old in self._comparable.items()]
        return Allowance(calls, self._cases)

    def ceiling(self) -> Spend:
        """The most that its cases can take, with nothing replayed."""
        caller, library = self._engine.caller, self._engine.project.library
        total = Spend()
        for case in (each for each in self._affected if not isinstance(each, PythonTest)):
            sides = 2 if "new" in self.change(case).reasons else 1  # It is tried on the old facets too.
            total += most_for_a_sample(case, library, caller).times(sides * len(first_numbers(case)))
        for case in (each.case for each in self.base_criticals if not each.problem):
            total += most_for_a_sample(case, library, caller).times(len(first_numbers(case)))
        # The allowance counts a sample's usual calls, so this is what it comes to if all goes to one side.
        if_all_went_to = []
        for case, former in self._comparable.items():
            if isinstance(case, PythonTest):  # What it calls is known only once it runs.
                continue
            assert isinstance(self._changes, Changes)
            old = most_for_a_sample(former, self._changes.old.library, caller)
            new = most_for_a_sample(case, library, caller)
            if_all_went_to.append(old.times(self._allowance.calls / len(former.models)))
            if_all_went_to.append(new.times(self._allowance.calls / len(case.models)))
            if self._may_ask_if_fixed(case):
                total += old.times(FIRST_SAMPLES)
        return total + largest(if_all_went_to)

    def _finding(
        self,
        case: Case,
        verdict: CaseVerdict,
        old: Sequence[Sample] = (),
        new: Sequence[Sample] = (),
        former: Case | None = None,
    ) -> CaseFinding:
        """`former` is for a case that is not one of the new project's."""
        finding = case_finding(verdict, case.location)
        if former is None:
            former, finding["changes"] = self.change(case).old, list(self.change(case).reasons)
        if new:
            finding["new"] = counted(tally(new))
        if old:
            finding["old"] = counted(tally(old))
            finding["old_outputs"] = shown_outputs(_outputs(old), passing_first=verdict != "fixed")
            finding["new_outputs"] = shown_outputs(_outputs(new), passing_first=False)
        if verdict != "green" and former and isinstance(self._changes, Changes):
            before, after = self._changes.old.library, self._changes.new.library
            reads_any = isinstance(case, PythonTest) or "agent files" in finding["changes"]
            finding["hunks"] = (
                library_hunks(before, after) if reads_any else case_hunks(former, before, case, after)
            )
        return finding

    @cached_property
    def _recorded(self) -> RecordedChange | None:
        cases = (each for each in self._affected if not isinstance(each, PythonTest))
        if isinstance(self._changes, Changes) and any(each.model.settings.is_recorded for each in cases):
            with contextlib.suppress(InputError):  # Each case says why the old prompts do not load.
                return RecordedChange(self._engine, self._changes, self._old_version)
        return None

    @cached_property
    def _reads(self) -> ReadProof:
        assert isinstance(self._changes, Changes)
        return ReadProof(self._engine, self._changes.new.library, self._changes.old.library)

    @cached_property
    def _old_version(self) -> OldVersion:
        assert isinstance(self._changes, Changes)
        return OldVersion(self._engine, self._changes)

    def close(self) -> None:
        if "_old_version" in vars(self):
            self._engine.wait(self._old_version.close())


def _joined(case: Case, first: CaseResult, more: Sequence[Sample]) -> CaseResult:
    samples = (
        *first.samples,
        *(replace(each, number=n) for n, each in enumerate(more, len(first.samples) + 1)),
    )
    return CaseResult(case.node_id, samples, case.pass_rate.needed(len(samples)))


def _outputs(samples: Sequence[Sample]) -> list[Output]:
    return [output_of(each.reply.text, each.reply.tool_calls, each.passed) for each in samples if each.reply]
