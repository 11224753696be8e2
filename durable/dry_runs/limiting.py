"""The limits of a dry run. A graph may be a tenant's, so none may hold the process for long."""

import asyncio
import ctypes
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from time import monotonic
from typing import Any, TypeVar

from pydantic_core import to_json

from durable.errors import InvalidInput, LimitExceeded
from durable.graph.durations import to_seconds
from durable.payloads import Json
from durable.steps.results import DurationLike

T = TypeVar("T")

SECONDS = 20
_BYTES = 128 * 2**20


class Stop(Exception):
    """The walk can go no further. Its text says why."""


class Spent(Stop):
    """The budget has run out, so no other walk of this call can go on either."""


class Budget:
    """What one call may spend: time, steps, and the bytes of the values that it reports."""

    def __init__(self, timeout: DurationLike, steps: int) -> None:
        self.seconds = seconds = to_seconds(timeout, "timeout")
        if not seconds:
            raise InvalidInput("timeout must be longer than zero.")
        self.steps = 0
        self.bytes = 0
        self._most_steps = steps
        self._deadline = monotonic() + seconds

    def spend(self, value: Json = None, *, steps: int = 0) -> None:
        """Count steps and a value. Raises `Spent` once anything has run out."""
        self.steps += steps
        if value is not None:
            self.bytes += len(to_json(value))
        if self.steps > self._most_steps:
            raise Spent(f"It has walked {self._most_steps:,} steps, which is its limit.")
        if self.bytes > _BYTES:
            raise Spent(f"Its inputs and outputs have passed {_BYTES:,} bytes, which is its limit.")
        if monotonic() > self._deadline:
            raise Spent(
                f"It has taken {self.seconds:g} s, which is its limit. `timeout` raises it."
            )


class _Overrun(BaseException):
    """Raised inside a walk from outside. No handler of `Exception` can swallow it."""


def within(seconds: float, walk: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Run a walk on a thread and an event loop of its own, so that the caller may have a loop too.

    A `Budget` is looked at between steps, but a single `simulate` hook may never return.
    A walk that is well past its time is therefore interrupted, and raises `LimitExceeded`.
    """
    answer: Future[T] = Future()
    loop = asyncio.new_event_loop()

    def run() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                result = runner.run(walk())
        except BaseException as error:
            answer.set_exception(error)
        else:
            answer.set_result(result)

    thread = threading.Thread(target=copy_context().run, args=[run], name="dry run", daemon=True)
    thread.start()
    try:
        if wait([answer], min(seconds * 1.25 + 1, threading.TIMEOUT_MAX)).done:
            return answer.result()
    finally:
        if not answer.done():
            _interrupt(thread, loop)
    raise LimitExceeded(
        f"The dry run has outlasted its limit of {seconds:g} s in a single piece of work, such as "
        "a `simulate` hook. Use smaller samples, or raise `timeout`."
    )


def _interrupt(thread: threading.Thread, loop: asyncio.AbstractEventLoop) -> None:
    """End a walk, whether it computes or awaits.

    Only the C API can stop a thread that computes. A trace function would slow every walk, and a
    process could not be given the app.
    """
    ident, error = ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_Overrun)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, error)
    with suppress(RuntimeError):  # It has closed meanwhile.
        loop.call_soon_threadsafe(loop.stop)
