"""The `javascript` assertion, on the user's own Node."""

import dataclasses
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, PrivateAttr, ValidationInfo, model_validator

from pytest_promptspec.checks.check import Code, Subject
from pytest_promptspec.checks.code.base import CodeCheck
from pytest_promptspec.checks.code.results import (
    context_of,
    in_worker,
    output_of,
    verdict_of,
)
from pytest_promptspec.checks.code.staged import root_for
from pytest_promptspec.checks.rules.javascript_patterns import code_units
from pytest_promptspec.checks.scope import CheckScope, is_file, scope_of
from pytest_promptspec.checks.verdict import Verdict
from pytest_promptspec.errors import InputError
from pytest_promptspec.files.data import as_json
from pytest_promptspec.files.fields import Text
from pytest_promptspec.prompts.template import render

SCRIPT_FILE = re.compile(r"(?P<path>.+\.[cm]?[jt]s)(?::(?P<name>[\w$]+))?")
_NODE = ("node", "--no-warnings", str(Path(__file__).with_name("javascript_worker.cjs")))
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


@dataclasses.dataclass(frozen=True)
class Script:
    """Inline code, or a function in a file."""

    root: Path
    job: bytes
    code: Code

    @classmethod
    def of(cls, value: str, scope: CheckScope) -> "Script":
        if not is_file(value):
            return cls(
                scope.tree.root, json.dumps({"source": value}).encode(), Code("javascript", inline=value)
            )
        if not (parts := SCRIPT_FILE.fullmatch(value)):
            raise InputError("a script's file is written file://check.js, or file://check.js:name.")
        path = scope.path(parts["path"])
        scope.tree.read(path)
        digest = scope.tree.digest([path])
        job = {"file": str((scope.tree.root / path).resolve()), "name": parts["name"], "digest": digest}
        return cls(scope.tree.root, json.dumps(job).encode(), Code("javascript", path, digest=digest))

    async def run(
        self, subject: Subject, seconds: float, config: Any = None, workspace_at: str | None = None
    ) -> Any:
        context = context_of(subject, config) | {"vars": as_json(dict(subject.vars))}
        arguments = json.dumps({"output": output_of(subject), "context": context}, default=_plain)
        async with root_for(self.code, self.root, subject, workspace_at) as root:
            job, alone = self.job, root != self.root
            if alone and self.code.file:
                job = json.dumps(json.loads(job) | {"file": str(root / self.code.file)}).encode()
            return await in_worker(_NODE, root, job, arguments.encode(), seconds, alone)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    return str(value)


def _inert(text: str) -> str:
    """Escapes that mean `text` in any string or regex literal, and are no code outside one."""
    if _NUMBER.fullmatch(text):
        return text
    return re.sub(r"[^A-Za-z0-9]", lambda found: f"\\u{ord(found[0]):04x}", code_units(text))


def _source(text: str, info: ValidationInfo) -> str:
    if not text.strip():
        raise ValueError("is empty. Write an expression, such as output.length < 200.")
    return text if is_file(text) else render(text, scope_of(info).vars, _inert)


Source = Annotated[Text, AfterValidator(_source)]


class JavaScript(CodeCheck):
    """JavaScript decides, from `output` and `context`. A file is `file://check.js` or `file://check.js:name`."""

    value: Source
    _script: Script = PrivateAttr()

    @model_validator(mode="after")
    def _prepare(self, info: ValidationInfo) -> Self:
        self._script = Script.of(self.value, scope_of(info))
        return self

    @property
    def code(self) -> Sequence[Code]:
        return [self._script.code]

    async def evaluate(self, subject: Subject) -> Verdict:
        result = await self._script.run(subject, self.timeout, self.config, self.workspace_at)
        # A mapping that says it passed has not failed, whatever its score.
        return verdict_of(result, None if self.negated and isinstance(result, dict) else self.threshold)
