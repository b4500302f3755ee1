"""The fix agent's loop: one cure for each cause, then one verification of them all."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from pytest_promptspec.engine.engine import Engine
from pytest_promptspec.engine.results import Sample
from pytest_promptspec.errors import InputError
from pytest_promptspec.evidence.comparison import first_error
from pytest_promptspec.files.git import GitTree
from pytest_promptspec.fix.cases.causes import Cause, Cure, Knowledge
from pytest_promptspec.fix.cases.diagnosis import diagnose
from pytest_promptspec.fix.cases.neighbours import Drafted, counter_example, outcomes
from pytest_promptspec.fix.cases.red_cases import LONGEST_LOOK, Red, gather_reds, recurs, to_show
from pytest_promptspec.fix.fixer.asking import Fixer
from pytest_promptspec.fix.fixer.brief import with_reply
from pytest_promptspec.fix.history import Candidate, FixHistory
from pytest_promptspec.fix.other_scores import OtherScores
from pytest_promptspec.fix.patch import Patch, with_partials
from pytest_promptspec.fix.reach import datasets_reached, locked_names, names_of, not_checked, reached
from pytest_promptspec.fix.records import read_records
from pytest_promptspec.fix.runner import CHOOSING, OutOfCalls, PatchRunner, is_green
from pytest_promptspec.fix.screening import breakage
from pytest_promptspec.fix.verifying import Findings, Unverifiable, Verification, extra_cost, usual_cost
from pytest_promptspec.prompts.library import Library
from pytest_promptspec.suites.case import Case
from pytest_promptspec.suites.project import Project
from pytest_promptspec.text import first_few

_SEARCH_CALLS = 150
_CAUSES_A_FAMILY = 2


@dataclass(frozen=True)
class Offer:
    """A patch that broke no case, and fixed all of the red ones or some."""

    patch: Patch
    record: Candidate
    fixed: Sequence[Red]
    drafts: Sequence[Drafted]
    """Those worth keeping: they are not in doubt, and pass with the patch."""


class Search:
    def __init__(
        self,
        project: Project,
        engine: Engine,
        results: Mapping[Case, Sequence[Sample]],
        revision: str = "HEAD",
        python_tests: Sequence[Case] = (),
    ) -> None:
        """`results` are the samples of a test run. Undoing goes back to `revision`.

        Every patch is verified against `python_tests`, since any of them may read it.
        """
        self._python_tests = python_tests
        self.project, self.runner = project, PatchRunner(engine, project.library)
        self._samples = {case: [one for one in drawn if not one.errors] for case, drawn in results.items()}
        self._failed = {case: samples for case, samples in results.items() if not is_green(case, samples)}
        greens = {
            case: next(sample for sample in samples if sample.passed)
            for case, samples in results.items()
            if case not in self._failed
        }
        self._known = Knowledge(
            project,
            self.runner,
            Fixer(engine.caller, project.fixer),
            locked_names(project),
            _committed(project, revision),
            read_records(project),
            greens,
        )
        reachable = reached(project, self._names, self._samples)
        others = [case for case in (*reachable, *python_tests) if case not in self._failed]
        self._verification_calls = usual_cost([case for case in reachable if case in self._failed], others)
        self._verification_calls += OtherScores(datasets_reached(project, self._names)).calls
        self.history = FixHistory(
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            fixer=project.fixer.alias,
            call_cap=project.settings.fix_calls or round(_SEARCH_CALLS + 3 * self._verification_calls, -1),
            red=[case.node_id for case in self._failed],
        )
        self._known.reds = gather_reds(self._workable())
        self._causes: dict[Patch, list[Cause]] = {}
        """By the patch that they build on."""
        self._leads: list[Red] = []

    @property
    def stage(self) -> str:
        return self._known.stage

    @property
    def has_reds(self) -> bool:
        return bool(self._known.reds)

    @property
    def reachable(self) -> list[Case]:
        """Every case that the search may run, and a row of every data set."""
        return self._reached_with_rows(self._names)

    @property
    def _names(self) -> set[str]:
        return {name for case in self._failed for name in names_of(case, self.project.library)}

    def _reached_with_rows(self, names: Collection[str]) -> list[Case]:
        rows = (each.rows[0] for each in datasets_reached(self.project, names))
        return [*reached(self.project, names, self._samples), *rows]

    async def find(self, hint: str = "") -> Offer | None:
        """The best patch that was not offered before. Each call has the whole cap."""
        self.runner.allow(self.history.call_cap)
        for cause in (cause for causes in self._causes.values() for cause in causes):
            cause.revive()
        best: Offer | None = None
        cures: list[Cure] = []
        verified, stop = 0, ""
        try:
            while True:
                stop = await self._add_cures(cures, hint)
                if len(cures) == verified:
                    break
                if offer := await self._verify_cures(cures, verified, best):
                    best, verified = offer, len(cures)
        except (OutOfCalls, Unverifiable) as error:
            stop = str(error)
        unfixed = [red for red in self._known.reds if best is None or red not in best.fixed]
        found = await diagnose(unfixed[0], self._known, self._candidates) if unfixed else ""
        self.history.cause = " Also, ".join(filter(None, (stop, found))) if unfixed else ""
        self.history.held_out = [red.case.node_id for red in self._known.reds if red.held_out]
        return best

    async def check(self, patch: Patch) -> tuple[Candidate, Offer | None]:
        """Verifies a patch that the user wrote."""
        self.runner.allow(self.history.call_cap)
        record = self.history.new_edit(patch)
        try:
            if flaw := breakage(self._reached_with_rows(patch.names), patch.library):
                raise Unverifiable(flaw)
            return record, (await self._verify(patch, record, ()))[1]
        except (OutOfCalls, Unverifiable) as error:
            record.outcome, record.why = "rejected", str(error)
            return record, None

    def nearest_attempt(self) -> Candidate | None:
        order = ["rejected", "won", "lost", "screened"]
        lost = [each for each in self._candidates if each.outcome in order and each.why and each.diff]
        return min(lost, key=lambda one: (order.index(one.outcome), -one.race.rate, one.words), default=None)

    @property
    def _candidates(self) -> list[Candidate]:
        return [each for one in self.history.rounds for each in one.candidates]

    def _workable(self) -> dict[Case, Sequence[Sample]]:
        aside = self.history.set_aside
        for case, samples in self._failed.items():
            if error := first_error(samples):
                aside[case.node_id] = f"it has an error, which no edit can fix: {error}"
            elif self._known.locked.issuperset(names_of(case, self.project.library)):
                aside[case.node_id] = "its prompt has no facet or source that may be edited"
        return {case: samples for case, samples in self._failed.items() if case.node_id not in aside}

    def _patch_of(self, cures: Sequence[Cure]) -> Patch:
        return cures[-1].patch if cures else self.runner.unpatched

    def _unfixed(self, cures: Sequence[Cure]) -> list[Red]:
        fixed = {red for cure in cures for red in cure.fixed}
        return [red for red in self._known.reds if red not in fixed]

    async def _add_cures(self, cures: list[Cure], hint: str) -> str:
        """Until no case is red or no idea is left. If the calls run out first, it says so."""
        try:
            while True:
                with self.runner.reserving(self._calls_to_verify):
                    if not (cause := await self._next_cause(cures)):
                        return ""
                    await self._round(cause, cures, hint)
        except OutOfCalls as error:
            held = (cause.settle() for cause in self._causes.get(self._patch_of(cures), ()))
            cures += [cure for cure in held if cure][:1]
            return str(error)

    async def _round(self, cause: Cause, cures: list[Cure], hint: str) -> None:
        log, start = self.history.new_round(hint), self.runner.spent
        try:
            if cure := await cause.round(log):
                cures.append(cure)
                await self._find_others_cured(cures)
        finally:
            log.spent = self.runner.spent - start

    @property
    def _calls_to_verify(self) -> int:
        return self._verification_calls + extra_cost(set(self._known.broken))

    async def _find_others_cured(self, cures: Sequence[Cure]) -> None:
        """The cases that one cure turns green share a cause."""
        self._known.stage = "finding the other cases with that cause"
        cure, unfixed = cures[-1], self._unfixed(cures)
        drawn = await self.runner.draw({red.case: 1 for red in unfixed}, cure.patch, CHOOSING)
        cure.fixed += [red for red in unfixed if drawn[red.case][0].passed and not red.before.passes]

    async def _next_cause(self, cures: Sequence[Cure]) -> Cause | None:
        """Causes take turns, so that a hard one leaves calls for the others."""
        causes = self._causes.setdefault(self._patch_of(cures), [])
        while unfixed := self._unfixed(cures):
            live = [each for each in causes if not each.is_exhausted and set(each.reds) <= set(unfixed)]
            due = min(live, key=lambda each: each.turns, default=None)
            taken = [red.family for each in causes for red in {red.family: red for red in each.reds}.values()]
            shown = {red for each in causes for red in each.reds}
            waiting = [
                red for red in unfixed if red not in shown and taken.count(red.family) < _CAUSES_A_FAMILY
            ]
            if not all(red.held_out for red in unfixed):
                waiting = [red for red in waiting if not red.held_out]
            if not waiting or (due and not due.turns):
                return due
            reds = to_show(waiting)
            if await self._is_still_red(reds[0], cures):
                for red in reds:
                    await self.runner.build_prompt(red.case, self._patch_of(cures))
                causes.append(Cause(self._known, cures, {red: self._failure(red, cures) for red in reds}))
        return None

    def _failure(self, red: Red, cures: Sequence[Cure]) -> Sample:
        drawn = self.runner.drawn(red.case, self._patch_of(cures), CHOOSING)
        return next((each for each in drawn if each.status == "failed"), red.failure)

    async def _is_still_red(self, red: Red, cures: Sequence[Cure]) -> bool:
        self._known.stage = "confirming the red case"
        if not await recurs(red, self._samples[red.case], len(self._known.reds), self.runner):
            why = f"it was green on {LONGEST_LOOK} new samples, so no fix could be told from luck"
            self.history.set_aside[red.case.node_id] = why
            self._known.reds.remove(red)
            del self._failed[red.case]
            return False
        if cures and not red.refuted and not await self.runner.steady_failure(red.case, cures[-1].patch):
            cures[-1].fixed.append(red)
            return False
        return True

    async def _verify_cures(self, cures: list[Cure], verified: int, best: Offer | None) -> Offer | None:
        """If they are refused, the cure at fault is taken out, with those that build on it."""
        patch, record = with_partials(cures[-1].patch), cures[-1].record
        whole = Candidate.of(
            patch, record.source, " ".join(dict.fromkeys(each.record.reason for each in cures))
        )
        whole.warnings = list(dict.fromkeys(text for each in cures for text in each.record.warnings))
        if len(cures) == 1:
            record.diff, record.facets, record.words = whole.diff, whole.facets, whole.words
        else:
            self.history.rounds[-1].candidates.append(record := whole)
        self._leads = [cure.lead for cure in cures]
        with suppress(OutOfCalls), self.runner.reserving(self._calls_to_verify):
            for cure in cures:
                await cure.cause.drafts(cure)
        found, offer = await self._verify(patch, record, best.fixed if best else ())
        if offer and self._tries_for_better(cures[-1], found):
            cures.pop()
            return None
        if offer:
            for cure in cures:
                for red in set(cure.fixed) - set(found.fixed):
                    red.refuted = True
                cure.fixed = list(found.fixed)
            return offer
        at_fault = (
            verified if found.broken is None else await self._first_to_break(found.broken, cures, verified)
        )
        failure = found.failures.get(found.broken or cures[at_fault].lead.case)
        example = (found.broken or cures[at_fault].lead.case, failure) if failure else None
        cures[at_fault].cause.learn(cures[at_fault], found.objection, example)
        del cures[at_fault:]
        return None

    def _tries_for_better(self, cure: Cure, found: Findings) -> bool:
        """A cure that works only at times is held back once. A second one on top of it would be clutter."""
        lost = [red for red in cure.fixed if red not in found.fixed and red.case in found.failures]
        if not lost or cure.fell_short or self.runner.calls_left < 2 * self._calls_to_verify:
            return False
        cure.fell_short, cure.fixed = True, [red for red in cure.fixed if red not in lost]
        failure = found.failures[lost[0].case]
        cure.cause.learn(
            cure, f"{lost[0].case.name} stayed red, {with_reply(failure)}", (lost[0].case, failure)
        )
        cure.cause.hold(cure)
        return True

    async def _first_to_break(self, case: Case, cures: Sequence[Cure], start: int) -> int:
        for index in range(start, len(cures) - 1):
            if await self.runner.steady_failure(case, cures[index].patch):
                return index
        return len(cures) - 1

    async def _verify(
        self, patch: Patch, record: Candidate, fixed_before: Sequence[Red]
    ) -> tuple[Findings, Offer | None]:
        known, cases = self._known, reached(self.project, patch.names, self._samples)
        known.stage, record.why = "verifying on fresh samples", "the calls ran out before it was verified"
        reds = {red.case: red for red in known.reds if red.case in cases}
        others = [case for case in (*cases, *self._python_tests) if case not in reds]
        verification = Verification(patch, self.runner, self._samples, list(reds.values()), others)
        scores = OtherScores(datasets_reached(self.project, patch.names))
        try:
            found = await verification.run(fixed_before, known.broken)
            found.objection = found.objection or await scores.objection(patch, self.runner)
        except Unverifiable as error:
            record.outcome, record.why = "rejected", str(error)
            raise
        record.evidence = found.evidence
        if found.objection:
            record.outcome, record.why = "rejected", found.objection
            known.broken += [found.broken] if found.broken else []
            return found, None
        drafts = [draft for red in self._leads if red in found.fixed for draft in known.drafts.get(red, ())]
        veto = "the calls ran out before its neighbours were tested"
        with suppress(OutOfCalls):
            against = await counter_example(self.runner, drafts, patch, patch.edits)
            veto = against[0] if against else ""
            record.neighbours = await outcomes(self.runner, drafts, patch)
        fixed = {red.case for red in found.fixed}
        left = [case.name for case in self._failed if case not in fixed]
        record.why = f"not fixed: {first_few(left)}" if left else veto
        record.outcome = "partial" if record.why else "verified"
        record.warnings += [
            *found.warnings,
            *not_checked(self.project, patch.names, cases),
            *scores.warnings,
        ]
        sound = [
            each
            for each, one in zip(drafts, record.neighbours, strict=False)
            if one.after and not one.doubtful
        ]
        return found, Offer(patch, record, found.fixed, sound)


def _committed(project: Project, revision: str) -> Library | None:
    """The library at a revision, or None if git has none there."""
    try:
        return Project(GitTree(project.root, revision), project.overrides).library or None
    except InputError:
        return None
