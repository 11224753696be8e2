"""What an attempt records while it runs: `once` effects and checkpoints. Both are fenced."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from types import TracebackType
from typing import TYPE_CHECKING, Any

import asyncpg

from durable.errors import DatabaseUnavailable, DurableError, LeaseLost
from durable.store.database import Database, reset_script
from durable.store.pool import AsyncpgConnection, is_closed

_RESULT = "SELECT result FROM durable.markers WHERE instance_id = $1 AND scope = $2 AND name = $3"
_ANY = "SELECT FROM durable.markers WHERE instance_id = $1 AND scope = $2 LIMIT 1"
_CHECKPOINT = """
WITH fence AS MATERIALIZED (
    SELECT instance_id FROM durable.queue
    WHERE instance_id = $1 AND epoch = $2 AND seq = $3 FOR SHARE
)
INSERT INTO durable.checkpoints (instance_id, phase, scope, value)
SELECT instance_id, $4, $5, $6 FROM fence
ON CONFLICT (instance_id, phase) DO UPDATE SET scope = excluded.scope, value = excluded.value
RETURNING 1
"""
# Several statements in one round trip can take no parameters, so these get quoted literals.
_BEGIN = "BEGIN; SELECT WHERE durable.begin_once({})"
# The function may have taken a role that cannot reach our tables, and RESET ALL leaves that be.
_FINISH = "RESET ROLE; CALL durable.finish_once({}); COMMIT; {}"
_FENCE_MOVED = "DU001"


class RolledBack(DurableError):
    """The function given to `once` broke its transaction, so nothing was recorded."""


class EndedEarly(DurableError):
    """The function given to `once` ended its transaction, so its result cannot be recorded."""


@dataclass(frozen=True, slots=True)
class Fence:
    """Holds for one attempt. Any report of it raises `seq`, and any takeover raises `epoch`."""

    instance_id: str
    epoch: int
    seq: int

    def lost(self) -> LeaseLost:
        """Return the error for an attempt whose fence has moved."""
        return LeaseLost(
            f"This attempt no longer holds instance {self.instance_id}: it timed out, ended or "
            "was taken over. Nothing was recorded."
        )


class _Savepoint:
    def __init__(self, conn: AsyncpgConnection) -> None:
        self._conn = conn

    async def start(self) -> None:
        await self._conn.execute("SAVEPOINT nested")

    async def commit(self) -> None:
        await self._conn.execute("RELEASE nested")

    async def rollback(self) -> None:
        await self._conn.execute("ROLLBACK TO nested; RELEASE nested")

    async def __aenter__(self) -> None:
        await self.start()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        await (self.rollback() if kind else self.commit())


if TYPE_CHECKING:
    _Base = asyncpg.Connection[Any]
else:
    _Base = asyncpg.Connection


class OnceConnection(_Base):
    """The connection that `once` lends. asyncpg will not nest in a BEGIN that it did not send."""

    __slots__ = ()

    def transaction(self) -> _Savepoint:  # type: ignore[override]
        """Return a savepoint, as a nested transaction block does."""
        return _Savepoint(self)


async def once(
    db: Database,
    fence: Fence,
    scope: str,
    name: str,
    effect: Callable[[AsyncpgConnection], Awaitable[str]],
    *,
    patience: float,
) -> str:
    """Commit `effect`'s writes with its encoded result, or return the result recorded before.

    After `DatabaseUnavailable` the outcome is unknown, and calling again finds out.
    """
    marker = f"'{fence.instance_id}', {fence.epoch}, {fence.seq}, {_quote(scope)}, {_quote(name)}"
    milliseconds = min(max(round(patience * 1000), 1), 2**31 - 1)
    begin = db.sql(_BEGIN).format(f"{marker}, '{milliseconds}'")
    async with db.connection() as conn:
        try:
            if await _execute(db, conn, begin, fence) == "SELECT 0":
                await _execute(db, conn, "ROLLBACK", fence)
                (row,) = await db.fetch(_RESULT, fence.instance_id, scope, name, conn=conn)
                return str(db.unseal(row[0]))
            result = await _apply(effect, conn, name)
            record = f"{marker}, {_quote(db.seal(result))}"
            await _execute(db, conn, db.sql(_FINISH).format(record, reset_script(conn)), fence)
        except asyncio.CancelledError:
            conn.terminate()  # Rolls back with no wait, which a second cancel could cut short.
            raise
        except BaseException as error:
            await db.reset(conn)
            if isinstance(error, asyncpg.InFailedSQLTransactionError):
                raise RolledBack(
                    f'once("{name}") was rolled back: its function caught an SQL error and went '
                    "on. Wrap a statement that may fail in `async with db.transaction():`."
                ) from error
            raise
        return result


async def _apply(
    effect: Callable[[AsyncpgConnection], Awaitable[str]], conn: AsyncpgConnection, name: str
) -> str:
    try:
        result = await effect(conn)
    except Exception as error:
        if is_closed(conn):
            raise DatabaseUnavailable(f'The connection of once("{name}") was lost.') from error
        raise
    if not is_closed(conn) and not conn.is_in_transaction():
        raise EndedEarly(f'The function of once("{name}") must not COMMIT or ROLLBACK by itself.')
    return result


async def _execute(db: Database, conn: AsyncpgConnection, script: str, fence: Fence) -> str:
    try:
        return await conn.execute(script)
    except Exception as error:
        if isinstance(error, asyncpg.PostgresError) and error.sqlstate == _FENCE_MOVED:
            raise fence.lost() from None
        db.explain(error, conn)


def _quote(text: str) -> str:
    # The E form reads the same whatever standard_conforming_strings is.
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


async def recall(db: Database, instance_id: str, scope: str, name: str) -> str | None:
    """Return the encoded result of a committed `once`."""
    rows = await db.fetch(_RESULT, instance_id, scope, name)
    return db.unseal(rows[0][0]) if rows else None


async def has_effects(db: Database, instance_id: str, scope: str) -> bool:
    """Say whether any `once` has committed in a scope."""
    return bool(await db.fetch(_ANY, instance_id, scope))


async def save_checkpoint(db: Database, fence: Fence, phase: str, scope: str, value: str) -> None:
    """Replace the checkpoint of one of the instance's phases."""
    if not await db.fetch(
        _CHECKPOINT, fence.instance_id, fence.epoch, fence.seq, phase, scope, db.seal(value)
    ):
        raise fence.lost()
