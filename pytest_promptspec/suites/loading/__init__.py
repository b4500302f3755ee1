"""Reads one suite file into Cases. Whatever is wrong with it is found here, before any call."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from pytest_promptspec.checks.registry import Registry
from pytest_promptspec.checks.scope import CheckScope, is_file
from pytest_promptspec.errors import InputError, Location, located, quoted
from pytest_promptspec.files.data import Map, as_text, line_of
from pytest_promptspec.files.fields import listed, validated
from pytest_promptspec.files.records import SUFFIXES, TABLES
from pytest_promptspec.files.tree import Tree
from pytest_promptspec.files.yaml import parse_yaml
from pytest_promptspec.prompts.library import KINDS, Library
from pytest_promptspec.prompts.template import variable_names
from pytest_promptspec.suites.case import Case, require_checkable
from pytest_promptspec.suites.models import Models
from pytest_promptspec.suites.pass_rate import PassRate
from pytest_promptspec.suites.schema import CaseFields, SuiteFields
from pytest_promptspec.suites.settings import Overrides, Settings
from pytest_promptspec.suites.suite import Suite
from pytest_promptspec.targets.model import Model

if TYPE_CHECKING:
    from pytest_promptspec.suites.dataset import Dataset
    from pytest_promptspec.suites.loading.case_files import CaseFiles
    from pytest_promptspec.suites.loading.conversations import ConversationReader
    from pytest_promptspec.suites.loading.saved_rows import RowReader

_ALL = PassRate()
_CONVERSATION_KEYS = {"attachments", "turns", "user", "tools", "workspace"}


@dataclass(frozen=True)
class Surroundings:
    """What a project gives each of its suites."""

    tree: Tree
    library: Library
    settings: Settings
    overrides: Overrides
    models: Models
    registry: Registry


class SuiteReader:
    def __init__(self, file: str, around: Surroundings, data: Any = None, variant: str = "") -> None:
        """`data` stands for the file's content."""
        self._variant = variant
        self._file = file
        self._around = around
        self._data = data or parse_yaml(around.tree.text(file), file, prose=True) or {}
        if not isinstance(self._data, dict):
            advice = 'If this file holds cases or data for a suite, start its name or its folder\'s with "_".'
            raise InputError(f'a suite is a mapping with the key "cases". {advice}', Location(file, 1))
        self._fields = validated(SuiteFields, self._data, Location(file, 1))
        self._facets = dict(self._fields.prompt)
        self._prompt_is_code = bool(self._facets["python"] or self._facets["command"])
        self._scope = CheckScope(
            around.tree,
            posixpath.dirname(file),
            around.library,
            around.models.named,
            around.models.judge,
            embedder=around.settings.embedder,
            custom_types=around.registry.custom,
        )
        for kind in KINDS:
            for index, name in enumerate(self._facets[kind]):
                with self._at("prompt", kind, index):
                    around.library.compose(**{kind: name})
        with self._at("prompt"):
            self._prompt = around.library.compose(**self._facets)
        with self._at("defaults", "vars"):
            self._vars = self._read_vars(self._fields.defaults.vars)

    def read(self) -> Suite:
        if self._fields.variants and not self._variant:
            return self._all_variants()
        models = self._models()
        cases = self._cases(models)
        datasets = tuple(self._datasets(models)) if self._fields.dataset else ()
        if not (cases or datasets):
            raise InputError('the suite has no case. Add one under "cases".', self._place("cases"))
        items = {each.item_name(required.name) for each in datasets for required in each.requirements}
        if clash := next((case for case in cases if case.name in items), None):
            raise InputError(
                f"the id {quoted(clash.id)} names a requirement too. Choose another.", clash.location
            )
        return Suite(self._file, self._fields.description, tuple(cases), datasets)

    def _all_variants(self) -> Suite:
        suites = []
        for name in self._fields.variants:
            own = self._data["variants"][name] or {}
            prompt = _overridden(self._data.get("prompt") or {}, own)
            # A prompt has one origin, so a variant that names another leaves the suite's behind.
            for origin in (set(KINDS), {"file"}, {"python"}, {"command"}):
                if origin.isdisjoint(own) and own.keys() - {"layout"}:
                    for key in origin:
                        prompt.pop(key, None)
            data = _overridden(self._data, {"prompt": prompt})
            suites.append(SuiteReader(self._file, self._around, data, name).read())
        # The variants of one case stay together, as its models do.
        order = {case.id: index for index, case in enumerate(suites[0].cases)}
        cases = sorted(
            (case for each in suites for case in each.cases), key=lambda case: order.get(case.id, 0)
        )
        datasets = tuple(dataset for each in suites for dataset in each.datasets)
        return Suite(self._file, self._fields.description, tuple(cases), datasets)

    def _suffix(self, model: Model, models: list[Model]) -> str:
        parts = "-".join(filter(None, [self._variant, model.alias if len(models) > 1 else ""]))
        return f"[{parts}]" if parts else ""

    def _on_model(self, case: Case, model: Model, models: list[Model]) -> Case:
        suffix = self._suffix(model, models)
        return replace(case, model=model, name=case.id + suffix, variant=self._variant) if suffix else case

    def _datasets(self, models: list[Model]) -> Iterator["Dataset"]:
        from pytest_promptspec.suites.loading.datasets import DatasetReader

        assert self._fields.dataset
        dataset = DatasetReader(
            self._fields.dataset,
            self._fields.defaults,
            partial(self._place, "dataset"),
            self.scope_with(self._vars, None),
            self._around.registry,
            self._prompt,
            self._row_reader(self._fields.dataset.assertions),
            lambda data, location: self.case(data, location, models[0]),
        ).read()
        variant = list(self._fields.variants).index(self._variant) if self._variant else 0
        for model in models:
            rows = [self._on_model(row, model, models) for row in dataset.rows]
            require_checkable(rows[0])
            position = variant * len(models) + models.index(model)
            yield replace(dataset, rows=rows, suffix=self._suffix(model, models), position=position)

    def _row_reader(self, assertions: Sequence[Any] = ()) -> "RowReader":
        from pytest_promptspec.suites.loading.saved_rows import RowReader

        written = [*self._fields.defaults.assertions, *assertions]
        read = variable_names(as_text(written))
        reads_ideal = any(each.reads_ideal for each in self._around.registry.types_in(written))
        in_prompt = self._prompt.variables
        has_prompt = bool(self._prompt.lines) and not self._prompt_is_code
        return RowReader(
            {*in_prompt, *self._vars, *read}, in_prompt, has_prompt, self._prompt_is_code, reads_ideal
        )

    def _cases(self, models: list[Model]) -> list[Case]:
        first: dict[str, Location] = {}
        cases: list[Case] = []
        for data, location in self._entries():
            with located(location):
                case = self.case(data, location, models[0])
            if not case.assertions:
                problem = f"the case {quoted(case.id)} has no assertion, so it could never fail."
                raise InputError(f'{problem} Add one under "assert" (in a table, "__expected").', location)
            if location.file.lower().endswith(TABLES):
                self._require_heard(case, data["vars"])
            if first.setdefault(case.id, location) is not location:
                raise InputError(f"duplicate id {quoted(case.id)}, first at {first[case.id]}.", location)
            cases += (self._on_model(case, each, models) for each in models)
        for case in cases:
            require_checkable(case)
        return cases

    def _require_heard(self, case: Case, cells: Mapping[str, str]) -> None:
        """An empty cell or a misnamed column would send the prompt alone, and grade whatever came back."""
        heard = case.conversation or case.workspace or case.prompt_is_code
        heard = heard or not self._prompt.variables.isdisjoint(cells)
        if not heard and case.model.settings.is_bare_model:
            advice = 'Fill its cell in the column "input", or use one of its columns in a facet as {{name}}.'
            raise InputError(f"nothing in this row would reach the model. {advice}", case.location)

    def _place(self, *path: str | int) -> Location:
        return Location(self._file, line_of(self._data, *path) or 1)

    def _at(self, *path: str | int) -> AbstractContextManager[None]:
        return located(self._place(*path))

    def _models(self) -> list[Model]:
        models = self._around.models
        has_prompt = self._prompt.lines or self._prompt_is_code
        if not has_prompt and (app := models.replaces_a_program(self._fields.model)):
            problem = f"the suite has no prompt, so --prompt-model cannot replace {quoted(app.alias)}."
            raise InputError(
                f"{problem} To swap the model inside it, set record = true.", self._place("cases")
            )
        if chosen := models.in_place_of(self._fields.model):
            return [chosen]
        if not self._fields.model:
            return [models.default]
        named = []
        for index, name in enumerate(self._fields.model):
            with self._at("model", index):
                named.append(models.named(name))
        return named

    def _entries(self) -> Iterator[tuple[Any, Location]]:
        for index, entry in enumerate(self._fields.cases):
            if not is_file(entry):
                if isinstance(entry, str) and entry.lower().endswith(SUFFIXES):
                    problem = f"a file of cases is written {quoted(f'file://{entry}')}."
                    raise InputError(problem, self._place("cases", index))
                yield entry, self._place("cases", index)
                continue
            path = self._scope.path(entry)
            for each in (self._around.tree.matching(path) if "*" in path else None) or [path]:
                with self._at("cases", index):
                    found = self._case_files.cases(each)
                yield from found

    @cached_property
    def _case_files(self) -> "CaseFiles":
        from pytest_promptspec.suites.loading.case_files import CaseFiles

        around, has_defaults = self._around, bool(self._fields.defaults.assertions)
        return CaseFiles(around.tree, around.registry, self._row_reader(), self._vars, has_defaults)

    def case(self, data: Any, location: Location, model: Model) -> Case:
        fields, defaults = validated(CaseFields, data, location), self._fields.defaults
        variables = self._vars | self._read_vars(fields.vars)
        context = self._passages(fields.context or variables.get("context"))
        if fields.context:
            variables.setdefault("context", "\n\n".join(context))
        scope = self.scope_with(variables, self._scope.text(fields.ideal))
        assertion = self._around.registry.assertion
        assertions = (
            *(assertion(each, scope, Location(self._file, 1)) for each in defaults.assertions),
            *(assertion(each, scope, location) for each in fields.assertions),
        )
        self._prompt.require(variables)
        converses = not _CONVERSATION_KEYS.isdisjoint(fields.model_fields_set)
        speaks = fields.input or fields.messages or fields.turns or fields.user or fields.attachments
        if not (self._prompt.lines or speaks or self._prompt_is_code or model.settings.builds_own_prompt):
            raise InputError(f"the case {quoted(fields.id)} has no input, and the suite no prompt.", location)
        flag = self._around.overrides.repeat
        case = Case(
            suite=self._file,
            id=fields.id,
            name=fields.id,
            location=location,
            model=model,
            judge=scope.judge,
            assertions=assertions,
            facets=self._facets,
            input=scope.text(fields.input),
            messages=[each | {"content": scope.text(each.get("content"))} for each in fields.messages],
            vars=variables,
            context=context,
            ideal=scope.ideal,
            repeat=max(fields.repeat or 0, flag or 0) or defaults.repeat or self._around.settings.repeat,
            pass_rate=fields.pass_rate or defaults.pass_rate or _ALL,
            description=fields.description,
            origin=fields.origin,
            tags=(*defaults.tags, *fields.tags),
            skip=str(fields.skip) if fields.skip else None,
            xfail=str(fields.xfail) if fields.xfail else None,
            guard=fields.guard,
            critical=fields.critical,
        )
        if converses or self._fields.tools or defaults.workspace:
            return self._conversations.completed(case, fields, data, scope)
        return case

    def scope_with(self, variables: Mapping[str, Any], ideal: str | None) -> CheckScope:
        return replace(self._scope, vars=variables, ideal=ideal)

    @cached_property
    def _conversations(self) -> "ConversationReader":
        from pytest_promptspec.suites.loading.conversations import ConversationReader

        with self._at("tools"):
            return ConversationReader(self._fields, self._place("tools"), self._scope, self._around.registry)

    def _passages(self, context: Any) -> tuple[str, ...]:
        found = (passage for each in listed(context) for passage in listed(self._scope.data(each)))
        return tuple(filter(None, map(as_text, found))) if context else ()

    def _read_vars(self, variables: dict[str, Any]) -> dict[str, Any]:
        return {name: self._scope.data(value) for name, value in variables.items()}


def _overridden(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> Map:
    """Each key keeps the line that it was written on."""
    found = Map(line_of(base))
    found.update({**base, **overrides})
    found.lines = getattr(base, "lines", {}) | getattr(overrides, "lines", {})
    return found
