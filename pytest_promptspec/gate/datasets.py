"""What a change did to a data set. Both versions get today's rows, so a new label favours neither."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

from pytest_promptspec.checks.check import Assertion
from pytest_promptspec.checks.rules.expected import Expected
from pytest_promptspec.datasets.score import Score
from pytest_promptspec.datasets.scoring import checks_of, score_rows
from pytest_promptspec.engine.checkout_proof import ReadProof, reply_due_to_checkout, wording
from pytest_promptspec.engine.engine import Engine
from pytest_promptspec.errors import InputError, quoted
from pytest_promptspec.gate.changes.differences import Change, Changes, stimulus_changes
from pytest_promptspec.gate.findings import Weakened, weakening
from pytest_promptspec.gate.must_be_green import BY_REASON, why_must_be_green
from pytest_promptspec.gate.old_version import OldVersion, answers_otherwise
from pytest_promptspec.suites.case import Case
from pytest_promptspec.suites.dataset import Dataset, Requirement
from pytest_promptspec.suites.project import Project

_REGRADED = {"checks": BY_REASON["checks"], "judge": "its judge changed"}
_OF_A_ROW = ("id", "name", "location", "input", "messages", "context", "ideal", "judge")
_SAME_REPLIES = {"rows", "require", "checks", "judge", "price"}
_ROWS_TRIED = 3


@dataclass(frozen=True)
class DatasetChange:
    reasons: tuple[str, ...] = ()
    former: Dataset | None = None
    """As it stood on the base."""
    old_side: Dataset | None = None
    """Today's rows and checks on the base's prompt and model. None if the two cannot be compared."""
    held: str | None = None
    """Why its requirements must hold, whatever they did before."""

    def why_must_hold(self, requirement: Requirement) -> str | None:
        if self.held or not self.former:
            return self.held
        before = {each.name: each.least for each in self.former.requirements}
        return why_new_terms(before.get(requirement.name), requirement.least)


def why_new_terms(before: float | Fraction | None, now: float | Fraction) -> str | None:
    """From the score that a requirement needed, if it was there, and the one that it needs."""
    if before is None:
        return BY_REASON["new"]
    return None if before == now else "the score that it needs changed"


def dataset_change(changes: Changes | InputError, dataset: Dataset) -> DatasetChange:
    try:
        if isinstance(changes, InputError):
            raise changes.with_traceback(None)
        if (former := _former(changes, dataset)) is None:
            return DatasetChange(("new",), held=BY_REASON["new"])
        old_side = _on_former_version(dataset, former)
        reasons = tuple(dict.fromkeys(_differences(changes, dataset, former, old_side)))
    except InputError as error:
        return DatasetChange(("unknown",), held=f"its old version cannot be loaded ({error})")
    others = tuple(each for each in reasons if each not in _REGRADED)
    if why := why_must_be_green(dataset.rows[0], Change(others, old_side.rows[0]), False):
        return DatasetChange(reasons, former, None, why)
    return DatasetChange(reasons, former, old_side, next(filter(None, map(_REGRADED.get, reasons)), None))


def _datasets(project: Project, file: str) -> tuple[Dataset, ...]:
    return project.suite(file).datasets if project.tree.has(file) and project.is_suite(file) else ()


def _former(changes: Changes, dataset: Dataset) -> Dataset | None:
    """Of the same variant and model, or else the one whose place it takes."""
    formers = _datasets(changes.old, dataset.suite)
    if not formers:  # A suite that was renamed or moved still has its rows.
        gone = (file for file in changes.pairing.old.files if file not in changes.pairing.new.files)
        readable = (file for file in gone if not isinstance(changes.pairing.old.read(file), InputError))
        moved = (each for file in readable for each in _datasets(changes.old, file))
        formers = tuple(each for each in moved if not each.by_id.keys().isdisjoint(dataset.by_id))
    kept = {(each.variant, each.model) for each in _datasets(changes.new, dataset.suite)}
    same = (each for each in formers if (each.variant, each.model) == (dataset.variant, dataset.model))
    replaced = [each for each in formers if (each.variant, each.model) not in kept]
    replaced.sort(key=lambda each: (each.variant != dataset.variant, each.model != dataset.model))
    return next(same, replaced[0] if replaced else None)


def _on_former_version(dataset: Dataset, former: Dataset) -> Dataset:
    def with_old_format(assertion: Assertion) -> Assertion:
        if dataset.answer == former.answer or not isinstance(assertion.check, Expected):
            return assertion
        return replace(assertion, check=assertion.check.model_copy(update={"answer": former.answer}))

    def old_row(row: Case) -> Case:
        defaults = dataset.defaults
        own = {
            name: value for name, value in row.vars.items() if name not in defaults or value != defaults[name]
        }
        return replace(
            former.rows[0],
            vars={**former.defaults, **own},
            assertions=(with_old_format(row.assertions[0]), *row.assertions[1:]),
            **{key: getattr(row, key) for key in _OF_A_ROW},
        )

    return replace(dataset, rows=list(map(old_row, dataset.rows)))


def _differences(changes: Changes, dataset: Dataset, former: Dataset, old_side: Dataset) -> Iterator[str]:
    libraries = changes.old.library, changes.new.library
    for old, new in zip(old_side.rows, dataset.rows, strict=True):
        if found := stimulus_changes(old, libraries[0], new, libraries[1]):
            yield from found
            break
    kept = [
        (was, row) for row in dataset.rows if (was := former.by_id.get(row.id)) and _is_same_row(was, row)
    ]
    if not len(kept) == len(dataset.rows) == len(former.rows):
        yield "rows"
    old, new = kept[0] if kept else (former.rows[0], dataset.rows[0])
    yield from changes.others(replace(old, judge=new.judge) if changes.new.overrides.judge else old, new)
    if any(checks_of(old) != checks_of(new) for old, new in kept):
        yield "checks"
    before, after = ({(each.name, each.least) for each in side.requirements} for side in (former, dataset))
    if before != after:
        yield "require"


def _is_same_row(old: Case, new: Case) -> bool:
    """A column that was added or removed leaves a row the same."""
    same_cells = all(new.vars.get(name, value) == value for name, value in old.vars.items())
    return same_cells and (old.conversation, old.context) == (new.conversation, new.context)


class DatasetGate:
    """Draws what the gate needs of one data set's old version, once for all its items."""

    def __init__(self, engine: Engine, changes: Changes | InputError, dataset: Dataset) -> None:
        self._engine, self._changes, self._dataset = engine, changes, dataset
        self.change = dataset_change(changes, dataset)
        self._old: Score | None = None
        self._base: Score | None = None
        self._drawing = asyncio.Lock()

    async def old_score(self, new: Score) -> Score | None:
        """Of today's rows on the old version. If there is none, `change.held` says why."""
        async with self._drawing:
            if self._old is None and self.change.old_side:
                self._old = await self._draw_old_side(self.change.old_side, new)
        return self._old

    async def why_new_is_stale(self) -> str | None:
        if not (isinstance(self._changes, Changes) and self.change.old_side):
            return None
        reads = ReadProof(self._engine, self._changes.new.library, self._changes.old.library)
        return await reads.why_stale(self._dataset.rows[0])

    async def _draw_old_side(self, side: Dataset, new: Score) -> Score | None:
        assert isinstance(self._changes, Changes) and self.change.former
        if _SAME_REPLIES.issuperset(self.change.reasons) and self.change.former.answer == side.answer:
            return new
        old = await score_rows(self._engine, side, library=self._changes.old.library)
        is_program = side.rows[0].runs_in_checkout and not self._engine.caller.planning
        if is_program and (why := await self._why_program_is_incomparable(side, old, new)):
            self.change = replace(self.change, old_side=None, held=why)
            return None
        return old

    async def _why_program_is_incomparable(self, side: Dataset, old: Score, new: Score) -> str | None:
        assert isinstance(self._changes, Changes)
        if len(old.errored) == len(old.rows):
            return f"its old version cannot be run ({old.errored[0].reason})"
        before, now = ({wording(row.output or "") for row in each.rows} for each in (old, new))
        if len(before) == 1 and len(old.rows) > 1 and not before & now:
            said = quoted(old.rows[0].output or "", 80)
            return f"its old version may not work in a checkout (it always said {said})"
        if (degraded := await self._reply_due_to_checkout(old, new)) is not None:
            return f"its old version may not work in a checkout ({answers_otherwise(degraded)})"
        version = OldVersion(self._engine, self._changes)
        try:
            doubt = await version.why_unproven(side.rows[0], self._dataset.rows[0])
        finally:
            await version.close()
        return f"its old version may have had the new prompt ({doubt})" if doubt else None

    async def _reply_due_to_checkout(self, old: Score, new: Score) -> str | None:
        """Rows that the checkout broke would look fixed, and outweigh those that the change broke."""
        failed = {row.id: row.output or "" for row in old.wrong}
        fixed = [row for row in new.rows if row.passed and row.id in failed]
        for row in fixed[:: max(len(fixed) // _ROWS_TRIED, 1)][:_ROWS_TRIED]:
            case, there, here = self._dataset.by_id[row.id], [failed[row.id]], [row.output or ""]
            if (said := await reply_due_to_checkout(self._engine, case, there, here)) is not None:
                return said
        return None

    async def base_score(self, new: Score) -> Score | None:
        """Of the base as it stood, with its own rows and labels. That is what a requirement held on."""
        old, former = await self.old_score(new), self.change.former
        if old is None or former is None:
            return None
        assert isinstance(self._changes, Changes)
        async with self._drawing:
            if self._base is None:
                today = self._dataset.by_id
                kept = {row.id for row in former.rows if row.id in today and _is_same_row(row, today[row.id])}
                others = [row for row in former.rows if row.id not in kept]
                drawn = await score_rows(self._engine, former, others, self._changes.old.library)
                self._base = Score([*(row for row in old.rows if row.id in kept), *drawn.rows])
        return self._base


def weakened_datasets(changes: Changes) -> Iterator[Weakened]:
    """The ways to raise a score, or to need less of one, without a better prompt."""
    pairing = changes.pairing
    old, new = (
        [
            each
            for file in side.files
            if not isinstance(side.read(file), InputError)
            for each in _datasets(project, file)
        ]
        for side, project in ((pairing.old, changes.old), (pairing.new, changes.new))
    )
    comparable = (each for each in new if not isinstance(pairing.old.read(each.suite), InputError))
    formers = {each: former for each in comparable if (former := _former(changes, each))}
    for each in old:
        left_out_by_flag = changes.new.overrides.model and any(each.suite == other.suite for other in new)
        is_broken = isinstance(pairing.new.read(each.suite), InputError)
        if not (each in formers.values() or left_out_by_flag or is_broken):
            yield weakening(each.name, each.location, "deleted", "its data set")
    for each, former in formers.items():
        if ways := list(_loosenings(former, each)):
            yield weakening(each.name, each.location, "loosened", "; ".join(ways))


def _loosenings(old: Dataset, new: Dataset) -> Iterator[str]:
    now = {each.name: each.least for each in new.requirements}
    for each in old.requirements:
        if each.name not in now:
            yield f"{each.name} is no longer required"
        elif now[each.name] < each.least:
            yield f"{each.name} needs {float(now[each.name]):g}, down from {float(each.least):g}"
    if removed := len(old.by_id.keys() - new.by_id.keys()):
        yield f"{removed:,} of {len(old.rows):,} rows removed or reworded"
    pairs = [(row, new.by_id[row.id]) for row in old.rows if row.id in new.by_id]
    if regraded := sum(checks_of(before) != checks_of(after) for before, after in pairs):
        yield f"{regraded:,} of {len(old.rows):,} rows given another label or other checks"
    if old.answer != new.answer:
        yield "answer was edited"
