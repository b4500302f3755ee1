"""A Python function as the target: function(messages, vars) or function(text) -> text, a Reply or a model."""

import asyncio
import contextlib
import functools
import inspect
import pickle
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from pytest_promptspec.errors import InputError, SampleError, SetupError
from pytest_promptspec.runtime import user_code
from pytest_promptspec.targets.model import FunctionSettings
from pytest_promptspec.targets.placeholders import as_one_text
from pytest_promptspec.targets.programs.program import ProgramTarget, checked_reply
from pytest_promptspec.targets.recorder.diverting import diverted
from pytest_promptspec.targets.reply import Reply, Request

if TYPE_CHECKING:
    from pytest_promptspec.targets.programs.worker import FunctionJob, Worker

_OFFERED = ("library", "workspace", "tools")
_NAMES_FOR_TEXT = ("question", "query", "input", "user_input", "text", "message", "user_message")


class FunctionTarget(ProgramTarget):
    """On the working tree it is called in this process, and in a checkout by that checkout's worker."""

    settings: FunctionSettings

    @functools.cached_property
    def _function(self) -> Callable[..., Any]:
        try:
            return self.model.function or user_code.load_function(self.context.root, self.settings.python)
        except InputError as error:
            raise SetupError(f'the model "{self.model.alias}": {error}') from None

    @contextlib.asynccontextmanager
    async def placed(self, request: Request) -> AsyncIterator[Request]:
        """The import takes place here, outside the timeout."""
        async with super().placed(request) as placed:
            if placed.checkout:
                job = self._job(placed)
                await self._worker(placed).prepare(replace(job, request=None))
            else:
                _ = self._function
            yield placed

    async def answer(self, request: Request) -> Reply:
        if not request.checkout:
            folder = request.workspace.path if request.workspace else None
            return await call_function(self.settings.python, self._function, request, folder)
        try:
            reply: Reply = await self._worker(request).ask(self._job(request))
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise SampleError(f"its variables cannot be sent to a checkout: {error}") from None
        return reply

    def _worker(self, request: Request) -> "Worker":
        from pytest_promptspec.targets.programs.worker import Worker

        assert request.checkout
        return Worker.of(request.checkout, self.context.checkouts)

    def _job(self, request: Request) -> "FunctionJob":
        from pytest_promptspec.targets.programs.worker import FunctionJob

        library, checkout = request.library, request.checkout
        assert checkout
        assert library is not None
        facets = checkout.path((library.tree.root if library.tree else self.context.root) / library.folder)
        bare = replace(request, library=None, workspace=None, checkout=None)
        folder = request.workspace.path if request.workspace else None
        return FunctionJob(self.settings.python, bare, request.case, facets, folder)


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


async def call_function(
    name: str, function: Callable[..., Any], request: Request, workspace: Path | None
) -> Reply:
    parameters = parameters_of(function)
    if workspace and not request.tools and "workspace" not in parameters:
        raise SampleError(f'the case has a workspace, so {name} needs a parameter "workspace".')
    arguments, keywords = _arguments(parameters, request)
    offered = {"library": request.library, "workspace": workspace, "tools": user_code.copied(request.tools)}
    keywords |= {key: value for key, value in offered.items() if key in parameters}
    async with diverted(request.recorder):
        call = user_code.call(name, function, *arguments, **keywords)
        if request.recorder:
            # An async function may block, and the engine's loop must stay free to answer its calls.
            result = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, _apps_loop()))
        else:
            result = await call
    if isinstance(result, BaseModel):
        result = result.model_dump_json()
    if not isinstance(result, str):
        return checked_reply(result, name)
    # A function that is handed the tools hands its calls back.
    return replace(checked_reply(Reply(result), name), tool_calls_unknown="tools" not in parameters)


def _arguments(
    parameters: Mapping[str, inspect.Parameter], request: Request
) -> tuple[list[Any], dict[str, Any]]:
    """An app's own function takes one argument, and any further ones from the case's variables by name."""
    messages, variables = user_code.copied([list(request.messages), dict(request.vars)])
    own = [each for each in parameters.values() if each.name not in _OFFERED]
    positional = [each for each in own if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)]
    if not positional or any(each.kind == each.VAR_POSITIONAL for each in positional):
        return [messages, variables], {}
    first, *rest = positional
    is_text = first.annotation in (str, "str")
    if rest and (rest[0].name in ("vars", "variables") or not (is_text or first.name in _NAMES_FOR_TEXT)):
        return [messages, variables], {}
    is_list = first.name in ("messages", "history") or "list" in str(first.annotation).lower()
    named = {each.name: variables[each.name] for each in own[1:] if each.name in variables}
    return [messages if is_list and not is_text else as_one_text(messages)], named


@functools.cache
def _apps_loop() -> asyncio.AbstractEventLoop:
    """One for all samples, since a client that is built at import belongs to the first loop that uses it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="promptspec-app", daemon=True).start()
    return loop
