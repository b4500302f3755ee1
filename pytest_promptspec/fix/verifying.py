"""The only road to "verified": the red cases beat luck, and the gate's decision passes every other case."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from pytest_promptspec.engine.checkout_proof import ReadProof, reply_due_to_checkout, stock_reply, wordings
from pytest_promptspec.engine.lines_read import edit_reached, inner_calls, stale_lines
from pytest_promptspec.engine.results import Sample
from pytest_promptspec.errors import quoted
from pytest_promptspec.evidence.comparison import Comparison, Decision, first_error, tally
from pytest_promptspec.evidence.decision import FIRST_SAMPLES as GATE_SAMPLES
from pytest_promptspec.evidence.statistics import chance
from pytest_promptspec.fix.cases.red_cases import CONFIRMING, Red
from pytest_promptspec.fix.history import Evidence, Role
from pytest_promptspec.fix.patch import Patch
from pytest_promptspec.fix.relevance import nearest_cases
from pytest_promptspec.fix.runner import PatchRunner, is_green
from pytest_promptspec.suites.case import Case, PythonTest
from pytest_promptspec.targets.series import Series

LEVEL = 0.05
FEWEST_SAMPLES = 3  # of a red case
FEWEST_TOGETHER = 8  # of all the cases that a patch fixes
FIRST_SAMPLES = 4
"""Of every other case. One that has fallen to 50% passes them all once in 16; the gate's three, once in 8."""
_SAMPLES_IF_BROKEN_BEFORE = 12
_LEVEL_IF_BROKEN_BEFORE = 0.2  # Against 12 passes of 12, it takes 10.
_NEAREST = 10
_SAMPLED_MORE = 250  # The nearest cases. In a larger suite the others get the gate's samples.
# No model passes every time. Six more passes outweigh one failure, as between rates of 95% and 70%.
_PASSES_FOR_A_STRAY = 6
_MOST_STRAYS = 6
_BEFORE = Series("without a patch", judged_anew=True)
_BEFORE_IN_A_CHECKOUT = Series("without a patch, in a checkout", judged_anew=True)


class Unverifiable(Exception):
    """A case that every patch would reach has an error."""


class _Refused(Exception):
    def __init__(self, objection: str, broken: Case | None = None) -> None:
        self.objection, self.broken = objection, broken


@dataclass
class Findings:
    fixed: list[Red] = field(default_factory=list)
    failures: dict[Case, Sample] = field(default_factory=dict)
    """A sample of each case that failed one with the patch."""
    warnings: list[str] = field(default_factory=list)
    objection: str = ""
    broken: Case | None = None
    evidence: list[Evidence] = field(default_factory=list)


def usual_cost(reds: Collection[Case], others: Collection[Case]) -> int:
    """The calls of a verification that meets no surprise."""
    each = max(FEWEST_SAMPLES, math.ceil(FEWEST_TOGETHER / max(len(reds), 1)))
    return sum((max(case.repeat, each) + 1) * len(case.models) for case in reds) + sum(
        max(case.repeat, FIRST_SAMPLES if index < _SAMPLED_MORE else GATE_SAMPLES) * len(case.models)
        for index, case in enumerate(others)
    )


def extra_cost(broken_before: Collection[Case]) -> int:
    return sum((_SAMPLES_IF_BROKEN_BEFORE - FIRST_SAMPLES) * len(case.models) for case in broken_before)


