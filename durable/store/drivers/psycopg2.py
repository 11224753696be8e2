"""psycopg2."""

from functools import partial

from psycopg2 import extensions

from durable.store.drivers.statements import Driver, run_on_cursor


def driver_of(conn: object) -> Driver | None:
    """Return the driver of a connection, or None for any other object."""
    if not isinstance(conn, extensions.connection):
        return None
    # The connection's own kind of cursor may give dicts.
    return Driver(partial(run_on_cursor, partial(conn.cursor, cursor_factory=extensions.cursor)))
