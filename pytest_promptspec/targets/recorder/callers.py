"""Which sample a function's call belongs to, and when that cannot be known.

The samples of a function share one process, so no environment variable can tell them apart. A context
variable can, and the threads and tasks that a sample starts inherit it. But a worker that one sample
started may go on to serve the others. What gives it away is that it does not end with its sample.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from pytest_promptspec.errors import SampleError

ONE_AT_A_TIME = "If it hands its calls to one thread, task or process, set concurrency = 1 for its model."
_SECONDS_TO_END = 2

HasEnded = Callable[[], bool]


@dataclass(eq=False)
class Run:
    """One call of the app's function."""

    address: str
    has_overlapped: bool = False
    has_returned: bool = False
    workers: set[HasEnded] = field(default_factory=set)
    """The threads and tasks that made, or handed on, a call which may have been for this run."""

    async def require_own_calls(self) -> None:
        deadline = time.monotonic() + _SECONDS_TO_END
        while self.has_overlapped and not all(has_ended() for has_ended in list(self.workers)):
            if time.monotonic() > deadline:
                raise SampleError(
                    "the app called a model from a thread or task that outlives its sample, so the calls of"
                    f" samples that run side by side cannot be told apart. {ONE_AT_A_TIME}"
                )
            await asyncio.sleep(0.005)


@dataclass(frozen=True)
class _Origin:
    run: Run | None = None
    threads: tuple[HasEnded, ...] = ()
    """Each thread, or job of a pool, on the way from the run to here."""


_NO_RUN = _Origin()
_origin = ContextVar("promptspec_recorder", default=_NO_RUN)
_running: list[Run] = []


@contextmanager
def running(address: str) -> Iterator[Run]:
    _running.append(run := Run(address))
    for each in list(_running):
        each.has_overlapped |= len(_running) > 1
    try:
        with _coming_from(_Origin(run)):
            yield run
        run.has_returned = True
    finally:
        _running.remove(run)


@contextmanager
def _coming_from(origin: _Origin) -> Iterator[None]:
    token = _origin.set(origin)
    try:
        yield
    finally:
        _origin.reset(token)


def current_address() -> str:
    """A worker that outlives its run can then work only for one that runs alone."""
    if not (run := _origin.get().run):
        return ""
    others = list(_running)
    return others[0].address if run.has_returned and len(others) == 1 else run.address


def note_call() -> None:
    """Once it is answered: a thread that still waits for its one call need not end with its sample."""
    origin = _origin.get()
    workers = list(origin.threads)
    with suppress(RuntimeError):
        if task := asyncio.current_task():
            workers.append(task.done)
    if origin.run:
        for run in list(_running) if origin.run.has_returned else [origin.run]:
            run.workers.update(workers)


def inheriting(function: Callable[..., Any]) -> Callable[..., Any]:
    """For another thread to call, in the name of the run that is current now, or of none."""
    origin, ended = _origin.get(), threading.Event()

    def run(*arguments: Any, **keywords: Any) -> Any:
        try:
            with _coming_from(_Origin(origin.run, (*origin.threads, ended.is_set)) if origin.run else origin):
                return function(*arguments, **keywords)
        finally:
            ended.set()

    return run
