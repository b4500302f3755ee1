"""The calls of one run of a program: each is replayed, passed on to its provider, or put to another model."""

import asyncio
import json
import os
import re
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pytest_promptspec.errors import InputError, PromptspecError, SampleError, SetupError
from pytest_promptspec.files.json import json_or_none
from pytest_promptspec.runtime.user_code import described
from pytest_promptspec.secrets import environment_secrets, redacted
from pytest_promptspec.targets import wire
from pytest_promptspec.targets.calling.budget import CAP_NAMES
from pytest_promptspec.targets.calling.caller import Caller
from pytest_promptspec.targets.endpoints.target import connection_class
from pytest_promptspec.targets.model import Model
from pytest_promptspec.targets.notices import refuse_notice
from pytest_promptspec.targets.recorder import answers, identity, swapping
from pytest_promptspec.targets.recorder.destinations import Destinations
from pytest_promptspec.targets.recorder.diverting import DESTINATION, FORMAT_AT, MODEL_PATH
from pytest_promptspec.targets.recorder.forwarding import (
    ADVICE,
    EMBEDDINGS,
    Forwarded,
    ForwardSettings,
    credentials_in,
    is_stream,
    whole_body,
)
from pytest_promptspec.targets.recorder.server import Answer, Received
from pytest_promptspec.targets.recorder.volatile import Masks, can_be_renamed, renamed
from pytest_promptspec.targets.reply import InnerCall, Reply, Request
from pytest_promptspec.targets.series import Series
from pytest_promptspec.targets.target import Rejected
from pytest_promptspec.targets.wire.turns import Asked

_MOST_CALLS = 500
_MOST_TEXTS = 2000
_NOT_PASSED_BACK = {"connection", "keep-alive", "content-length", "transfer-encoding", "location"}


class App:
    """What all runs of one program share."""

    def __init__(self, model: Model, caller: Caller, destinations: Destinations) -> None:
        self.model, self.caller, self.destinations = model, caller, destinations
        self.earlier_turns = identity.EarlierTurns()
        self.has_called = False
        root = caller.context.root
        self.top = next((each for each in (root, *root.parents) if os.path.exists(each / ".git")), root)
        self._providers: dict[tuple[str, str], Model] = {}
        self._texts: dict[str, str] = {}

    def provider(self, base_url: str, name: str, is_embedder: bool) -> Model:
        if (base_url, name) not in self._providers:
            own = self.model.settings
            price = None if is_embedder else own.price
            settings = ForwardSettings(
                name=name, base_url=base_url, price=price, retries=own.retries, prefix_cache=False
            )
            self._providers[base_url, name] = Model(self.model.alias, settings)
        return self._providers[base_url, name]

    def shared(self, data: Any) -> Any:
        """Each call repeats the prompt and the turns before it. Equal texts become one object."""
        if len(self._texts) > _MOST_TEXTS:
            self._texts.clear()
        if isinstance(data, str):
            return self._texts.setdefault(data, data) if len(data) > 200 else data
        if isinstance(data, dict):
            return {key: self.shared(each) for key, each in data.items()}
        return [self.shared(each) for each in data] if isinstance(data, list) else data

    def warn(self, warning: str) -> None:
        if warning not in self.caller.warnings:
            self.caller.warnings.append(warning)


