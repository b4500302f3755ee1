"""Finds the class for an assertion's `type`, and validates the assertion with it."""

import functools
import pkgutil
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_promptspec.checks.check import Assertion, Check
from pytest_promptspec.checks.scope import CheckScope
from pytest_promptspec.errors import InputError, Location, located, unknown
from pytest_promptspec.files.data import as_text, line_of
from pytest_promptspec.files.fields import listed, validated

# A class is imported when a suite first uses its type.
BUILT_IN = {
    "equals": "rules.text:Equals",
    "answer-is": "rules.expected:Expected",
    "contains": "rules.text:Contains",
    "icontains": "rules.text:Contains",
    "contains-any": "rules.text:ContainsSeveral",
    "contains-all": "rules.text:ContainsSeveral",
    "icontains-any": "rules.text:ContainsSeveral",
    "icontains-all": "rules.text:ContainsSeveral",
    "starts-with": "rules.text:StartsWith",
    "ends-with": "rules.text:EndsWith",
    "regex": "rules.patterns:Regex",
    "is-json": "rules.json:IsJson",
    "contains-json": "rules.json:ContainsJson",
    "json-path": "rules.json_path:JsonPath",
    "word-count": "rules.text:WordCount",
    "levenshtein": "rules.text:Levenshtein",
    "is-refusal": "rules.reply:IsRefusal",
    "finish-reason": "rules.reply:FinishReason",
    "latency": "rules.reply:Latency",
    "cost": "rules.reply:Cost",
    "python": "code.python:Python",
    "javascript": "code.javascript:JavaScript",
    "assert-set": "assert_set:AssertSet",
    "todo": "rules.todo:Todo",
    "tool-called": "rules.tools:ToolCalled",
    "tool-order": "rules.tools:ToolOrder",
    "tool-calls-valid": "rules.tools:ToolCallsValid",
    "file-changed": "rules.workspace:FileChanged",
    "only-changed": "rules.workspace:OnlyChanged",
    "command-succeeds": "rules.workspace:CommandSucceeds",
    "similar": "judge.similar:Similar",
    "llm-rubric": "judge.rubric:Rubric",
    "g-eval": "judge.rubric:GEval",
    "compare": "judge.comparison:Comparison",
    "context-faithfulness": "judge.retrieval:ContextFaithfulness",
    "context-recall": "judge.retrieval:ContextRecall",
    "answer-relevance": "judge.retrieval:AnswerRelevance",
    "factuality": "judge.retrieval:Factuality",
}


@functools.cache
def _built_in(name: str) -> Any:
    return pkgutil.resolve_name(f"{__package__}.{BUILT_IN[name]}")


class Registry(Mapping[str, type[Check]]):
    """The built-in assertion types and a project's own."""

    def __init__(self, custom: Mapping[str, type[Check]] | None = None) -> None:
        self.custom = custom or {}

    def __getitem__(self, name: str) -> type[Check]:
        return self.custom.get(name) or _built_in(name)

    def __contains__(self, name: object) -> bool:
        return name in BUILT_IN or name in self.custom

    def __iter__(self) -> Iterator[str]:
        return iter([*BUILT_IN, *self.custom])

    def __len__(self) -> int:
        return len(BUILT_IN) + len(self.custom)

    def types_in(self, data: Any) -> Iterator[type[Check]]:
        """Those that `data` names, if it is an assertion or a list of them, and those inside its sets."""
        for each in listed(data):
            if isinstance(each, dict) and (name := as_text(each.get("type")).removeprefix("not-")) in self:
                yield self[name]
                yield from self.types_in(each.get("assert"))

    def assertion(self, data: Any, scope: CheckScope, location: Location) -> Assertion:
        """`location` serves where `data` knows no line of its own."""
        location = Location(location.file, line_of(data) or location.line)
        if not isinstance(data, dict) or data.get("type") is None:
            raise InputError('an assertion needs a "type", as in {type: contains, value: hello}.', location)
        spelled = as_text(data["type"])
        if spelled.removeprefix("not-") not in self:
            valid = (f"not-{name}" if spelled.lower().startswith("not") else name for name in self)
            place = Location(location.file, line_of(data, "type") or location.line)
            raise InputError(unknown("assertion type", spelled, valid), place)
        with located(location):
            return Assertion(validated(self[spelled.removeprefix("not-")], data, location, scope), location)
