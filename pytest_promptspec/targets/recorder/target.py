"""A program with `record = true`. It always runs, and its reply is made whole from the calls that it made."""

import asyncio
import os
import time
from collections.abc import Hashable
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from pathlib import Path

from pytest_promptspec.errors import SampleError, quoted
from pytest_promptspec.targets.calling.caller import Caller
from pytest_promptspec.targets.calling.limiter import Limiter
from pytest_promptspec.targets.model import CommandSettings
from pytest_promptspec.targets.placeholders import Values, placeholders_in, read_variables
from pytest_promptspec.targets.recorder.callers import ONE_AT_A_TIME
from pytest_promptspec.targets.recorder.destinations import Destinations
from pytest_promptspec.targets.recorder.diverting import variables
from pytest_promptspec.targets.recorder.recording import App, Recording
from pytest_promptspec.targets.recorder.server import Server
from pytest_promptspec.targets.reply import Reply, Request, total_of
from pytest_promptspec.targets.target import Target

_LONGEST_LABEL_TOKENS = 16  # An app that wants only a label cuts the reply off on purpose.


class RecordedTarget(Target):
    default_timeout = None  # The queue's clock would run on while the app's calls wait for their turn.

    def __init__(self, program: Target, caller: Caller) -> None:
        super().__init__(program.model, program.context)
        # Its `price` is that of the model inside it.
        self.settings = program.settings.model_copy(update={"timeout": None, "price": None})
        self._program, self._caller = program, caller
        self._server: Server | None = None
        self._running: set[asyncio.Task[Reply]] = set()
        self._placeholder_keys: dict[str, str] = {}

    def identity(self, request: Request) -> None:
        return None

    @property
    def queue_key(self) -> Hashable:
        return RecordedTarget, self._program.queue_key

    def limiter(self, fixed: int | None) -> Limiter:
        return self._program.limiter(fixed)

    def placed(self, request: Request) -> AbstractAsyncContextManager[Request]:
        return self._program.placed(request)

    async def prepare(self) -> None:
        self._app = App(self.model, self._caller, self._destinations())
        if self.model.inner:  # A client refuses to be built without a key, though none will be used.
            self._placeholder_keys = dict.fromkeys(self._app.destinations.missing_keys(), "unused")
        if self.settings.module:
            os.environ.update(self._placeholder_keys)
        self._server = Server()
        await self._server.start()
        await self._program.prepare()

    def _destinations(self) -> Destinations:
        settings, root, alias = self.settings, self.context.root, self.model.alias
        if not isinstance(settings, CommandSettings):
            return Destinations(alias, {}, [root])
        values = Values(Request(()), root, read_variables(settings.templates, alias))
        own = {
            name: values.text(value)
            for name, value in settings.env.items()
            if all(each.startswith("env.") for each in placeholders_in(value))
        }
        base = root / os.path.expanduser(settings.cwd or ".")
        scripts = [Path(os.path.normpath(base / each)) for each in settings.command[:2]]
        folders = [each for script in filter(os.path.isfile, scripts) for each in script.parents]
        return Destinations(
            alias, own, [*(each for each in folders if each.is_relative_to(root)), base, root]
        )

    async def send(self, request: Request) -> Reply:
        assert self._server
        app, checkout = self._app, request.checkout
        folders = (checkout.root, checkout.top) if checkout else (self.context.root, app.top)
        recording, started = Recording(app, request, *folders), time.monotonic()
        strays = self._server.strays
        try:
            with self._server.serving(recording.answer) as address:
                env = variables(address, app.destinations.environment) | self._placeholder_keys
                reply = await self._run(replace(request, recorder=address, env=env), recording, started)
            own_seconds = time.monotonic() - started - recording.waited
            await asyncio.gather(*recording.tasks)
        except SampleError as error:
            raise recording.error or self._stray_error(recording, strays) or error from None
        finally:
            for task in recording.tasks:
                task.cancel()
        if swallowed := recording.error or self._stray_error(recording, strays):
            raise swallowed
        if not recording.calls:
            await self._name_bypass()
            return replace(reply, tool_calls_unknown=True, went_unrecorded=True)
        return _with_calls(reply, recording, own_seconds, bool(request.workspace))

    def _stray_error(self, recording: Recording, strays_before: int) -> SampleError | None:
        assert self._server
        if recording.calls or self._server.strays == strays_before:
            return None
        return SampleError(
            f"the app called in the name of a sample that had ended. {ONE_AT_A_TIME}"
            " A command's processes must end with its sample."
        )

    async def _run(self, request: Request, recording: Recording, started: float) -> Reply:
        """The timeout is on the program's own time. Each of its calls has one too."""
        seconds = self._program.settings.timeout or self._program.default_timeout or 600
        self._running.add(task := asyncio.create_task(self._program.send(request)))
        try:
            while not task.done():
                if (left := started + recording.waited + seconds - time.monotonic()) <= 0:
                    advice = f'If it needs longer, raise timeout for the model "{self.model.alias}".'
                    raise SampleError(
                        f"timed out: no whole reply in {seconds:g} s, its calls aside. {advice}"
                    )
                await asyncio.wait([task], timeout=max(left, 0.05))
            return task.result()
        finally:
            self._running.remove(task)
            if task.cancel():
                await asyncio.wait([task])  # A command ends its processes.

    async def _name_bypass(self) -> None:
        """An app may answer some inputs with no model. One that never calls through us has gone around us."""
        app = self._app
        said = f'the app "{self.model.alias}" answered with no call through the recorder'
        advice = (
            "A command must take its address from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or {{recorder}}, and a"
            " function must call with httpx or requests, as the providers' packages do."
        )
        if self.model.inner or self._caller.budget:
            while self._running and not app.has_called:
                await asyncio.wait(self._running, timeout=0.1, return_when=asyncio.FIRST_COMPLETED)
            if not app.has_called:
                unkept = "its model was not swapped" if self.model.inner else "the budget does not hold it"
                raise SampleError(f"{said}, so {unkept}. {advice}")
        app.warn(f"{said}. If it called a model, that was not replayed, counted or traced. {advice}")

    async def close(self) -> None:
        await self._program.close()
        if self._server:
            await self._server.close()
        for name in self._placeholder_keys if self.settings.module else ():
            os.environ.pop(name, None)


