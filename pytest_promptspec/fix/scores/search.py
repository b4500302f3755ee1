"""Raises a data set's score: finds rules, sees that they harm nothing, and measures them on unseen rows."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from pytest_promptspec.datasets.score import Score
from pytest_promptspec.datasets.weighing import LEVEL, weigh
from pytest_promptspec.engine.engine import Engine
from pytest_promptspec.engine.lines_read import edit_reached
from pytest_promptspec.engine.results import Sample
from pytest_promptspec.evidence.paired import Flips
from pytest_promptspec.fix.cases.search import Offer
from pytest_promptspec.fix.history import Candidate, Evidence, FixHistory, Gain, KeptRule, Measure
from pytest_promptspec.fix.other_scores import OtherScores, fall_in, lost_requirement, scored
from pytest_promptspec.fix.patch import Patch, spelled
from pytest_promptspec.fix.reach import datasets_reached, locked_names, names_of, not_checked, reached
from pytest_promptspec.fix.runner import OutOfCalls, PatchRunner
from pytest_promptspec.fix.scores.drafts import Drafter
from pytest_promptspec.fix.scores.kinds import Errors
from pytest_promptspec.fix.scores.rows import FEWEST_UNSEEN, Goal, Parts
from pytest_promptspec.fix.scores.rules import Rules
from pytest_promptspec.fix.scores.trials import Trials
from pytest_promptspec.fix.screening import breakage
from pytest_promptspec.fix.verifying import Findings, Unverifiable, Verification, usual_cost
from pytest_promptspec.suites.case import Case
from pytest_promptspec.suites.dataset import Dataset
from pytest_promptspec.suites.project import Project
from pytest_promptspec.targets.series import Series

_SEARCH_CALLS = 100
_SEARCH_PASSES = 5  # over the choosing rows
# The test run's samples fell short, perhaps by bad luck, so a gain over them is no proof.
_BEFORE = Series("unseen rows without a patch", judged_anew=True)


class ScoreSearch:
    """To the dialogue it is what `Search` is for red cases."""

    def __init__(
        self,
        project: Project,
        engine: Engine,
        dataset: Dataset,
        score: Score,
        goal: Goal,
        results: Mapping[Case, Sequence[Sample]],
        python_tests: Sequence[Case] = (),
    ) -> None:
        """`score` and `results` are the test run's, of the data set and of ordinary cases."""
        self.project, self.runner = project, PatchRunner(engine, project.library)
        self.stage = ""
        self._dataset, self._score, self._goal = dataset, score, goal
        self._results, self._python_tests = results, python_tests
        self._parts = parts = Parts.of(dataset, {row.id for row in score.rows}, goal)
        self._names, self._locked = names_of(dataset.rows[0], project.library), locked_names(project)
        errors = Errors(score, goal)
        self._rules = Rules(
            self.runner,
            Drafter(self.runner, dataset, errors.among(parts.learning), errors, project.fixer, self._locked),
            Trials(self.runner, dataset, errors.among(parts.choosing), errors),
        )
        self._looks = 0
        self._settled: set[Patch] = set()
        self._broken: list[Case] = []
        self._last: Offer | None = None
        pass_calls = len(parts.choosing) * len(dataset.rows[0].models)
        self._verification_calls = (
            2 * sum(len(row.models) for row in parts.unseen)
            + self._others(self._names).calls
            + usual_cost((), self._cases(self._names))
        )
        usual = _SEARCH_CALLS + _SEARCH_PASSES * pass_calls + 2 * self._verification_calls
        self.history = FixHistory(
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            fixer=project.fixer.alias,
            call_cap=project.settings.fix_calls or round(usual, -1),
            dataset=dataset.name,
        )

    @property
    def has_reds(self) -> bool:
        return not self._obstacle()

    @property
    def reachable(self) -> list[Case]:
        """Every case that it may run, and a row of every data set."""
        rows = (each.rows[0] for each in (self._dataset, *self._others(self._names).rows))
        return [*rows, *reached(self.project, self._names)]

    async def find(self, hint: str = "") -> Offer | None:
        """Adds to the rules found so far. Each call has the whole cap."""
        self.runner.allow(self.history.call_cap)
        self.history.cause = self._obstacle()
        if self.history.cause:
            return None
        offer, stop = None, ""
        try:
            self.stage = "trying rules"
            try:
                with self.runner.reserving(self._verification_calls):
                    await self._rules.add(hint, lambda: self.history.new_round(hint))
            except OutOfCalls as error:
                stop = str(error)
            offer = await self._offer_rules()
        except (OutOfCalls, Unverifiable) as error:
            stop = str(error)
        if not offer:
            self.history.cause = stop or ("" if self._last else self._why_no_rule())
        elif stop and not _is_enough(offer):
            offer.record.warnings.append(f"More rules may help, but {stop}")
        if offer and self._last and _is_verified(self._last) and not _is_verified(offer):
            return None
        self._last = offer or self._last
        return offer

    async def check(self, patch: Patch) -> tuple[Candidate, Offer | None]:
        """Verifies a patch that the user wrote."""
        self.runner.allow(self.history.call_cap)
        record = self.history.new_edit(patch)
        with suppress(OutOfCalls, Unverifiable):
            return record, (await self._verify(patch, record))[1]
        return record, None

    def nearest_attempt(self) -> Candidate | None:
        """Of the rules that lost, the one that lasted for the most rows."""
        order = ["rejected", "won", "lost"]
        tried = (each for one in reversed(self.history.rounds) for each in reversed(one.candidates))
        lost = [each for each in tried if each.outcome in order and each.why]
        return min(lost, key=lambda each: (order.index(each.outcome), -each.race.samples), default=None)

    def _obstacle(self) -> str:
        if self._locked.issuperset(self._names):
            return "its prompt has no facet or source that may be edited."
        if (unseen := len(self._parts.unseen)) < FEWEST_UNSEEN:
            return f"only {unseen} of its rows can be kept unseen, too few to tell a gain from chance."
        return ""

    def _why_no_rule(self) -> str:
        learning, choosing = len(self._parts.learning), len(self._parts.choosing)
        if self._looks:
            return (
                "the rules that won on the choosing rows did not carry over. More rows would choose better."
            )
        if not self.history.rounds:
            return (
                f"no kind of error is both among the {learning} rows to learn from and twice among the "
                f"{choosing} to choose on. Add rows like the wrong ones."
            )
        return (
            f"no rule earned its place on the {choosing} choosing rows without harm elsewhere. "
            "Look at the labels of the wrong rows, add rows, or name a stronger fixer."
        )

    async def _offer_rules(self) -> Offer | None:
        """A rule that breaks a case is dropped, and the others are verified without it."""
        rules = self._rules
        while rules.kept and rules.patch.texts and rules.patch not in self._settled:
            reason = " ".join(dict.fromkeys(rule.record.reason for rule in rules.kept))
            record = Candidate.of(rules.patch, "fixer", reason)
            self.history.rounds[-1].candidates.append(record)
            found, offer = await self._verify(rules.patch, record)
            self._settled.add(rules.patch)
            if record.gain:
                record.gain.rules = [
                    KeptRule(edit=spelled(rule.edits), fixed=rule.flips.fixed, broken=rule.flips.broken)
                    for rule in rules.kept
                ]
            if found.broken is None:
                return offer
            self._broken.append(found.broken)
            at_fault = rules.kept[-1]
            for rule in rules.kept[:-1]:
                if not await self.runner.steady_failure(found.broken, rules.without(rule)):
                    at_fault = rule
                    break
            failure = found.failures.get(found.broken)
            rules.drop(at_fault, found.objection, (found.broken, failure) if failure else None)
        return None

    async def _verify(self, patch: Patch, record: Candidate) -> tuple[Findings, Offer | None]:
        """The unseen rows come last, so that nothing is changed for what they show."""
        record.outcome = "rejected"
        try:
            cases, others = self._cases(patch.names), self._others(patch.names)
            rows = [each.rows[0] for each in (self._dataset, *others.rows)]
            if flaw := breakage([*rows, *reached(self.project, patch.names)], patch.library):
                raise Unverifiable(flaw)
            self.stage = "checking the other cases"
            found = await Verification(patch, self.runner, self._results, (), cases).run((), self._broken)
            record.evidence = found.evidence
            record.why = found.objection or await others.objection(patch, self.runner)
            if record.why:
                return found, None
            self.stage = "measuring on unseen rows"
            await self._measure(patch, record)
        except (OutOfCalls, Unverifiable) as error:
            record.why = str(error)
            raise
        record.warnings += [*not_checked(self.project, patch.names, cases), *others.warnings]
        return found, None if record.outcome == "rejected" else Offer(patch, record, (), ())

    async def _measure(self, patch: Patch, record: Candidate) -> None:
        # Each further patch that is measured on the same rows is one more chance to be lucky.
        self._looks += 1
        level = LEVEL / 2 ** (self._looks - 1)
        rows, series, in_run = (
            self._parts.unseen,
            self.runner.next_series(),
            {r.id: r for r in self._score.rows},
        )
        old, new = (
            Score([in_run[row.id] for row in rows]),
            await scored(self.runner, self._dataset, rows, patch, series),
        )
        if _has_risen(self._flips(old, new), level) or old.errored:
            old = await scored(self.runner, self._dataset, rows, self.runner.unpatched, _BEFORE)
        flips, weighing = self._flips(old, new), weigh(old, new, LEVEL)
        record.outcome = "rejected"
        if weighing.problem:
            raise Unverifiable(f"the gain could not be measured: {weighing.problem}")
        is_trade = _has_risen(flips, level) and _has_risen(weighing.whole, level)
        if (weighing.verdict == "regressed" and not is_trade) or weighing.whole.difference < 0:
            record.why = f"on unseen rows it does harm: {fall_in(weighing)}"
        elif flips.difference <= 0:
            record.why = f"of {flips.rows} unseen rows, it fixes {flips.fixed} and breaks {flips.broken}"
        elif _has_risen(flips, level) and await self._went_unread(patch, series):
            record.why = "the edit did not reach the model"
        elif not _has_risen(flips, level):
            record.outcome, record.why = "partial", "its gain on unseen rows could be chance"
        elif weighing.fallen:
            record.outcome, record.why = "partial", f"on unseen rows {fall_in(weighing)}"
        elif lost := lost_requirement(self._dataset, new, old, self._score):
            record.outcome, record.why = "partial", f"on unseen rows, {lost} held before and no longer does"
        else:
            record.outcome = "verified"
        record.gain = self._gain(old, new, level)
        before, after, green = old.accuracy, new.accuracy, record.outcome == "verified"
        record.evidence.insert(
            0, Evidence(case=self.history.dataset, role="held-out", before=before, after=after, green=green)
        )

    async def _went_unread(self, patch: Patch, series: Series) -> bool:
        old, runner = self.runner.unpatched, self.runner
        for row in self._parts.unseen:
            for each in (old, patch):
                await runner.build_prompt(row, each)
            samples = runner.drawn(row, old, _BEFORE), runner.drawn(row, patch, series)
            if row.workspace or edit_reached(row, old.library, patch.library, *samples) is not False:
                return False
        return True

    def _gain(self, old: Score, new: Score, level: float) -> Gain:
        flips = self._flips(old, new)
        low, high = flips.interval(level)
        measures = [
            Measure(name=name, least=least, before=before, after=after)
            for name, least in self._goal.least.items()
            if (before := old.value(name)) is not None and (after := new.value(name)) is not None
        ]
        return Gain(
            learning=len(self._parts.learning),
            choosing=len(self._parts.choosing),
            unseen=flips.rows,
            fixed=flips.fixed,
            broken=flips.broken,
            low=low,
            high=high,
            level=level,
            measures=measures,
        )

    def _flips(self, old: Score, new: Score) -> Flips:
        return self._goal.flips(zip(old.rows, new.rows, strict=True))

    def _cases(self, names: Sequence[str]) -> list[Case]:
        return [*reached(self.project, names, self._results), *self._python_tests]

    def _others(self, names: Sequence[str]) -> OtherScores:
        datasets = [each for each in datasets_reached(self.project, names) if each is not self._dataset]
        others = OtherScores(datasets)
        # Another variant or model of the same suite has the same rows, and its unseen ones must stay so.
        for each in datasets:
            if each.suite == self._dataset.suite:
                others.rows[each] = [each.by_id[row.id] for row in self._parts.choosing]
        return others


def _is_verified(offer: Offer) -> bool:
    return offer.record.outcome == "verified"


def _is_enough(offer: Offer) -> bool:
    measures = offer.record.gain.measures if offer.record.gain else []
    return _is_verified(offer) and all(each.after >= each.least for each in measures)


def _has_risen(flips: Flips, level: float) -> bool:
    return flips.difference > 0 and flips.differs(level)
