"""The tools that a suite offers its model."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pytest_promptspec.checks.rules.schemas import checked_schema
from pytest_promptspec.checks.scope import CheckScope, is_file
from pytest_promptspec.errors import InputError, Location, located, quoted
from pytest_promptspec.files.data import as_json, line_of
from pytest_promptspec.files.fields import listed, validated
from pytest_promptspec.files.tree import Tree
from pytest_promptspec.runtime.user_code import load_function, module_files
from pytest_promptspec.suites.schema import ToolFields

_ANSWERS = {"result", "results", "python"}


@dataclass(frozen=True, eq=False)
class Code:
    tree: Tree
    reference: str
    file: str | None
    digest: str

    @cached_property
    def function(self) -> Callable[..., Any]:
        """Imported when it is first run, since the tree may be a git revision that is only compared."""
        old = self.tree.read(self.file) if self.file else b""
        on_disk = self.tree.root / (self.file or "")
        unchanged = not old or (on_disk.is_file() and on_disk.read_bytes() == old)
        return load_function(self.tree.root, self.reference, None if unchanged else (on_disk, old))


@dataclass(frozen=True, eq=False)
class Tool:
    fields: ToolFields
    location: Location
    code: Code | None = None

    @property
    def name(self) -> str:
        return self.fields.name

    @property
    def schema(self) -> dict[str, Any]:
        return self.fields.parameters or {"type": "object", "properties": {}}

    @cached_property
    def declaration(self) -> dict[str, Any]:
        """In OpenAI's chat format."""
        shown = self.fields.model_dump(include={"name", "description", "strict"}, exclude_none=True)
        return {"type": "function", "function": shown | {"parameters": self.schema}}

    @property
    def answers(self) -> bool:
        """Whether it has a result. A call of one that has none ends the reply."""
        return bool(_ANSWERS & self.fields.model_fields_set)

    @property
    def stimulus(self) -> list[Any]:
        fields = self.fields.model_dump(exclude_unset=True, warnings=False)
        return [fields, self.code and self.code.digest]


def read_tools(
    entries: Any, scope: CheckScope, location: Location, inherited: Mapping[str, Tool]
) -> dict[str, Tool]:
    """`inherited` with these added. An entry with an inherited name changes only the keys that it has."""
    tools, own = dict(inherited), set()
    for data, place in _entries(entries, scope, location):
        with located(place):
            tool = _tool(data, scope, place, inherited)
        if tool.name in own:
            raise InputError(
                f"duplicate tool {quoted(tool.name)}, first at {tools[tool.name].location}.", place
            )
        own.add(tool.name)
        tools[tool.name] = tool
    return tools


def _entries(entries: Any, scope: CheckScope, location: Location) -> Iterable[tuple[Any, Location]]:
    for entry in entries:
        file = scope.path(entry) if is_file(entry) else location.file
        for each in listed(scope.data(entry)):
            yield each, Location(file, line_of(each) or location.line)


def _tool(data: Any, scope: CheckScope, place: Location, inherited: Mapping[str, Tool]) -> Tool:
    fields = validated(ToolFields, data, place)
    given = {key: getattr(fields, key) for key in fields.model_fields_set}
    if "result" in given:
        given["result"] = scope.data(fields.result)
    if fields.parameters:
        try:
            given["parameters"] = checked_schema(as_json(scope.data(fields.parameters)))
        except ValueError as error:
            raise InputError(f'"parameters" {error}') from None
        if given["parameters"].get("type") != "object":
            raise InputError('"parameters" must be a JSON Schema of type: object, with its properties.')
    code = _code(fields, scope) if isinstance(fields.python, str) else None
    if (base := inherited.get(fields.name)) is not None:
        replaced = _ANSWERS if _ANSWERS & given.keys() else set()
        given = {
            key: getattr(base.fields, key) for key in sorted(base.fields.model_fields_set - replaced)
        } | given
        code = code if replaced else base.code
    return Tool(ToolFields.model_construct(**given), place, code)


def _code(fields: ToolFields, scope: CheckScope) -> Code:
    module, _, name = re.sub(r"^file://", "", fields.python).rpartition(":")
    if not module:
        raise InputError('"python" must be written "module:function" or "file://tools.py:function".')
    module = scope.path(module) if module.endswith(".py") else module
    own = [module] if module.endswith(".py") else module_files(scope.tree, module)
    paths = list(own)
    for pattern in fields.depends_on:
        if not (found := scope.tree.matching(pattern)):
            raise InputError(f"depends_on lists {quoted(pattern)}, which matches no file.")
        paths += found
    source = b"".join(map(scope.tree.read, own))
    digest = hashlib.sha256(source + scope.tree.digest(paths).encode()).hexdigest()
    return Code(scope.tree, f"{module}:{name}", own[0] if own else None, digest)
