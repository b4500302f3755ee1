"""Sends a Python function's calls to the recorder, whenever its client was built and wherever it points.

The HTTP libraries under the providers' SDKs are wrapped to ask `callers` which sample is calling, and the
threads and processes that the app starts inherit that. Outside `diverted`, the wrappers change nothing.
"""

import functools
import importlib
import inspect
import os
import re
import subprocess
import threading
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any

from pytest_promptspec.targets.recorder.callers import current_address, inheriting, note_call, running

DESTINATION = "x-promptspec-destination"
"""The header that holds the address which the app was calling."""
FORMAT_AT = {
    "chat/completions": "chat",
    "responses": "responses",
    "messages": "anthropic",
    "embeddings": "embeddings",
}
"""The wire formats that the recorder reads, by the end of the path that each is posted to."""
MODEL_PATH = re.compile(rf"/({'|'.join(FORMAT_AT)})/?$")
_MODEL_KEY = re.compile(rb'"model"\s*:')

_installing = threading.Lock()


def variables(address: str, environment: Mapping[str, str]) -> dict[str, str]:
    """What points a process with this environment at the recorder."""
    pointed = {"OPENAI_BASE_URL": address, "ANTHROPIC_BASE_URL": address}
    if environment.get("OPENAI_API_BASE"):  # LangChain and LiteLLM read it, and the openai package does not.
        pointed["OPENAI_API_BASE"] = f"{address}/OPENAI_API_BASE"
        if not environment.get("OPENAI_BASE_URL"):
            del pointed["OPENAI_BASE_URL"]
    if any(name.lower() in ("http_proxy", "all_proxy") for name in environment):
        # A proxy cannot reach this machine, and must not be sent the key in the clear.
        direct = environment.get("no_proxy") or environment.get("NO_PROXY") or "localhost"
        pointed["no_proxy"] = pointed["NO_PROXY"] = direct if direct == "*" else f"{direct},127.0.0.1"
    return pointed


@asynccontextmanager
async def diverted(address: str) -> AsyncIterator[None]:
    """Model calls that are made inside it go to `address`. An empty one diverts nothing."""
    if not address:
        yield
        return
    with _installing:
        _install()
    with running(address) as run:
        yield
    await run.require_own_calls()


def _names_a_model(path: str, body: Any) -> bool:
    """Chat services have a /messages too, and are left alone."""
    content = body.encode(errors="replace") if isinstance(body, str) else body
    return "/deployments/" in path or (isinstance(content, bytes) and _MODEL_KEY.search(content) is not None)


@functools.cache
def _install() -> None:
    for name in ("httpx", "httpx2"):
        with suppress(ImportError):
            _wrap_httpx(importlib.import_module(name))
    with suppress(ImportError):
        _wrap_requests(importlib.import_module("requests.adapters").HTTPAdapter)
    _wrap_threads()
    _wrap_processes()


def _wrap_httpx(httpx: Any) -> None:
    def redirected(request: Any, body: bytes, address: str) -> Any:
        headers = {**request.headers, DESTINATION: str(request.url)}
        for framing in ("host", "transfer-encoding"):
            headers.pop(framing, None)
        # With no timeout, since a call may wait for its turn there. The recorder times it.
        return httpx.Request("POST", address, headers=headers, content=body)

    # Loopback has no certificate to load.
    direct = httpx.HTTPTransport(verify=False, limits=httpx.Limits(max_connections=None))

    class Diversion:
        def __init__(self, usual: Any, address: str) -> None:
            self._usual, self._address = usual, address

        def handle_request(self, request: Any) -> Any:
            if not _names_a_model(request.url.path, body := request.read()):
                return self._usual.handle_request(request)
            answer = direct.handle_request(redirected(request, body, self._address))
            content = httpx.ByteStream(answer.read())
            note_call()
            return httpx.Response(answer.status_code, headers=answer.headers, stream=content)

        async def handle_async_request(self, request: Any) -> Any:
            if not _names_a_model(request.url.path, body := await request.aread()):
                return await self._usual.handle_async_request(request)
            # A connection belongs to one event loop, and an app may start a new loop for each answer.
            async with httpx.AsyncHTTPTransport(verify=False) as once:
                answer = await once.handle_async_request(redirected(request, body, self._address))
                content = httpx.ByteStream(await answer.aread())
            note_call()
            return httpx.Response(answer.status_code, headers=answer.headers, stream=content)

    def wrap(client: Any) -> None:
        choose = client._transport_for_url

        def transport_for_url(self: Any, url: Any) -> Any:
            usual, address = choose(self, url), current_address()
            # A mock, or an app that is served inside the process, is no provider.
            is_local = re.search("Mock|SGI|TestClient", type(usual).__name__)
            is_ours = address and MODEL_PATH.search(url.path) and not is_local
            return Diversion(usual, address) if is_ours else usual

        client._transport_for_url = transport_for_url

    wrap(httpx.Client)
    wrap(httpx.AsyncClient)


def _wrap_requests(adapter: Any) -> None:
    usual, direct = adapter.send, adapter()

    def send(self: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        address, path = current_address(), request.path_url.partition("?")[0]
        if not (address and MODEL_PATH.search(path) and _names_a_model(path, request.body)):
            return usual(self, request, *arguments, **keywords)
        redirected = request.copy()
        redirected.url, redirected.headers[DESTINATION] = address, request.url
        answer = usual(direct, redirected)
        note_call()
        return answer

    adapter.send = send


def _wrap_threads() -> None:
    start_thread, submit_work = threading.Thread.start, ThreadPoolExecutor.submit

    def start(self: Any) -> None:
        if current_address():
            self.run = inheriting(self.run)
        start_thread(self)

    def submit(self: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        # Even with no address, since the pool's thread has that of the sample which started it.
        return submit_work(self, inheriting(function), *arguments, **keywords)

    threading.Thread.start = start  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign]


def _wrap_processes() -> None:
    usual = subprocess.Popen.__init__
    signature = inspect.signature(usual)

    @functools.wraps(usual)
    def start(*arguments: Any, **keywords: Any) -> None:
        if not (address := current_address()):
            return usual(*arguments, **keywords)
        call = signature.bind(*arguments, **keywords)
        given = os.environ if call.arguments.get("env") is None else call.arguments["env"]
        # The recorder does not know of an address that the app chose for this process alone.
        pointed = variables(address, given).items()
        ours = {name: value for name, value in pointed if given.get(name) in (None, os.environ.get(name))}
        call.arguments["env"] = {**given, **ours}
        return usual(*call.args, **call.kwargs)

    subprocess.Popen.__init__ = start  # type: ignore[method-assign]