def _with_calls(reply: Reply, recording: Recording, own_seconds: float, has_workspace: bool) -> Reply:
    """What the program says of its own tool calls stands. Its figures are replaced by the true ones."""
    replies = [each.reply for each in recording.calls]
    paid, last = [*replies, *recording.embeddings], replies[-1]
    # The app has handed on what was cut off or filtered, and that would pass every `not-` check.
    is_handed_on = bool({"cut off", "filtered"} & {*last.defects}) and last.text.strip() in reply.text
    # So would the apology that it gives in place of an answer that never came, or came in part.
    is_answered = any(each.text.strip() and each.text.strip() in reply.text for each in replies[:-1])
    if reply.text.strip() and not (is_handed_on or is_answered or has_workspace):
        if last.looks_like_an_outage:
            raise SampleError(f"the app's last call got an empty reply, and it said {quoted(reply.text)}")
        is_handed_on = last.defects == ["cut off"] and (last.output_tokens or 0) > _LONGEST_LABEL_TOKENS
    return replace(
        reply,
        inner_calls=tuple(recording.calls),
        tool_calls=reply.tool_calls or tuple(call for each in replies for call in each.tool_calls),
        tool_calls_unknown=False,
        finish_reason=last.finish_reason if is_handed_on else reply.finish_reason,
        refusal=reply.refusal or last.refusal,
        input_tokens=total_of(paid, "input_tokens"),
        output_tokens=total_of(paid, "output_tokens"),
        cached_tokens=total_of(paid, "cached_tokens"),
        cost=total_of(paid, "cost"),
        latency_ms=round(1000 * own_seconds + sum(each.latency_ms or 0 for each in paid), 1),
        replayed=all(each.replayed for each in paid),
    )