class Recording:
    def __init__(self, app: App, request: Request, root: Path, top: Path) -> None:
        """`root` and `top` are the folders of the project and the repository that the program runs in."""
        self._app, self._request = app, request
        self._folders = str(root), str(top)
        self._started = datetime.now(UTC)
        self._session = request.session or str(id(self))
        self._asked = Counter[str]()
        self._written: dict[str, bool] = {}
        self._under_way, self._waited, self._waiting_since = 0, 0.0, 0.0
        self.tasks: list[asyncio.Task[Answer]] = []
        self.calls: list[InnerCall] = []
        self.embeddings: list[Reply] = []
        self.error: PromptspecError | None = None
        """The first. It is the sample's error, whatever the app makes of it."""

    @property
    def waited(self) -> float:
        """The seconds in which a call was under way."""
        return self._waited + (time.monotonic() - self._waiting_since if self._under_way else 0)

    async def answer(self, received: Received) -> Answer:
        """A call is seen through, and paid for and stored, even if the app stops waiting for it."""
        self.tasks.append(task := asyncio.create_task(self._answer_or_refuse(received)))
        return await asyncio.shield(task)

    async def _answer_or_refuse(self, received: Received) -> Answer:
        self._waited, self._waiting_since = self.waited, time.monotonic()
        self._under_way += 1
        try:
            if not self.error:
                return await self._answer(received)
        except SetupError as error:
            self.error = error
        except PromptspecError as error:
            self.error = self.error or error
        except Exception as error:
            self.error = self.error or SampleError(f"the recorder cannot read a call: {described(error)}")
        finally:
            self._waited, self._waiting_since = self.waited, time.monotonic()
            self._under_way -= 1
        return Answer.refusal(str(self.error))

    async def _answer(self, received: Received) -> Answer:
        app = self._app
        # Only a function's calls are diverted. A command must not be able to name just any host.
        url = received.headers.pop(DESTINATION, "")
        url = url if url and app.model.settings.module else ""
        path = MODEL_PATH.search((url or received.path).partition("?")[0])
        body = json_or_none(received.content) if path and received.method == "POST" else None
        if not path or not isinstance(body, dict) or "/threads/" in received.path:
            return await self._pass_on(received, app.destinations.url_of(received))
        wire_format = FORMAT_AT[path[1]]
        if wire_format == EMBEDDINGS:
            return await self._embed(received, url or app.destinations.url_of(received), body)
        app.has_called = True
        if self._asked.total() >= _MOST_CALLS:
            raise SampleError(f"the app made {_MOST_CALLS} calls for one reply, and was stopped.")
        url = "" if app.model.inner else url or app.destinations.url_of(received)
        return await self._complete(received, url, wire_format, body)

    async def _complete(self, received: Received, url: str, wire_format: str, body: dict[str, Any]) -> Answer:
        app, masks = self._app, self._masks()
        if wire_format == "responses":
            body, is_needed = app.earlier_turns.spelled_out(self._session, body)
            received = replace(received, content=json.dumps(body).encode()) if is_needed else received
        asked: Asked = wire.wire_format(wire_format).read_request(body)
        digest = identity.digest(url, received.headers, body, masks)
        series = self._series(digest)
        if app.model.inner:
            reply = await self._swap(app.model.inner, asked, body, series)
            whole = answers.body_of(
                reply, wire_format, body, f"{digest} {series.name} {self._request.sample}"
            )
            raw = _spelled(whole, wire_format, body, bool(body.get("stream")))
        else:
            forwarded = Forwarded(
                asked.messages,
                self._request.sample,
                {name: body[name] for name in CAP_NAMES if name in body},
                asked.tools,
                series=series,
                volatile=masks.values,
                wire_format=wire_format,
                url=url,
                headers=received.headers,
                content=received.content,
                digest=None if identity.rests_on_provider(body) else digest,
            )
            stored = await self._call(self._provider(url, body), forwarded)
            reply, raw = _renamed(stored, masks.values), stored.raw
            if tuple(stored.volatile) != masks.values:  # A stream may split a value between two events.
                text = json.dumps(whole_body(raw, wire_format), ensure_ascii=False)
                if (anew := renamed(text, stored.volatile, masks.values)) != text:
                    raw = _spelled(json.loads(anew), wire_format, body, is_stream(raw))
        if wire_format == "responses":
            app.earlier_turns.remember(
                self._session, body, whole_body(raw, wire_format), is_live=not reply.replayed
            )
        self._keep(asked, swapping.response_format(body), reply, digest, received)
        kind = "text/event-stream" if is_stream(raw) else "application/json"
        return Answer(raw.encode(errors="replace"), {"content-type": f"{kind}; charset=utf-8"})

    async def _swap(self, model: Model, asked: Asked, body: dict[str, Any], series: Series) -> Reply:
        app, masks = self._app, self._masks()
        if missing := swapping.built_in_tools(body):
            app.warn(f'"{model.alias}" ran without these tools of the app\'s provider: {", ".join(missing)}.')
        request = swapping.swapped(asked, body, model.settings.params)
        messages, tools = json.loads(
            masks.over(json.dumps([request.messages, request.tools], ensure_ascii=False))
        )
        refused = set(app.caller.refused_params(model))
        while True:
            params = {
                name: value
                for name, value in request.params.items()
                if name not in refused & {*swapping.SAMPLING}
            }
            sent = replace(request, params=params, sample=self._request.sample, series=series)
            masked = replace(sent, messages=messages, tools=tools)
            try:
                reply = await self._call(model, replace(sent, volatile=masks.values, masked=masked))
            except Rejected as error:  # A reasoning model takes no temperature.
                if not (
                    named := {each for each in swapping.SAMPLING if each in params and each in error.said}
                ):
                    raise
                refused |= named
            else:
                app.caller.remember_refused(model, refused)
                return _renamed(reply, masks.values)

    async def _embed(self, received: Received, url: str, body: dict[str, Any]) -> Answer:
        """A text has one embedding, so all samples share it."""
        forwarded = Forwarded(
            [{"role": "user", "content": json.dumps(body.get("input"))}],
            series=Series(replay_only=self._request.series.replay_only),
            wire_format=EMBEDDINGS,
            url=url,
            headers=received.headers,
            content=received.content,
            digest=json.dumps([url, body]),
        )
        reply = await self._call(self._provider(url, body, is_embedder=True), forwarded)
        self.embeddings.append(replace(reply, raw=""))
        return Answer(reply.raw.encode())

    async def _pass_on(self, received: Received, url: str) -> Answer:
        """Such as the list of models. Nothing is stored, and a refusal is the app's own affair."""
        connection = connection_class()(url, {}, credentials_in(received.headers), ADVICE)
        try:
            async with connection.forward(
                received.method, url, received.headers, received.content
            ) as incoming:
                headers = {
                    name: each for name, each in incoming.headers.items() if name not in _NOT_PASSED_BACK
                }
                return Answer(await incoming.read(), headers, incoming.status)
        except SampleError as error:
            if received.method != "GET":
                raise
            return Answer.refusal(str(error), 502)
        finally:
            await connection.close()

    async def _call(self, model: Model, request: Request) -> Reply:
        def accept(reply: Reply) -> None:
            refuse_notice(reply, request)
            if reply.replayed and not (
                len(reply.volatile) == len(request.volatile)
                and can_be_renamed(f"{reply.text} {reply.tool_calls}", reply.volatile, request.volatile)
                # Thinking may be signed, and is refused if it comes back changed.
                and renamed(reply.reasoning, reply.volatile, request.volatile) == reply.reasoning
            ):
                raise SampleError("it speaks of a value that is another in this run.")

        return await self._app.caller.call(model, request, accept)

    def _provider(self, url: str, body: dict[str, Any], is_embedder: bool = False) -> Model:
        base_url = MODEL_PATH.sub("", url.partition("?")[0])
        return self._app.provider(base_url, str(body.get("model") or ""), is_embedder)

    def _series(self, digest: str) -> Series:
        """An app that asks the same again, to vote or to retry, wants another reply."""
        series, earlier = self._request.series, self._asked[digest]
        self._asked[digest] += 1
        return replace(series, name=f"{series.name} again {earlier}") if earlier else series

    def _masks(self) -> Masks:
        return Masks(*self._folders, self._started, self._is_written)

    def _is_written(self, value: str) -> bool:
        if value not in self._written:
            request = self._request
            texts = [
                str(request.vars),
                *(str(each) for each in request.messages if each["role"] != "assistant"),
            ]
            library: Mapping[str, str] = request.library or {}
            for name in library:
                with suppress(InputError):
                    texts.append(library[name])
            self._written[value] = any(value in text for text in texts)
        return self._written[value]

    def _keep(self, asked: Asked, schema: Any, reply: Reply, digest: str, received: Received) -> None:
        prompt = [list(asked.messages), list(asked.tools), schema]
        keys = (*credentials_in(received.headers), *environment_secrets().values())
        # An agent may have read a key from a file, and sent it on as the result of a tool.
        if (shown := [key for key in keys if key.encode() in received.content]) or re.search(
            rb"\\ud[89a-f]", received.content
        ):
            prompt = redacted(prompt, shown)
        messages, tools, schema = self._app.shared(prompt)
        name = self._app.model.inner.alias if self._app.model.inner else asked.model
        bare = replace(reply, raw="", volatile=(), send_back={}, logprobs=())
        self.calls.append(InnerCall(name, messages, tools, bare, digest, schema))


def _spelled(whole: dict[str, Any], wire_format: str, asked: dict[str, Any], as_stream: bool) -> str:
    return answers.stream_of(whole, wire_format, asked) if as_stream else json.dumps(whole)


def _renamed(reply: Reply, values: tuple[str, ...]) -> Reply:
    if tuple(reply.volatile) == values:
        return reply
    said = json.dumps([reply.text, [each.arguments for each in reply.tool_calls]], ensure_ascii=False)
    text, arguments = json.loads(renamed(said, reply.volatile, values))
    calls = [replace(call, arguments=each) for call, each in zip(reply.tool_calls, arguments, strict=True)]
    return replace(reply, text=text, tool_calls=tuple(calls))
