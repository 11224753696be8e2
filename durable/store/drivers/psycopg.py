"""psycopg 3, sync and async."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import psycopg
from psycopg.rows import tuple_row

from durable.store.drivers.statements import Driver, Table, by_name, table_of, with_percents


def driver_of(conn: object) -> Driver | None:
    """Return the driver of a connection, or None for any other object."""
    if isinstance(conn, psycopg.AsyncConnection):
        return Driver(partial(_run_async, conn), is_async=True)
    return Driver(partial(_run, conn)) if isinstance(conn, psycopg.Connection) else None


def _run(conn: psycopg.Connection[Any], statement: str, args: Sequence[object]) -> Table:
    with conn.cursor(row_factory=tuple_row) as cursor:
        cursor.execute(*_written_for(cursor, statement, args))
        return table_of(cursor, cursor.fetchall())


async def _run_async(
    conn: psycopg.AsyncConnection[Any], statement: str, args: Sequence[object]
) -> Table:
    async with conn.cursor(row_factory=tuple_row) as cursor:
        await cursor.execute(*_written_for(cursor, statement, args))
        return table_of(cursor, await cursor.fetchall())


def _written_for(cursor: object, statement: str, args: Sequence[object]) -> tuple[Any, Any]:
    if isinstance(cursor, psycopg.RawCursor | psycopg.AsyncRawCursor):
        return statement, args
    return with_percents(statement), by_name(args)
