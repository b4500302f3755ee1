"""The base of every assertion type, and what a check is given to look at."""

import hashlib
import json
import posixpath
from abc import abstractmethod
from collections.abc import Awaitable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from pytest_promptspec.checks.scope import CheckScope, Statement
from pytest_promptspec.checks.verdict import Verdict
from pytest_promptspec.errors import Location, quoted
from pytest_promptspec.files.data import as_text
from pytest_promptspec.files.fields import Fields, Text
from pytest_promptspec.prompts.messages import spoken
from pytest_promptspec.prompts.prompt import Message
from pytest_promptspec.prompts.template import render
from pytest_promptspec.targets.calling.caller import Caller
from pytest_promptspec.targets.model import Model
from pytest_promptspec.targets.reply import Defect, Reply, Request


@dataclass(frozen=True, slots=True)
class Subject:
    """One sample of one case."""

    reply: Reply
    caller: Caller
    judge: Model
    conversation: Sequence[Message] = ()
    """What the user side said, without the prompt under test."""
    request: Request = field(default_factory=lambda: Request(()))
    """All that the target received, with the sample's number and the case's variables."""
    ideal: str | None = None

    @property
    def output(self) -> str:
        return self.reply.text

    @property
    def vars(self) -> Mapping[str, Any]:
        return self.request.vars

    @property
    def input(self) -> str:
        return spoken(self.conversation)


@dataclass(frozen=True, slots=True)
class SelfTest:
    """An output that a check must pass or must fail. It runs as a pytest item of its own."""

    name: str
    output: str
    must_pass: bool
    input: str | None = None


@dataclass(frozen=True, slots=True)
class Code:
    """Code of the project's that a check runs: a file, or text in the suite."""

    language: Literal["python", "javascript"]
    file: str | None = None
    """From the project's root."""
    inline: str = ""
    digest: str = ""
    """Of the file."""


def inside(path: str) -> str:
    normal = posixpath.normpath(path.replace("\\", "/"))
    if normal.startswith("/") or normal.split("/")[0] == "..":
        raise ValueError("must be a path inside the workspace, such as src/app.py.")
    return normal


def _with_variables(name: str, info: ValidationInfo) -> str:
    return render(name, info.context.vars) if isinstance(info.context, CheckScope) else name


def _turn(value: Any) -> Any:
    if value not in ("each", "last") and (type(value) is not int or value < 1):
        raise ValueError('must be "each", "last", or the number of a turn from 1.')
    return value


def _diff(value: Any) -> Any:
    spelled = {"yes": True, "no": False, "true": True, "false": False}.get(as_text(value).lower(), value)
    if spelled not in (True, False, "added", "removed"):
        raise ValueError('must be true, "added" or "removed".')
    return spelled


