"""Keeping an async context open in a task of its own."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Generic, TypeVar

import anyio

T = TypeVar("T")


class Hosted(Generic[T]):
    """Lets one task open a context and another close it.

    Task groups and users' lifespans must be left by the task that entered them, and would wrap
    the errors of a caller's block in groups. Behind this, neither shows.
    """

    def __init__(self, context: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        self._closing = asyncio.Event()
        self._opened: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._host(context))

    async def opened(self) -> T:
        """Wait for the context's value, or raise what stopped it from opening."""
        if not self._opened.done():
            either: list[asyncio.Future[Any]] = [self._opened, self._task]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not self._opened.done():
            await self._task
        return self._opened.result()

    async def close(self) -> None:
        """Leave the context. If the caller is cancelled, it is still left in good order."""
        self._closing.set()
        # A cancelled scope would end this wait at once, and the program might exit in mid-drain.
        with anyio.CancelScope(shield=True):
            if self._opened.done():
                await asyncio.shield(self._task)
            else:
                self._task.cancel()
                await asyncio.wait([self._task])

    async def _host(self, context: Callable[[], AbstractAsyncContextManager[T]]) -> None:
        async with context() as value:
            self._opened.set_result(value)
            await self._closing.wait()
