"""The rows of a config, as the cases and defaults of one suite."""

import contextlib
import json
import posixpath
import re
from collections.abc import Sequence
from typing import Any

from pytest_promptspec.checks.scope import CheckScope, is_file
from pytest_promptspec.errors import InputError
from pytest_promptspec.files.fields import validated
from pytest_promptspec.promptfoo.assertions import Assertions
from pytest_promptspec.promptfoo.facets import Layout, Sent
from pytest_promptspec.promptfoo.nunjucks import js_text
from pytest_promptspec.promptfoo.providers import Provider, Providers
from pytest_promptspec.promptfoo.source import Names, Source
from pytest_promptspec.prompts.template import variable_names
from pytest_promptspec.suites.schema import CaseFields
from pytest_promptspec.suites.writing import slug

_READS_ANY_VARIABLE = re.compile(r'"transform"|javascript"|python"|context-|answer-relevance')
_UNWRITTEN = "To be written."


class SuiteWriter:
    """One suite: a case for each row, and what all of them share under `defaults`."""

    def __init__(
        self,
        source: Source,
        providers: Providers,
        scope: CheckScope,
        layout: Layout,
        models: Sequence[Provider],
    ) -> None:
        self._source = source
        self._providers = providers
        self._scope = scope
        self._layout = layout
        self._models = models
        self._ids = Names()
        self._in_facets = variable_names("".join(layout.facets.values()))

    def suite(self, rows: Sequence[Sent], repeat: Any) -> dict[str, Any]:
        cases = [self._case(each) for each in rows]
        aliases, tools = [each.alias for each in self._models], self._models[0].output.tools
        folder = self._models[0].output.folder
        workspace = folder and posixpath.relpath(self._providers.workspace(folder), self._scope.folder)
        shared = _shared(cases) if len(cases) > 1 else {}
        found = {
            "description": js_text(self._source.config.get("description")),
            "prompt": self._layout.prompt,
            "model": aliases if len(aliases) > 1 else aliases[0],
            "tools": tools and json.loads(tools),
            "defaults": _filled({"repeat": repeat, "workspace": workspace, **shared}),
            "cases": [_filled(each) for each in cases],
        }
        return _filled(found)

    def _case(self, sent: Sent) -> dict[str, Any]:
        row, layout = sent.row, self._layout
        converter = Assertions(self._source, self._providers, self._scope, row, self._models[0].output)
        assertions = converter.converted()
        gaps = [*row.gaps, *converter.gaps]
        if sent.messages or layout.command:
            variables, said = layout.variables(sent), layout.said(sent)
        else:
            variables, said = dict.fromkeys(self._in_facets, "") | row.vars, {"input": _UNWRITTEN}
        try:
            contents = [each.get("content") for each in said.get("messages", ())]
            if any(map(is_file, (*variables.values(), said.get("input"), *contents))):
                raise InputError("a text starts with file://, which would be read as a file. Put it in one.")
            if not (layout.facets or layout.command or any(said.values())):
                raise InputError("the prompt is empty. Give the case an input.")
            if "messages" in said or "repeat" in row.options:
                validated(CaseFields, {"id": "x", "repeat": row.options.get("repeat"), **said}, row.place)
        except InputError as error:
            gaps.append(self._source.gap(error, row.place))
            variables = {name: "" if is_file(each) else each for name, each in variables.items()}
            said = {"input": _UNWRITTEN}
        # A variable that only gives the input would be a second copy of it, which editing would not change.
        written = json.dumps(assertions)
        if not (gaps or any(each.is_code for each in self._models) or _READS_ANY_VARIABLE.search(written)):
            used, text = self._in_facets | variable_names(written), said.get("input", "")
            spent = [
                name for name, each in row.vars.items() if isinstance(each, str) and each and each in text
            ]
            variables = {name: each for name, each in variables.items() if name in used or name not in spent}
        for name, path in row.files.items():
            with contextlib.suppress(InputError):
                reference = self._scope.reference(path)
                if self._scope.text(reference) == said.get("input") == row.vars[name]:
                    said["input"] = reference
                if name in variables and self._scope.data(reference) == variables[name]:
                    variables[name] = reference
        description = js_text(row.keys.get("description"))
        words = [description, *(js_text(each) for each in reversed(row.vars.values()))]
        case_id = self._ids.new(next(filter(None, map(slug, words)), "case"))
        return {
            "id": case_id,
            "description": description if description != case_id else "",
            "origin": str(row.place),
            "repeat": None if gaps else row.options.get("repeat"),
            "vars": variables,
            **said,
            "assert": [*assertions, *({"type": "todo", "value": each} for each in dict.fromkeys(gaps))],
        }


def _filled(data: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if value or key == "input"}


def _shared(cases: list[dict[str, Any]]) -> dict[str, Any]:
    """Moves out of the cases what all of them have."""

    def everywhere(values: list[Any]) -> bool:
        return all(each == values[0] and repr(each) == repr(values[0]) for each in values)  # True is not 1.

    first = cases[0]
    names = [name for name in first["vars"] if everywhere([each["vars"].get(name, ...) for each in cases])]
    count = 0
    while count < len(first["assert"]) and everywhere([each["assert"][count : count + 1] for each in cases]):
        count += 1
    shared = {"vars": {name: first["vars"][name] for name in names}, "assert": first["assert"][:count]}
    for each in cases:
        each["vars"] = {name: value for name, value in each["vars"].items() if name not in names}
        each["assert"] = each["assert"][count:]
    return shared