class Check(Fields):
    """One assertion of one case. Its fields are validated, with variables filled in, before any call."""

    names: ClassVar[tuple[str, ...]] = ()
    """The spellings of `type` that select a custom class."""
    judged: ClassVar[bool] = False
    """Whether it calls a model, and so runs after the rules."""
    needs: ClassVar[Literal["workspace", "tools"] | None] = None
    """What it looks at in place of the reply's text."""
    is_rule: ClassVar[bool] = False
    """Whether it runs none of the project's code and calls no model."""
    matches_words: ClassVar[bool] = False
    """Whether it looks for certain words, which `not-` then forbids."""
    reads_cost: ClassVar[bool] = False
    """Whether the model's price decides its verdict."""
    reads_ideal: ClassVar[bool] = False
    """Whether it compares the reply with the case's `ideal`, unless it is given something else."""
    reads_vars: ClassVar[tuple[str, ...]] = ()
    """The case's variables that it reads by itself, with no template."""

    type: str
    metric: Annotated[Text, AfterValidator(_with_variables)] | None = None
    file: Annotated[Statement, AfterValidator(inside)] | None = None
    diff: Annotated[bool | Literal["added", "removed"], BeforeValidator(_diff)] = False
    turn: Annotated[int | Literal["each", "last"], BeforeValidator(_turn)] | None = None

    @abstractmethod
    def evaluate(self, subject: Subject) -> Verdict | Awaitable[Verdict]:
        """The verdict without `not-`, which `signed` applies. Raises SampleError if there can be none."""

    def signed(self, verdict: Verdict, location: Location | None = None) -> Verdict:
        """What `evaluate` found, with `not-` applied, and this check's label, identity and metrics."""
        passed = verdict.conclusive and verdict.passed != self.negated
        metrics = (
            verdict.metrics
            if verdict.conclusive
            else {**dict.fromkeys(self.metrics, False), **verdict.metrics}
        )
        if self.metric:
            metrics = {**metrics, self.metric: passed}
        label, conclusive = self.label, verdict.conclusive
        return Verdict(
            passed, verdict.reason, verdict.score, metrics, label, location, self.identity, conclusive
        )

    @property
    def negated(self) -> bool:
        return self.type.startswith("not-")

    @property
    def name(self) -> str:
        """The type without `not-`."""
        return self.type.removeprefix("not-")

    @property
    def label(self) -> str:
        """A short name for people to read. Two checks may share one, so it is never a key."""
        value = getattr(self, "value", None)
        if value is None:
            return self.type
        shown = (
            quoted(value, 60) if isinstance(value, str) else as_text(self.model_dump(mode="json")["value"])
        )
        return f"{self.type} {shown if len(shown) < 70 else shown[:66] + '...'}"

    @cached_property
    def identity(self) -> str:
        """A digest of all in it that decides its verdict, the same in every run.

        It covers the text of each file and facet that it reads. The case adds its `ideal` and its judge.
        """
        spelled = _ENCODER.encode([self.definition(), self.code_digest()])
        return hashlib.blake2b(spelled.encode(), digest_size=8).hexdigest()

    def definition(self) -> dict[str, Any]:
        """The data behind `identity`. A metric only names a rate, and a new optional key changes nothing."""
        return self.model_dump(exclude={"metric"}, exclude_defaults=True, warnings=False)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Leaves out what was worked out from the old values, such as `identity`."""
        copy = super().model_copy(update=update, deep=deep)
        for name in copy.__dict__.keys() - type(self).model_fields.keys():
            del copy.__dict__[name]
        return copy

    @property
    def requirement(self) -> str:
        """All that it asks, in sentences, with nothing cut."""
        subject = (
            "The diff" if self.diff else f"The file {in_quotes(self.file)}" if self.file else "The reply"
        )
        must = "must not" if self.negated else "must"
        return f"{subject} {must} {self.demand or self._in_words()}."

    @property
    def demand(self) -> str | None:
        """What a reply should say, as the words that follow "must". None if it asks for no content."""
        return None

    def _in_words(self) -> str:
        keys = {key: value for key, value in self.definition().items() if key not in Check.model_fields}
        spelled = json.dumps(keys, default=_stable, ensure_ascii=False)
        return f"pass the check {self.name} {spelled}" if keys else f"pass the check {self.name}"

    @property
    def expected_texts(self) -> tuple[str, ...]:
        """The texts that a rule looks for."""
        value = None if self.negated or self.judged else getattr(self, "value", None)
        own = (each for each in (value if isinstance(value, tuple) else [value]) if isinstance(each, str))
        return (*own, *(text for each in self.required_parts() for text in each.expected_texts))

    @property
    def children(self) -> Sequence["Check"]:
        return ()

    def walk(self) -> Iterator["Check"]:
        """Itself and every check inside it, at any depth."""
        yield self
        for child in self.children:
            yield from child.walk()

    def required_parts(self) -> Sequence["Check"]:
        """The children that must each pass, on the same text, for it to pass."""
        return ()

    @property
    def reads_workspace(self) -> bool:
        return bool(self.file or self.diff or self.needs == "workspace")

    @property
    def reads_reply(self) -> bool:
        """Whether it looks at the reply's text or figures, and not at files or tool calls."""
        return not (self.file or self.diff or self.needs)

    @property
    def is_pure(self) -> bool:
        """Whether the reply alone decides it, with no code, model, file or tool call."""
        return self.is_rule and self.reads_reply

    @property
    def only_forbids(self) -> bool:
        """Whether it passes any reply that is beside the point. A pure rule does not say: try it."""
        return False

    def prohibitions(self) -> list["Check"]:
        """The rules in it that forbid words. They hold for all that a target says, between tool calls too."""
        if not self.reads_reply:
            return []
        if self.matches_words and self.negated:
            return [self]
        return [rule for each in self.required_parts() for rule in each.prohibitions()]

    @property
    def metrics(self) -> tuple[str, ...]:
        """Every metric that its verdicts count in."""
        return (self.metric,) if self.metric else ()

    def expects(self, defect: Defect) -> bool:
        """Whether this check asserts just that the reply has this defect."""
        return False

    def mistake(self, tools: Mapping[str, Any], files: Collection[str]) -> str | None:
        """A name in it that fits none of the case's tools (their schemas, by name) or workspace's files."""
        return None

    def models(self, judge: Model) -> Sequence[Model]:
        """The models that it calls, one entry for each call that a sample usually takes."""
        return (judge,) if self.judged else ()

    def standby_models(self, judge: Model) -> Sequence[Model]:
        """The models that it calls only on doubt or a split panel, one entry for each call at most."""
        return [model for each in self.children for model in each.standby_models(judge)]

    def self_tests(self) -> Sequence[SelfTest]:
        return ()

    @property
    def code(self) -> Sequence[Code]:
        """The project's code that it runs, its children's too."""
        return [code for each in self.children for code in each.code]

    def code_digest(self) -> str | None:
        """Of the files among its `code`, if any."""
        return "".join(each.digest for each in self.code) or None


def in_quotes(*texts: str) -> str:
    """Each text whole, on one line."""
    return ", ".join(quoted(text, len(text) + 7) for text in texts)


def _stable(value: Any) -> Any:
    """The order of a set changes from run to run."""
    return sorted(map(repr, value)) if isinstance(value, set | frozenset) else repr(value)


_ENCODER = json.JSONEncoder(default=_stable, check_circular=False)


@dataclass(frozen=True, slots=True)
class Assertion:
    """A check where a suite wrote it."""

    check: Check
    location: Location
