"""The way from sync code to a client's event loop, which runs on a thread of its own."""

import asyncio
import os
import socket
import threading
import weakref
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeAlias, TypeVar

import anyio.to_thread

from durable.client.session import Session
from durable.errors import ConfigurationError

T = TypeVar("T")

RunHere: TypeAlias = Callable[[Callable[[], Any]], Awaitable[Any]]
"""Has the thread that waits for a call run a function."""

_EXIT_SECONDS = 5


class Portal:
    """Runs coroutines for any number of threads. Its own thread starts with the first.

    The session is closed once nothing refers to the portal, and at the program's exit.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._thread: _LoopThread | None = None
        self._finalizer: weakref.finalize[[], Portal]
        # One for each process, since a fork may copy a lock while it is held.
        self._locks: dict[int, threading.Lock] = {}

    def call(self, function: Callable[[RunHere], Awaitable[T]]) -> T:
        """Wait for `function(run_here)`, run with the caller's context variables."""
        if threading.current_thread() is self._thread:
            raise ConfigurationError(
                "This SyncClient runs the async function that is calling it, and would wait for "
                "itself. Use `await ctx.client...` there."
            )
        errands: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

        def run_here(errand: Callable[[], Any]) -> Awaitable[Any]:
            answer: Future[Any] = Future()
            errands.put(partial(_answer, answer, errand))
            return asyncio.wrap_future(answer)

        async def run() -> T:
            return await function(run_here)

        with self._lock():
            thread = self._current() or self._start()
            outcome = asyncio.run_coroutine_threadsafe(run(), thread.loop)
            thread.calls.add(outcome)
        try:
            outcome.add_done_callback(lambda _: errands.put(None))
            while errand := errands.get():
                errand()
            return outcome.result()
        except CancelledError:
            raise ConfigurationError("The client was closed during the call.") from None
        finally:
            outcome.cancel()  # After Ctrl-C, it is still running.
            self._leave(thread, outcome)

    def close(self) -> None:
        """End the waits for results. The last caller to leave closes the session."""
        with self._lock():
            if (thread := self._current()) is None:
                return
            thread.closing = True
        self.call(lambda _: self._session.results.close())

    def _leave(self, thread: "_LoopThread", outcome: Future[Any]) -> None:
        with self._lock():
            thread.calls.discard(outcome)
            if thread.closing and not thread.calls and thread is self._thread:
                self._finalizer()
                thread.join()

    def _lock(self) -> threading.Lock:
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def _current(self) -> "_LoopThread | None":
        # A fork leaves the thread behind, and an exit ends it before the last `atexit` function.
        if self._thread and (self._thread.pid != os.getpid() or not self._finalizer.alive):
            self._thread = None
            self._finalizer()
        return self._thread

    def _start(self) -> "_LoopThread":
        thread = _LoopThread(self._session)
        thread.start()
        self._thread, self._finalizer = thread, weakref.finalize(self, thread.finish)
        return thread


class _Loop(asyncio.SelectorEventLoop):
    async def getaddrinfo(self, *args: Any, **options: Any) -> Any:
        # asyncio's executor refuses work once the main thread has ended, while others may go on.
        return await anyio.to_thread.run_sync(partial(socket.getaddrinfo, *args, **options))


class _LoopThread(threading.Thread):
    def __init__(self, session: Session) -> None:
        super().__init__(name="durable-client", daemon=True)
        self.pid = os.getpid()
        self.loop = _Loop()
        self.calls: set[Future[Any]] = set()
        self.closing = False
        self._session = session
        self._finishing = asyncio.Event()

    def run(self) -> None:
        serving = self.loop.create_task(self._serve())
        while not serving.done():
            # A task that raises one of these stops the loop, which the other callers still need.
            with suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_until_complete(serving)
        self.loop.close()

    def finish(self) -> None:
        """Close the session and end the thread. In a forked child, disown both instead."""
        if self.pid != os.getpid():
            _keep_for_ever((self, self._session.leave_loop()))
            return
        self.loop.call_soon_threadsafe(self._finishing.set)
        # Any thread may collect garbage and must not be held up, but an exit has to wait.
        if not threading.main_thread().is_alive() and threading.current_thread() is not self:
            self.join(_EXIT_SECONDS)

    async def _serve(self) -> None:
        await self._finishing.wait()
        try:
            await self._session.close()
        finally:
            if rest := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in rest:
                    task.cancel()
                await asyncio.wait(rest, timeout=1)


def _answer(answer: Future[T], errand: Callable[[], T]) -> None:
    if answer.set_running_or_notify_cancel():
        try:
            answer.set_result(errand())
        except Exception as error:
            answer.set_exception(error)


def _keep_for_ever(inherited: object) -> None:
    """Freeing a parent's connection, even at exit, would say goodbye on the socket that it uses."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
