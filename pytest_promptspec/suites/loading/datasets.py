"""Reads a suite's `dataset` into rows and requirements."""

import fnmatch
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_promptspec.checks.check import Assertion
from pytest_promptspec.checks.registry import Registry
from pytest_promptspec.checks.rules.expected import Expected, answer_key, valid_answer_pattern
from pytest_promptspec.checks.scope import CheckScope, is_file
from pytest_promptspec.errors import InputError, Location, located, quoted, unknown
from pytest_promptspec.files.data import as_text, line_of
from pytest_promptspec.files.fields import listed
from pytest_promptspec.files.records import read_records, without_sheet
from pytest_promptspec.files.table import column_key
from pytest_promptspec.prompts.prompt import Prompt
from pytest_promptspec.suites.case import Case, require_checkable
from pytest_promptspec.suites.dataset import Dataset, Requirement
from pytest_promptspec.suites.loading.saved_rows import (
    USUAL_COLUMNS,
    RowReader,
    SavedRow,
    content_ids,
    refuse_stray_assertions,
)
from pytest_promptspec.suites.pass_rate import PassRate
from pytest_promptspec.suites.schema import DatasetFields, Defaults

BY_CLASS = ("recall", "precision", "f1")


@dataclass(frozen=True)
class DatasetReader:
    fields: DatasetFields
    defaults: Defaults
    place: Callable[..., Location]
    """Of a key under `dataset`."""
    scope: CheckScope
    """With the suite's own variables."""
    registry: Registry
    prompt: Prompt
    row_reader: RowReader
    new_case: Callable[[dict[str, Any], Location], Case]
    """Makes a case as the suite would, with its prompt, tools and model."""

    def read(self) -> Dataset:
        try:
            if self.fields.answer:
                valid_answer_pattern(self.fields.answer)
        except ValueError as error:
            raise InputError(f'"answer" {error}', self.place("answer")) from None
        saved = self._saved_rows()
        checked = bool(self.fields.assertions or self.defaults.assertions)
        # Beside assertions, a column that only looks like the answer may be a reference for a rubric.
        compares = bool(self.fields.expected or self.fields.answer) or not checked
        if compares and not any(row.expected for row in saved):
            problem = 'the data set has no "expected" column and no "assert", so no row could fail.'
            raise InputError(f"{problem} Its columns: {', '.join(saved[0].variables)}.", self.place())
        unread = next((row.unread_answer for row in saved if row.unread_answer), None)
        if unread and not compares and self.fields.expected is None:
            raise InputError(
                f"no check reads the answers in {quoted(unread)}, so wrong ones would pass. "
                f"To compare them with the replies, add expected: {unread}. If not, add expected: false.",
                self.place(),
            )
        rows = list(self._cases(saved, compares))
        classes = _classes([row.expected[0] for row in saved]) if compares else {}
        requirements = tuple(self._requirements(rows, classes))
        if not any("accuracy" in each.measures for each in requirements):
            _refuse_uncounted(rows[0].assertions[1:] if compares else rows[0].assertions)
        return Dataset(
            rows[0].suite, self.place(), rows, requirements, classes, self.fields.answer, self.scope.vars
        )

    def _saved_rows(self) -> list[SavedRow]:
        fields, tree = self.fields, self.scope.tree
        named = [
            each for path in (fields.input, fields.expected) if path for each in (path, path.split(".")[0])
        ]
        usual = (*USUAL_COLUMNS, *self.row_reader.in_prompt)
        landmarks = dict.fromkeys(map(column_key, named or usual))
        path = self.scope.path(fields.file)
        records: list[tuple[Any, Location]] = []
        for each in (tree.matching(path) if "*" in path else None) or [path]:
            with located(self.place("file")):
                found, file = read_records(tree, each, landmarks), without_sheet(each)[0]
            if not found:
                raise InputError("the file holds no list of rows.", Location(file, 1))
            records += ((record, Location(file, line_of(found, n))) for n, record in enumerate(found))
        for record, location in records:
            advice = 'A data set has one "assert" for all rows. For rows with their own, use "cases".'
            refuse_stray_assertions(record, self.registry, location, advice)
        return replace(self.row_reader, input=fields.input, expected=fields.expected or None).rows(records)

    def _cases(self, saved: Sequence[SavedRow], compares: bool) -> Iterator[Case]:
        # A row is data, so unlike a case it never reads a file that a cell happens to name.
        inert = {name: "-" if is_file(value) else value for name, value in self._variables(saved[0]).items()}
        with located(saved[0].location):
            first = self.new_case({"id": "row", "input": "-", "vars": inert}, saved[0].location)
        first = replace(first, repeat=1, pass_rate=PassRate())
        written = [*self.defaults.assertions, *self.fields.assertions]
        suite, expected_at, answer = Location(first.suite, 1), self.place("expected"), self.fields.answer
        labels: dict[tuple[str, ...], Assertion] = {}
        for row, name in zip(saved, _ids(saved), strict=True):
            variables = self._variables(row)
            if compares and not row.expected:
                raise InputError("this row has no expected answer. Fill it in, or remove it.", row.location)
            if not (row.input or row.messages or self._is_heard(row, first)):
                advice = 'Fill in its input, or name the column that holds it under "input".'
                raise InputError(f"nothing in this row would reach the model. {advice}", row.location)
            ideal = row.expected[0] if row.expected else None
            with located(row.location):
                self.prompt.require(variables)
                scope = replace(self.scope, vars=variables, ideal=ideal) if written else self.scope
                assertions = [self.registry.assertion(each, scope, suite) for each in written]
            if compares:
                if row.expected not in labels:
                    check = Expected.model_construct(type="answer-is", value=row.expected, answer=answer)
                    labels[row.expected] = Assertion(check, expected_at)
                assertions.insert(0, labels[row.expected])
            case = replace(
                first,
                id=name,
                name=name,
                location=row.location,
                input=row.input,
                messages=row.messages or (),
                vars=variables,
                context=tuple(filter(None, map(as_text, listed(row.context or variables.get("context"))))),
                ideal=ideal,
                assertions=tuple(assertions),
            )
            if written:
                require_checkable(case)
            yield case

    def _variables(self, row: SavedRow) -> dict[str, Any]:
        """An empty cell leaves a default as it is."""
        defaults = self.scope.vars
        own = {k: v for k, v in row.variables.items() if v not in ("", None) or k not in defaults}
        if row.context and "context" not in own:
            own["context"] = "\n\n".join(map(as_text, listed(row.context)))
        return {**defaults, **own}

    def _is_heard(self, row: SavedRow, case: Case) -> bool:
        if self.fields.input:
            return False
        if case.prompt_is_code:
            return True
        read = (row.variables.get(name) for name in self.prompt.variables)
        return any(each not in ("", None) for each in read) or not (
            case.model.settings.is_bare_model and self.prompt.lines
        )

    def _requirements(self, rows: Sequence[Case], classes: Mapping[str, str]) -> Iterator[Requirement]:
        metrics = {name for row in rows for each in row.assertions for name in each.check.metrics}
        by_class = [f"{kind}/{name}" for kind in BY_CLASS for name in sorted(classes.values())]
        known = dict.fromkeys(["accuracy", *(["macro-f1"] if classes else []), *by_class, *sorted(metrics)])
        for name, rate in self.fields.require.items():
            place, (kind, _, label) = self.place("require", name), name.partition("/")
            if kind in BY_CLASS and answer_key(label) in classes:
                measures = [f"{kind}/{classes[answer_key(label)]}"]
            else:
                pattern = name.replace("[", "[[]").replace("?", "[?]")
                measures = [each for each in known if fnmatch.fnmatchcase(each, pattern)]
            if not measures and kind in BY_CLASS and classes and label:
                raise InputError(f"{name} names an {unknown('class', label, classes.values())}", place)
            if not measures:
                raise InputError(unknown("measure", name, known), place)
            yield Requirement(name, rate.rate, tuple(measures), place)


def _refuse_uncounted(assertions: Sequence[Assertion]) -> None:
    """Recall and precision count only the answer."""
    if each := next((each for each in assertions if not each.check.metrics), None):
        raise InputError(
            f"{each.check.label} counts in no requirement, so every row could fail it unnoticed. "
            'Require "accuracy", or give it a "metric".',
            each.location,
        )


def _classes(labels: Sequence[str]) -> dict[str, str]:
    rarest_first = sorted(Counter(labels).items(), key=lambda each: (each[1], each[0]))
    return {answer_key(label): label for label, _ in rarest_first}


def _ids(rows: Sequence[SavedRow]) -> list[str]:
    made = iter(content_ids([row for row in rows if not row.id]))
    ids = [row.id or next(made) for row in rows]
    first: dict[str, SavedRow] = {}
    for name, row in zip(ids, rows, strict=True):
        if first.setdefault(name, row) is not row:
            raise InputError(f"duplicate id {quoted(name)}, first at {first[name].location}.", row.location)
    return ids