class Verification:
    """Its steps run cheapest first, so that a bad patch costs few calls."""

    def __init__(
        self,
        patch: Patch,
        runner: PatchRunner,
        known: Mapping[Case, Sequence[Sample]],
        reds: Sequence[Red],
        others: Sequence[Case],
    ) -> None:
        """`known` are the samples of the test run."""
        self._patch, self._runner, self._known = patch, runner, known
        wording = " ".join(f"{edit.old or ''} {edit.new or ''}" for edit in patch.edits)
        self._reds, self._others = reds, nearest_cases(others, wording)
        self._series = runner.next_series()
        self._comparison = Comparison(
            runner.engine, len(reds) + len(others), self._series.name, runner.require
        )
        self._decisions: dict[Case, Decision] = {}
        self._fixed = list(reds)
        # A program may behave otherwise in a checkout, which must not pass for the patch's doing.
        self._no_patch_in_checkout = Patch.empty(runner.unpatched.library.in_own_checkout())

    async def run(self, fixed_before: Collection[Red], broken_before: Sequence[Case]) -> Findings:
        """With red cases, the patch must fix more than `fixed_before`. Raises Unverifiable."""
        findings = Findings()
        try:
            if self._reds:
                await self._require_gain({red: _fewest(red.case) for red in self._reds}, fixed_before)
                await self._require_that_it_was_read(fixed_before)
            await self._require_no_sign_of_harm(broken_before)
            await self._require_no_harm(await self._nearest_that_fail())
            if self._reds:
                await self._require_more_than_luck(fixed_before)
            await self._require_no_harm([red.case for red in self._reds if red not in self._fixed], 1)
            await self._require_no_harm(self._others[:_SAMPLED_MORE])
            await self._require_no_harm(self._others, GATE_SAMPLES)
            await self._require_that_programs_ran_it()
            await self._require_no_harm_together()
        except _Refused as refusal:
            findings.objection, findings.broken = refusal.objection, refusal.broken
        findings.fixed = self._fixed
        for case in (*(red.case for red in self._reds), *self._others):
            if failed := [each for each in self._after(case) if not each.passed]:
                findings.failures[case] = failed[0]
        findings.warnings = [
            f"{red.case.name} passed {tally(self._after(red.case))} samples, so it may fail at times."
            for red in self._fixed
            if not is_green(red.case, self._after(red.case))
        ][:_NEAREST]
        findings.evidence = [
            *(self._evidence(red.case, "held-out" if red.held_out else "red") for red in self._reds),
            *(self._evidence(case, "other") for case in self._others if self._after(case)),
        ]
        return findings

    async def _require_gain(self, counts: Mapping[Red, int], fixed_before: Collection[Red]) -> list[Red]:
        """Keeps as fixed those that are green on so many samples, and returns the new ones among them."""
        await self._runner.draw({red.case: n for red, n in counts.items()}, self._patch, self._series)
        self._fixed = [red for red, count in counts.items() if await self._stays_green(red.case, count)]
        if gained := [red for red in self._fixed if red not in fixed_before]:
            return gained
        raise _Refused("the red cases did not stay green on fresh samples")

    async def _stays_green(self, case: Case, count: int) -> bool:
        """Every sample that was drawn counts. A critical case is forgiven no failure."""
        while not is_green(case, samples := self._after(case)):
            passes = tally(samples).passes
            strays = len(samples) - passes
            if case.critical or first_error(samples) or strays > min(1 + passes // 3, _MOST_STRAYS):
                return False
            if (lacking := count + _PASSES_FOR_A_STRAY * strays - passes) <= 0:
                break
            await self._runner.one(case, len(samples) + min(lacking, passes + 1), self._patch, self._series)
        return True

    async def _require_that_it_was_read(self, fixed_before: Collection[Red]) -> None:
        """Where a model's calls can be seen, a case that never sent the edit was not fixed by it."""
        old, new = self._runner.unpatched, self._patch
        for case in (red.case for red in self._fixed):
            for patch in (old, new):
                await self._runner.build_prompt(case, patch)
            read = edit_reached(case, old.library, new.library, self._before(case), self._after(case))
            if read is False and not case.workspace:
                self._fixed = [red for red in self._fixed if red.case is not case]
        if set(self._fixed) <= set(fixed_before):
            raise _Refused("the edit did not reach the model")

    async def _require_that_programs_ran_it(self) -> None:
        """A guard also passes on a stale build, or on the apology of an app that fails in a checkout."""
        old, new = self._runner.unpatched.library, self._patch.library
        reads = ReadProof(self._runner.engine, new, old)
        for case in (*(red.case for red in self._fixed), *self._others):
            if not case.runs_in_checkout:
                continue
            after = self._after(case)
            if stale := stale_lines(case, old, new, after):
                raise _unverifiable(
                    case, f"the app still sent {quoted(stale[0].text, 80)}, which was taken out."
                )
            if inner_calls(self._known.get(case, ())) and not inner_calls(after):
                raise _unverifiable(case, "in a checkout, the app called no model.")
            if (said := await self._reply_of_any_checkout(case)) is not None:
                raise _unverifiable(case, f"in a checkout, even with no patch, it says {quoted(said, 80)}.")
            if doubt := await reads.why_stale(case):
                raise _unverifiable(case, doubt)

    async def _reply_of_any_checkout(self, case: Case) -> str | None:
        if isinstance(case, PythonTest) or not case.model.settings.runs_in_checkout:
            return None
        after, runner = self._after(case), self._runner
        known = self._known.get(case) or await runner.one(case, 1, runner.unpatched, _BEFORE)
        if wordings(after) <= wordings(known) or (inner_calls(after) and stock_reply(after, known) is None):
            return None
        there, here = ([each.reply.text for each in side if each.reply] for side in (after, known))
        return await reply_due_to_checkout(runner.engine, case, there, here, runner.require) if here else None

    async def _require_more_than_luck(self, fixed_before: Collection[Red]) -> None:
        gained = [red for red in self._fixed if red not in fixed_before]
        for effort in (1, 2, 4):
            each = math.ceil(FEWEST_SAMPLES * effort**2 / len(gained))
            sizes = {red.case: each for red in gained}
            if any(case.runs_in_checkout for case in sizes):
                old = await self._runner.draw(sizes, self._no_patch_in_checkout, _BEFORE_IN_A_CHECKOUT)
            else:
                old = await self._runner.draw(sizes, self._runner.unpatched, _BEFORE)
            for red in gained:
                if error := first_error(old[red.case]):
                    raise _unverifiable(red.case, error)
                red.before = tally(self._before(red.case))
            least = max(FEWEST_SAMPLES, math.ceil(FEWEST_TOGETHER * effort / len(gained)))
            counts = {
                red: max(least, red.case.repeat, red.samples_against_luck(LEVEL)) for red in self._fixed
            }
            gained = await self._require_gain(counts, fixed_before)
            before = tally(sample for red in gained for sample in old[red.case])
            after = tally(sample for red in gained for sample in self._after(red.case))
            if chance(after, before) < LEVEL:
                return
        raise _Refused(f"its gain may be luck: {before} before, {after} after")

    async def _require_no_sign_of_harm(self, broken_before: Sequence[Case]) -> None:
        """A case that an earlier patch broke gets no benefit of the doubt. After two, it may not drop at all.

        A search tries patch after patch, and one that does the same harm would be lucky in the end.
        """
        for case in (case for case in self._others if case in broken_before):
            new = await self._runner.one(case, _SAMPLES_IF_BROKEN_BEFORE, self._patch, self._series)
            if is_green(case, new):
                continue
            old = await self._runner.one(case, _SAMPLES_IF_BROKEN_BEFORE, self._runner.unpatched, _BEFORE)
            if error := first_error([*old, *new]):
                raise _unverifiable(case, error)
            any_drop_counts = broken_before.count(case) > 1 and tally(new).passes < tally(old).passes
            if any_drop_counts or chance(tally(old), tally(new)) <= _LEVEL_IF_BROKEN_BEFORE:
                raise _Refused(f"it breaks {case.name}: {tally(old)} before, {tally(new)} after", case)

    async def _nearest_that_fail(self) -> list[Case]:
        """A patch is likeliest to break a guard, or a case on its own subject. One sample often shows it."""
        nearest = self._others[:_NEAREST]
        drawn = await self._runner.draw(dict.fromkeys(nearest, 1), self._patch, self._series)
        return [case for case in nearest if not drawn[case][0].passed]

    async def _require_no_harm(self, cases: Sequence[Case], first_samples: int = FIRST_SAMPLES) -> None:
        side = self._runner.side
        pairs = [
            (side(case, self._runner.unpatched, _BEFORE), side(case, self._patch, self._series))
            for case in cases
            if case not in self._decisions
        ]
        self._runner.require(sum(new.calls_to_reach(max(first_samples, new.case.repeat)) for _, new in pairs))
        decisions = await self._comparison.decide_all(pairs, first_samples)
        self._runner.require_budget()
        self._decisions |= {each.case: each for each in decisions}
        for decision in sorted(decisions, key=lambda each: not each.blocks):
            self._require_passing(decision)

    def _require_passing(self, decision: Decision) -> None:
        case, counts = decision.case, f"{tally(decision.old)} before, {tally(decision.new)} after"
        if decision.verdict == "error":
            raise _unverifiable(case, decision.error)
        if decision.verdict == "regressed":
            subject = f"{', '.join(decision.masked)} of {case.name}" if decision.masked else case.name
            raise _Refused(f"it breaks {subject}: {counts}", case)
        if decision.verdict == "inconclusive":  # The gate lets it through, but it may be worse.
            raise _Refused(f"it may weaken {case.name}: {counts}", case)
        was_green = bool(self._known.get(case)) and is_green(case, self._known[case])
        if decision.verdict == "already red" and was_green and not tally(decision.old).passes:
            # As when a notice of a spent quota comes in place of each reply. That shows nothing of the patch.
            raise _Refused(f"{case.name} was green in the test run, and now fails on both prompts: {counts}")
        first = self._after(case)
        if case.critical and decision.verdict == "flaky" and not is_green(case, first):
            raise _Refused(f"{case.name} is critical, and passed only {tally(first)} with it", case)

    async def _require_no_harm_together(self) -> None:
        pooled = await self._comparison.pool()
        self._runner.require_budget()
        if pooled.error:
            raise Unverifiable(f"no patch can be verified while there is an error in {pooled.error}")
        if pooled.dropped:
            raise _Refused(f"it weakens {pooled.cases} cases: {pooled.old} before, {pooled.new} after")

    def _before(self, case: Case) -> list[Sample]:
        drawn = [self._runner.drawn(case, self._runner.unpatched, series) for series in (CONFIRMING, _BEFORE)]
        drawn.append(self._runner.drawn(case, self._no_patch_in_checkout, _BEFORE_IN_A_CHECKOUT))
        return [each for each in chain(self._known.get(case, ()), *drawn) if not each.errors]

    def _after(self, case: Case) -> list[Sample]:
        return self._runner.drawn(case, self._patch, self._series)

    def _evidence(self, case: Case, role: Role) -> Evidence:
        before, after = self._before(case), self._after(case)
        green = is_green(case, after) if role == "other" else any(red.case is case for red in self._fixed)
        if (decision := self._decisions.get(case)) and not decision.masked:
            before, after = [*before, *decision.old], [*after, *decision.new]
        return Evidence(case=case.node_id, role=role, before=tally(before), after=tally(after), green=green)


def _unverifiable(case: Case, error: str) -> Unverifiable:
    return Unverifiable(f"no patch can be verified while {case.name} has an error: {error}")


def _fewest(case: Case) -> int:
    """The fewest samples that can show the case red."""
    return 1 if case.pass_rate.rate == 1 else max(case.repeat, FEWEST_SAMPLES)
