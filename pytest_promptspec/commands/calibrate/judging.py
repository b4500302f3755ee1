"""Joins each labelled row to its assertion, and has the judge grade it."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_promptspec.checks.check import Assertion, Subject
from pytest_promptspec.checks.grading import grade
from pytest_promptspec.checks.judge.base import JudgedCheck
from pytest_promptspec.checks.judge.rubric import Rubric
from pytest_promptspec.checks.scope import CheckScope
from pytest_promptspec.commands.calibrate.labels import Row
from pytest_promptspec.engine.engine import Engine
from pytest_promptspec.errors import InputError, located, quoted
from pytest_promptspec.files.data import as_text
from pytest_promptspec.files.fields import listed, validated
from pytest_promptspec.suites.case import Case
from pytest_promptspec.suites.project import Project
from pytest_promptspec.targets.model import Model
from pytest_promptspec.targets.reply import Reply, Request

_AT_ONCE = 256
# A row holds the very text to grade, whichever file or turn the assertion reads in its suite.
_ON_THE_REPLY = {"file": None, "diff": False, "turn": None}


@dataclass(frozen=True)
class Criteria:
    """What the command line says of the assertion. It comes before a row's own columns."""

    rubric: str | None = None
    fail_if: Sequence[str] = ()
    case: str | None = None
    check: str | None = None


@dataclass(frozen=True, slots=True)
class Trial:
    row: Row
    check: JudgedCheck
    case: Case | None = None

    @property
    def is_reworded(self) -> bool:
        """Whether the row was labelled for an assertion that read otherwise."""
        return (
            bool(self.case) and self.row.text("check").strip().casefold() not in self.check.label.casefold()
        )

    def changed(self, **keys: object) -> "Trial":
        return replace(self, check=self.check.model_copy(update=keys))


@dataclass(frozen=True, slots=True)
class Ruling:
    trial: Trial
    passed: bool | None
    """None for an error, which `reason` then holds."""
    reason: str
    score: float | None = None

    @property
    def agrees(self) -> bool:
        return self.passed is self.trial.row.should_pass


def trials_of(rows: Sequence[Row], criteria: Criteria, project: Project) -> list[Trial]:
    scope = CheckScope(project.tree, "", project.library, project.models.named, project.judge)
    case_named = functools.cache(functools.partial(_one_case, project))

    def trial(row: Row) -> Trial:
        if criteria.rubric or criteria.fail_if:
            keys = {"type": "llm-rubric", "value": criteria.rubric, "fail_if": list(criteria.fail_if)}
            return Trial(row, validated(Rubric, keys, row.location, replace(scope, vars=row.vars)))
        if node_id := criteria.case or row.text("case").strip():
            case = case_named(node_id)
            return Trial(row, _judged_check(case, row, criteria.check), case)
        value = row.text("rubric").strip() or None
        conditions = tuple(filter(None, (as_text(each).strip() for each in listed(row.cells.get("fail_if")))))
        if not (value or conditions):
            raise InputError('nothing says what to judge: add a column "rubric", or pass --rubric or --case.')
        # A cell is data: it is no template, and names no file.
        blank = validated(Rubric, {"type": "llm-rubric", "value": "-"}, row.location, scope)
        return Trial(row, blank.model_copy(update={"value": value, "fail_if": conditions}))

    found = []
    for row in rows:
        with located(row.location):
            found.append(trial(row))
    return found


def _judged_check(case: Case, row: Row, typed: str | None) -> JudgedCheck:
    """The one that `typed` names, or else the row. For a row an only one serves, as it may be reworded."""
    checks = [each.check for each in case.assertions if isinstance(each.check, JudgedCheck)]
    same = [each for each in checks if each.identity == row.text("check_id")]
    if not typed and (same or len(checks) == 1):
        return (same or checks)[0]
    wanted = typed or row.text("check").strip()
    if not checks:
        raise InputError(f"{case.node_id} has no assertion that a judge decides.")
    matches = [each for each in checks if each.label == wanted] or [
        each for each in checks if wanted and wanted.casefold() in each.label.casefold()
    ]
    if len(matches) != 1:
        labels = "; ".join(each.label for each in checks)
        advice = f'Give some words of one in the column "check", or with --check: {labels}'
        raise InputError(
            f"{quoted(wanted)} does not single out a judged assertion of {case.node_id}. {advice}"
        )
    return matches[0]


async def rulings_on(trials: Sequence[Trial], judge: Model, engine: Engine) -> list[Ruling]:
    rulings: list[Ruling] = []
    for start in range(0, len(trials), _AT_ONCE):
        rulings += await engine.gather(
            _rule(each, judge, engine) for each in trials[start : start + _AT_ONCE]
        )
    return rulings


async def _rule(trial: Trial, judge: Model, engine: Engine) -> Ruling:
    row, case = trial.row, trial.case
    conversation = [{"role": "user", "content": row.text("input")}] if row.text("input") else []
    if case and not conversation:
        conversation = case.conversation
    passages = tuple(filter(None, map(as_text, listed(row.cells.get("context")))))
    reply = Reply(row.text("output"), context=passages or (case.context if case else ()))
    request = case.request(engine.project.library) if case else Request(conversation, vars=row.vars)
    ideal = row.text("ideal") or (case.ideal if case else None)
    check = trial.check if case or not passages else trial.changed(context=passages).check
    subject = Subject(reply, engine.caller, judge, conversation, request, ideal)
    verdicts, errors = await grade([Assertion(check.model_copy(update=_ON_THE_REPLY), row.location)], subject)
    if errors:
        return Ruling(trial, None, errors[0].partition(f"({row.location}): ")[2])
    return Ruling(trial, verdicts[0].passed, verdicts[0].reason or verdicts[0].check, verdicts[0].score)


def _one_case(project: Project, node_id: str) -> Case:
    cases = project.cases(node_id)
    if len({(each.suite, each.id) for each in cases}) != 1:
        raise InputError(f"{quoted(node_id)} must name one case, as in suites/safety.yaml::soft-brakes.")
    return cases[0]
