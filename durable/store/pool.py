"""asyncpg's pool, with a short cut for single statements.

A trip through that pool costs more than a small statement does. So a connection that only the
library has touched is kept out of it for the next statement. One that was lent goes all the way
back, which is what makes its borrower's handle, cursors and prepared statements stop working.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING, Any, TypeAlias

import anyio
import asyncpg

if TYPE_CHECKING:
    from asyncpg.pool import PoolConnectionProxy

Pooled: TypeAlias = "PoolConnectionProxy[Any]"
AsyncpgConnection: TypeAlias = "asyncpg.Connection[Any] | Pooled"

DRIVER_ERRORS = (
    OSError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)

_KEPT_SECONDS = 30  # Then they go back too, so that the pool can close those that stay idle.


class Pool:
    """Up to `size` connections, each opened when it is first needed."""

    def __init__(
        self, size: int, connect: Callable[[], Awaitable["asyncpg.Connection[Any]"]]
    ) -> None:
        async def open_one(*_: object, **__: object) -> "asyncpg.Connection[Any]":
            return await connect()

        self._pool: asyncpg.Pool[Any] = asyncpg.create_pool(
            min_size=0, max_size=size, connect=open_one, reset=_no_reset
        )
        self._turns = asyncio.Semaphore(size)
        self._kept: list[Pooled] = []
        self._timer: asyncio.TimerHandle | None = None
        self._returning: asyncio.Future[Any] | None = None
        """Held only so that it is not collected before it is done."""

    async def take(self) -> Pooled:
        """Wait for a connection, which must then be given to `keep` or to `release`."""
        await self._turns.acquire()
        try:
            while self._kept:
                if not is_closed(conn := self._kept.pop()):
                    return conn
                await self._give_back(conn)
            await self._pool  # Sets it up, the first time. With no minimum, that never suspends.
            return await self._pool.acquire()
        except BaseException:
            self._turns.release()
            raise

    def keep(self, conn: Pooled) -> None:
        """Take back a connection that is idle, and that no other code has seen."""
        self._kept.append(conn)
        self._turns.release()
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._return_kept)

    async def release(self, conn: Pooled) -> None:
        """Take back a connection in any state."""
        try:
            await self._give_back(conn)
        finally:
            self._turns.release()

    async def close(self) -> None:
        """Close every connection, in use or not."""
        await self._pool
        try:
            with anyio.move_on_after(1):
                # As each borrower finishes, since it may keep its connection instead of releasing.
                async with AsyncExitStack() as turns:
                    for _ in range(self._pool.get_max_size()):
                        await turns.enter_async_context(self._turns)
                    await self._return_kept()
                    await self._pool.close()
        finally:
            self._pool.terminate()
            if self._timer:
                self._timer.cancel()

    def _return_kept(self) -> asyncio.Future[Any]:
        if self._timer:
            self._timer.cancel()
        kept, self._kept, self._timer = self._kept, [], None
        self._returning = asyncio.gather(*map(self._give_back, kept))
        return self._returning

    async def _give_back(self, conn: Pooled) -> None:
        with suppress(*DRIVER_ERRORS):  # Its rollback failed, so the pool has dropped it.
            await self._pool.release(conn)


def is_closed(conn: AsyncpgConnection) -> bool:
    """Say whether a connection is gone. A pooled one that closes refuses even this question."""
    try:
        return conn.is_closed()
    except asyncpg.InterfaceError:
        return True


async def _no_reset(conn: object) -> None:
    """Spare a round trip on each release: the library leaves no session state behind."""
