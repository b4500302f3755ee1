"""The `python` assertion: an expression, a function's body, or a function in a file."""

import ast
import base64
import functools
import marshal
import pickle
import re
import sys
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr, ValidationInfo, model_validator

from pytest_promptspec.checks.check import Code, Subject
from pytest_promptspec.checks.code.base import CodeCheck
from pytest_promptspec.checks.code.results import context_of, in_worker, output_of
from pytest_promptspec.checks.code.staged import root_for
from pytest_promptspec.checks.scope import is_file, scope_of
from pytest_promptspec.checks.verdict import Verdict
from pytest_promptspec.errors import InputError
from pytest_promptspec.files.data import as_json, as_text
from pytest_promptspec.prompts.template import Include, Variable, parse

# A process of its own, since `re` never lets go of the interpreter, and no thread could then stop it.
_PYTHON = (sys.executable, "-u", "-P", "-m", "pytest_promptspec.checks.code.python_worker")
_FILE = re.compile(r"(?P<path>.+\.py)(?::(?P<name>[\w.]+))?")
_SLOT = re.compile(r"_promptspec_slot_(\d+)_")


class Python(CodeCheck):
    """Python decides, from `output` and `context`. `file://check.py:name` defaults to `get_assert`."""

    _root: Path = PrivateAttr()
    _job: tuple[str | bytes, Any] = PrivateAttr()
    _code: Code = PrivateAttr()

    @model_validator(mode="after")
    def _prepare(self, info: ValidationInfo) -> Self:
        scope = scope_of(info)
        self._root = scope.tree.root
        if not is_file(self.value):
            self._code = Code("python", inline=textwrap.dedent(self.value))
            self._job = _inline(self.value, scope.vars)
        elif parts := _FILE.fullmatch(self.value):
            path = scope.path(parts["path"])
            _require_valid(scope.tree.text(path), path)
            self._code = Code("python", path, digest=scope.tree.digest([path]))
            self._job = (f"{path}:{parts['name'] or 'get_assert'}", self._code.digest)
        else:
            raise InputError("a function's file is written file://check.py, or file://check.py:name.")
        return self

    @property
    def code(self) -> Sequence[Code]:
        return [self._code]

    async def evaluate(self, subject: Subject) -> Verdict:
        arguments = _packed(
            output_of(subject), context_of(subject, self.config), self.threshold, self.timeout
        )
        async with root_for(self._code, self._root, subject, self.workspace_at) as root:
            alone = root != self._root
            paths = [_moved(each, self._root, root) for each in sys.path] if alone else sys.path
            code = _packed(paths, *self._job)
            return Verdict(**await in_worker(_PYTHON, root, code, arguments, self.timeout, alone))


def _moved(path: str, old: Path, new: Path) -> str:
    return str(new / Path(path).relative_to(old)) if Path(path).is_relative_to(old) else path


def _packed(*values: Any) -> bytes:
    return base64.b64encode(pickle.dumps(values))


def _inline(text: str, variables: Mapping[str, Any]) -> tuple[bytes, dict[str, Any]]:
    """A variable enters as a value, bare or inside a string, and so can never become code."""
    values, source = [], ""
    for part in parse(text):
        if isinstance(part, Include):
            raise InputError("{{include:...}} works in facets only.")
        if isinstance(part, Variable):
            values.append(part.value(variables))
        source += part if isinstance(part, str) else f"_promptspec_slot_{len(values) - 1}_"
    names = {f"_promptspec_slot_{index}_": as_json(value) for index, value in enumerate(values)}
    return _compiled(source, tuple(map(as_text, values))), names


@functools.lru_cache(maxsize=1000)
def _compiled(source: str, texts: tuple[str, ...]) -> bytes:
    body = _parsed(textwrap.dedent(source).strip(), "the code").body
    if len(body) == 1 and isinstance(body[0], ast.Expr):
        body = [ast.Return(body[0].value)]
    module = ast.parse("def check(output, context): pass")
    module.body[0].body = body  # type: ignore[attr-defined]
    nodes = list(ast.walk(module))
    if not any(isinstance(node, ast.Return) for node in nodes):
        raise InputError("the code must be one expression, or return its verdict.")
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = _SLOT.sub(lambda slot: texts[int(slot[1])], node.value)
    try:
        return marshal.dumps(compile(ast.fix_missing_locations(module), "<assertion>", "exec"))
    except SyntaxError as error:
        raise InputError(f"the code is not valid Python: {error.msg}.") from None


@functools.lru_cache(maxsize=100)
def _require_valid(source: str, path: str) -> None:
    _parsed(source, path)


def _parsed(source: str, what: str) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{what} is not valid Python: {error}.".replace("<unknown>, ", "")) from None
