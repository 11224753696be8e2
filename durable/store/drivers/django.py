"""Django's `connection`, and those of `connections`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from django.core.exceptions import SynchronousOnlyOperation
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils.connection import ConnectionProxy

from durable.errors import InvalidInput
from durable.store.drivers.statements import Driver, Table, require_postgresql, run_on_cursor


def driver_of(conn: object) -> Driver | None:
    """Return the driver of a connection, or None for any other object."""
    if not isinstance(conn, BaseDatabaseWrapper | ConnectionProxy) or not hasattr(conn, "vendor"):
        return None
    require_postgresql(conn.vendor)
    return Driver(partial(_run, conn))


def _run(conn: Any, statement: str, args: Sequence[object]) -> Table:
    try:
        return run_on_cursor(conn.cursor, statement, args)
    except SynchronousOnlyOperation:
        raise InvalidInput(
            "Django's transactions exist only in sync code. Pass its connection to "
            "durable.SyncClient, and from an async view do so inside sync_to_async."
        ) from None
