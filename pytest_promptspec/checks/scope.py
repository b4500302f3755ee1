"""What a check is validated against: its case's variables and its project."""

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from pytest_promptspec.files.data import map_texts
from pytest_promptspec.files.fields import Text, listed
from pytest_promptspec.files.json import parse_json
from pytest_promptspec.files.tree import Tree
from pytest_promptspec.files.yaml import parse_yaml
from pytest_promptspec.prompts.library import Library
from pytest_promptspec.prompts.template import Variable, parse, render
from pytest_promptspec.targets.model import Model

FILE_PREFIX = "file://"


@dataclass(frozen=True)
class CheckScope:
    tree: Tree
    folder: str
    """The suite's folder, which `file://` is relative to."""
    library: Library
    model: Callable[[str], Model]
    """Resolves a model's name, or raises InputError."""
    judge: Model
    vars: Mapping[str, Any] = field(default_factory=dict)
    ideal: str | None = None
    embedder: str | None = None
    """The name of the model that `similar` asks."""
    custom_types: Mapping[str, type[Any]] = field(default_factory=dict)
    """The project's own assertion types, for the assertions inside a set."""

    def path(self, reference: str) -> str:
        """The path from the project's root for one written in the suite."""
        return posixpath.normpath(
            posixpath.join(self.folder, reference.removeprefix(FILE_PREFIX).replace("\\", "/"))
        )

    def reference(self, path: str) -> str:
        """How the suite would write a path from the project's root."""
        return FILE_PREFIX + posixpath.relpath(path, self.folder)

    def text(self, value: Any) -> Any:
        """`value`, or the text of the file that it names less its last line end."""
        return self.tree.text(self.path(value)).removesuffix("\n") if is_file(value) else value

    def data(self, value: Any) -> Any:
        """Like `text`, but a JSON or YAML file is parsed."""
        if is_file(value) and value.lower().endswith((".json", ".yaml", ".yml")):
            parse = parse_json if value.lower().endswith(".json") else parse_yaml
            return parse(self.tree.text(self.path(value)), self.path(value))
        return self.text(value)

    def rendered(self, value: Any) -> Any:
        """`value` with the variables filled into each text in it."""
        return map_texts(value, lambda text: render(text, self.vars))


def is_file(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(FILE_PREFIX)


def lone_variable(value: Any) -> Variable | None:
    """The variable, if `value` is one and nothing else."""
    parts = parse(value) if isinstance(value, str) and value.startswith("{{") else []
    return parts[0] if len(parts) == 1 and isinstance(parts[0], Variable) else None


def scope_of(info: ValidationInfo) -> CheckScope:
    assert isinstance(info.context, CheckScope)
    return info.context


def _filled(text: str, info: ValidationInfo) -> str:
    scope = scope_of(info)
    return render(scope.text(text), scope.vars)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty, so it would check nothing.")
    return text


Template = Annotated[Text, AfterValidator(_filled)]
"""Text or `file://`, with the case's variables filled in."""
Statement = Annotated[Template, AfterValidator(_not_blank)]
Statements = Annotated[tuple[Statement, ...], BeforeValidator(listed)]
