"""SQLAlchemy's connections and sessions, sync and async, over any PostgreSQL driver."""

import sys
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from sqlalchemy import Connection, Result, TextClause, text
from sqlalchemy.orm import Session, scoped_session

from durable.store.drivers.statements import Driver, Table, by_name, require_postgresql, with_names


def driver_of(conn: Any) -> Driver | None:
    """Return the driver of a connection or a session, or None for any other object."""
    # Importing the async half needs greenlet, which a sync application may lack.
    aio = sys.modules.get("sqlalchemy.ext.asyncio")
    kinds = (aio.AsyncConnection, aio.AsyncSession, aio.async_scoped_session) if aio else ()
    is_async = isinstance(conn, kinds)
    if not is_async and not isinstance(conn, Connection | Session | scoped_session):
        return None
    require_postgresql((conn if hasattr(conn, "dialect") else conn.get_bind()).dialect.name)
    return Driver(partial(_run_async if is_async else _run, conn), is_async)


def _run(conn: Any, statement: str, args: Sequence[object]) -> Table:
    if isinstance(conn, Session | scoped_session):
        _autoflush(conn() if callable(conn) else conn)
    return _table(conn.execute(_text(statement), by_name(args)))


async def _run_async(conn: Any, statement: str, args: Sequence[object]) -> Table:
    session: Any = conn() if callable(conn) else conn  # A scoped session gives the real one.
    if hasattr(session, "sync_session"):
        await session.run_sync(_autoflush)
    return _table(await conn.execute(_text(statement), by_name(args)))


def _autoflush(session: Session) -> None:
    """Let a subject's loader see the session's changes. Before 2.1, a text statement does not.

    Unlike `flush`, this honours `no_autoflush`, and may be called from a flush's own events.
    """
    session._autoflush()


@lru_cache(maxsize=256)
def _text(statement: str) -> TextClause:
    return text(with_names(statement.replace(":", r"\:"), ":{}"))


def _table(result: Result[Any]) -> Table:
    return list(result.keys()), result.all()
