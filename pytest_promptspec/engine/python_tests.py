"""What a Python test is given: it composes a prompt and draws samples, which count as one case."""

import asyncio
import functools
import inspect
import os
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pytest_promptspec.checks.check import Assertion
from pytest_promptspec.checks.code.custom import Predicate
from pytest_promptspec.checks.scope import CheckScope
from pytest_promptspec.checks.verdict import Verdict
from pytest_promptspec.engine.engine import Engine
from pytest_promptspec.engine.results import CaseResult, Sample, metrics_of
from pytest_promptspec.engine.sample.conversation import Conversation
from pytest_promptspec.engine.sample.run import SampleRun
from pytest_promptspec.errors import InputError, Location, PromptspecError, SetupError, unknown
from pytest_promptspec.files.fields import Fields, Text, validated
from pytest_promptspec.prompts.library import KINDS, Library
from pytest_promptspec.prompts.prompt import Prompt
from pytest_promptspec.suites.case import Case, require_assertion_fits, require_checkable
from pytest_promptspec.suites.loading import SuiteReader
from pytest_promptspec.suites.pass_rate import PassRate
from pytest_promptspec.suites.schema import Rate, Repeat
from pytest_promptspec.targets.model import FunctionSettings, Model
from pytest_promptspec.targets.reply import Reply
from pytest_promptspec.targets.series import ORDINARY

T = TypeVar("T")
_UNSET: Any = object()
_OWN = "the test's own code"
_CASE_KEYS = (
    "vars",
    "messages",
    "attachments",
    "turns",
    "user",
    "tools",
    "max_steps",
    "workspace",
    "context",
    "ideal",
)


class Marked(Fields):
    """The marker's arguments."""

    repeat: Repeat = None
    pass_rate: Rate | None = None
    model: Text | None = None


class Sampler:
    def __init__(
        self, engine: Engine, place: Location, name: str, marked: Any, refuse: Callable[[CaseResult], None]
    ) -> None:
        """`refuse` raises for a result that can no longer be green."""
        self.engine = engine
        self.series = ORDINARY
        self.drawn: list[Samples] = []
        self._place, self._name, self._refuse = place, name, refuse
        self._marked = validated(Marked, marked, place)
        self._unawaited: set[Coroutine[Any, Any, Any]] = set()

    @property
    def library(self) -> Library:
        return self.engine.project.library

    def compose(self, **facets: Any) -> Prompt:
        """Takes the keys of a suite's `prompt`."""
        return self.library.compose(**facets)

    def sample(self, prompt: Prompt | None = None, input: str | None = None, **keys: Any) -> "Samples":
        """Draws every repeat at once. Takes the keys of a case, and `model`: a name or a function."""
        __tracebackhide__ = True
        samples = self._prepared(prompt, input, keys)
        self.engine.wait(self._play(samples))
        self.require_green()
        return samples

    def asample(
        self, prompt: Prompt | None = None, input: str | None = None, **keys: Any
    ) -> Awaitable["Samples"]:
        """`sample` for an async test."""
        return self.awaited(self._asample(prompt, input, keys))

    async def _asample(self, prompt: Prompt | None, input: str | None, keys: dict[str, Any]) -> "Samples":
        __tracebackhide__ = True
        if callable(keys.get("model")):
            keys["model"] = _on_this_loop(keys["model"])
        samples = self._prepared(prompt, input, keys)
        await asyncio.wrap_future(self.engine.submit(self._play(samples)))
        self.require_green()
        return samples

    def awaited(self, coroutine: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        """Remembers it, since a check that is never awaited would pass."""
        self._unawaited.add(coroutine)
        return coroutine

    def _prepared(self, prompt: Prompt | None, input: str | None, keys: dict[str, Any]) -> "Samples":
        project, model = self.engine.project, self._model(keys.pop("model", None))
        if strange := keys.keys() - _CASE_KEYS:
            raise InputError(unknown("argument", min(strange), (*_CASE_KEYS, "model")), self._place)
        given = {"input": input, "repeat": self._marked.repeat, **keys}
        data = {key: _plain(value) for key, value in given.items() if value is not None} | {"id": "python"}
        reader = SuiteReader(self._place.file, project.surroundings, {"prompt": self._facets_of(prompt)})
        # It names the kept workspaces.
        name = f"{self._name}-{len(self.drawn) + 1}" if self.drawn else self._name
        case = replace(reader.case(data, self._place, model), id=name, name=name)
        require_checkable(case)
        project.require_set_aside(case)
        runs = [
            SampleRun(Conversation(case, self.library, number + 1, self.engine.caller, self.series))
            for number in range(case.repeat)
        ]
        self.drawn.append(Samples(self, case, reader.scope_with(case.vars, case.ideal), runs))
        return self.drawn[-1]

    def _facets_of(self, prompt: Prompt | None) -> dict[str, Any]:
        prompt = self.compose() if prompt is None else prompt
        facets: dict[str, Any] = {"layout": getattr(prompt, "layout", "system")}
        for kind, folder in KINDS.items():
            named = (each.partition("/") for each in getattr(prompt, "facets", ()))
            facets[kind] = [name for top, _, name in named if top == folder]
        if self.compose(**facets) != prompt:
            raise InputError(
                "the first argument must come from promptspec.compose(...), or be None.", self._place
            )
        return facets

    def _model(self, given: Any) -> Model:
        models = self.engine.project.models
        if callable(given):
            name = getattr(given, "__name__", "function")
            return Model(name, FunctionSettings(python=name), function=given)
        name = given or self._marked.model
        return (models.in_place_of([name]) or models.named(name)) if name else models.default

    async def _play(self, samples: "Samples") -> None:
        if todo := samples.case.model.settings.todo:
            raise SetupError(todo)
        await self.engine.gather(each.play() for each in samples.runs)

    def require_green(self) -> None:
        __tracebackhide__ = True
        unfailed = Verdict(True)
        result = self._result([[each.sample_so_far(unfailed) for each in drawn.runs] for drawn in self.drawn])
        if result.status != "green":
            self._refuse(result)

    def finish(self, error: BaseException | None, refused: bool) -> CaseResult | None:
        """None if it drew no sample. `error` ended the test; `refused` says that `refuse` raised it."""
        forgotten = [
            each for each in self._unawaited if inspect.getcoroutinestate(each) == inspect.CORO_CREATED
        ]
        for each in forgotten:
            each.close()
        if forgotten and not error:
            raise InputError("asample or acheck was called without await.", self._place)
        for drawn in self.drawn:
            for run in drawn.runs:
                run.fail_if_defective()
                if isinstance(error, PromptspecError) and not refused:
                    run.errors.append(str(error))
                elif error and not refused:
                    run.verdicts.append(Verdict(False, str(error).partition("\n")[0][:300], check=_OWN))
                elif drawn.were_read:
                    run.verdicts.append(Verdict(True, check=_OWN))
                elif not (run.verdicts or run.errors or error):
                    run.errors.append("nothing looked at these samples, so the test could never fail.")
        return self.engine.wait(self._final_result()) if self.drawn else None

    async def _final_result(self) -> CaseResult:
        groups = [[await each.sample() for each in drawn.runs] for drawn in self.drawn]
        for drawn, group in zip(self.drawn, groups, strict=True):
            drawn.graded = tuple(group)
        if len(groups) > 1:  # A merged sample shows one call's reply, so it says which input was its own.
            groups = [
                [
                    replace(sample, transcript=each.conversation.transcript)
                    for sample, each in zip(group, drawn.runs, strict=True)
                ]
                for group, drawn in zip(groups, self.drawn, strict=True)
            ]
        return self._result(groups)

    def close(self) -> None:
        for each in (run for drawn in self.drawn for run in drawn.runs):
            self.engine.wait(each.conversation.close())

    def _result(self, groups: Sequence[Sequence[Sample]]) -> CaseResult:
        samples = tuple(_merged(each) for each in zip(*groups, strict=True))
        needed = (self._marked.pass_rate or PassRate()).needed(len(samples))
        return CaseResult(f"{self._place.file}::{self._name}", samples, needed)


class Samples:
    """One reply for each repeat. It has no `text` of its own, so that no assert can look at only one."""

    def __init__(self, sampler: Sampler, case: Case, scope: CheckScope, runs: Sequence[SampleRun]) -> None:
        self.case = case
        self.runs = runs
        self.were_read = False
        self.graded: tuple[Sample, ...] = ()
        """Set when the test has ended."""
        self._sampler, self._scope = sampler, scope

    def __iter__(self) -> Iterator[Reply]:
        return iter(self.replies)

    def __len__(self) -> int:
        return len(self.runs)

    def __contains__(self, anything: object) -> bool:
        raise TypeError('there are several replies. Write samples.check("contains", ...), or loop over them.')

    @property
    def replies(self) -> list[Reply]:
        self.were_read = True
        return [each.conversation.whole.reply for each in self.runs]

    @property
    def workspaces(self) -> list[Path]:
        """Each sample's folder, which is there until the test ends."""
        if not self.case.workspace:  # A loop over none would pass.
            raise InputError("these samples have no workspace. Pass one to sample.", self.case.location)
        self.were_read = True
        return [each.conversation.workspace.path for each in self.runs if each.conversation.workspace]

    def check(self, type: str | Callable[[Reply], Any], value: Any = _UNSET, **keys: Any) -> None:
        """Puts an assertion, or a function of the reply, to each sample. Raises once too few can pass."""
        __tracebackhide__ = True
        self._sampler.engine.wait(self._grade(self._assertion(type, value, keys)))
        self._sampler.require_green()

    def acheck(self, type: str | Callable[[Reply], Any], value: Any = _UNSET, **keys: Any) -> Awaitable[None]:
        """`check` for an async test."""
        assertion = self._assertion(_on_this_loop(type), value, keys)
        return self._sampler.awaited(self._acheck(assertion))

    async def _acheck(self, assertion: Assertion) -> None:
        __tracebackhide__ = True
        await asyncio.wrap_future(self._sampler.engine.submit(self._grade(assertion)))
        self._sampler.require_green()

    async def _grade(self, assertion: Assertion) -> None:
        await asyncio.gather(*(each.add(assertion) for each in self.runs))

    def _assertion(self, type: Any, value: Any, keys: dict[str, Any]) -> Assertion:
        caller = inspect.currentframe().f_back.f_back  # type: ignore[union-attr]
        assert caller
        file = self._sampler.engine.project.path_of(caller.f_code.co_filename)
        place = Location(file, caller.f_lineno)
        data = keys | (
            {} if value is _UNSET else {"value": list(value) if isinstance(value, tuple) else value}
        )
        if callable(type):
            data |= {"type": "python", "function": type}
            assertion = Assertion(validated(Predicate, data, place, self._scope), place)
        else:
            assertion = self._sampler.engine.project.registry.assertion(
                data | {"type": type}, self._scope, place
            )
        require_assertion_fits(assertion, self.case)
        if assertion.check.self_tests():
            raise InputError("must_pass and must_fail run in suites only.", place)
        if assertion.check.reads_workspace and assertion.check.turn not in (None, "last"):
            raise InputError(
                "the workspace is as the last turn left it. Check earlier turns in a suite.", place
            )
        return assertion


def _on_this_loop(function: Any) -> Any:
    """An async function, made to run on the test's own loop, where its clients were made."""
    if not inspect.iscoroutinefunction(function):
        return function
    loop = asyncio.get_running_loop()

    @functools.wraps(function)
    async def run(*arguments: Any, **keywords: Any) -> Any:
        return await asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(function(*arguments, **keywords), loop)
        )

    return run


def _merged(parts: Sequence[Sample]) -> Sample:
    """A repeat passes if it does in every call of `sample`. It shows the first reply that did not."""
    shown = next(
        (each for each in parts if each.errors or not all(v.passed for v in each.verdicts)), parts[0]
    )
    verdicts = [each for part in parts for each in part.verdicts]
    errors = [each for part in parts for each in part.errors]
    metrics = metrics_of(verdicts)
    missed = {name: False for part in parts for name, passed in part.metrics.items() if passed is False}
    return replace(
        shown, verdicts=tuple(verdicts), errors=tuple(dict.fromkeys(errors)), metrics={**metrics, **missed}
    )


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
