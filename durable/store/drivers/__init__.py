"""Running statements in a caller's transaction, through the caller's own driver.

Going around the driver, to its raw connection, would miss a transaction that begins lazily.
Each module here is named for a package, and is imported only once one of its objects turns up.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any, Protocol, Self, TypeAlias

from durable.errors import InvalidInput, SchemaMismatch
from durable.store.drivers.statements import Driver, Row, Table

RunThere: TypeAlias = Callable[[Callable[[], Table]], Awaitable[Table]]

_PACKAGES = ("psycopg", "psycopg2", "sqlalchemy", "django")
_NO_SUCH_TABLE = ("42P01", "3F000")
_ASYNC = "conn is async, so it belongs to an event loop. Use it there, with durable.Client."


class OtherConnection(Protocol):
    """A psycopg or Django connection, or a SQLAlchemy connection or session."""

    def commit(self) -> object: ...

    def rollback(self) -> object: ...


class Joined:
    """Another driver's connection, read with the calls of asyncpg's. Make it on its own thread."""

    def __init__(self, conn: object) -> None:
        self._driver = _driver_of(conn)
        self._run_there: RunThere | None = None

    @classmethod
    def of(cls, conn: object) -> "Joined":
        """Join a connection, unless it has been joined already."""
        return conn if isinstance(conn, Joined) else cls(conn)

    def through(self, run_there: RunThere) -> Self:
        """Make it usable from another thread. `run_there` runs a function on its own."""
        if self._driver.is_async:
            raise InvalidInput(_ASYNC)
        self._run_there = run_there
        return self

    async def fetch(self, statement: str, *args: object) -> list[Any]:
        """Run a statement whose parameters are written `$1`, `$2` and so on."""
        run = partial(self._driver.run, statement, args)
        if self._driver.is_async:
            names, rows = await run()
        else:
            names, rows = await self._run_there(run) if self._run_there else run()
        places = {name: place for place, name in enumerate(names)}
        return [Row(row, places) for row in rows]

    async def fetchrow(self, statement: str, *args: object) -> Any:
        """Return the first row, or None."""
        return next(iter(await self.fetch(statement, *args)), None)

    async def fetchval(self, statement: str, *args: object) -> Any:
        """Return the first column of the first row, or None."""
        row = await self.fetchrow(statement, *args)
        return None if row is None else row[0]


async def fetch(conn: object, statement: str, args: Sequence[object]) -> list[Any]:
    """Run one of the library's statements.

    The driver's errors stay its own, since the caller's code for its transaction expects those.
    """
    try:
        return await Joined.of(conn).fetch(statement, *args)
    except Exception as error:
        for cause in (error, error.__cause__):
            if getattr(cause, "sqlstate", getattr(cause, "pgcode", None)) in _NO_SUCH_TABLE:
                raise SchemaMismatch(
                    "The database behind conn has no durable tables. "
                    "It must be the same database as the client's."
                ) from error
        raise


def _driver_of(conn: object) -> Driver:
    kind = conn.__class__  # Unlike `type`, this sees through a tracing proxy.
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    for package in packages.intersection(_PACKAGES):
        driver: Driver | None = import_module(f"{__name__}.{package}").driver_of(conn)
        if driver:
            return driver
    if "asyncpg" in packages and hasattr(conn, "is_in_transaction"):
        raise InvalidInput(_ASYNC)
    raise InvalidInput(
        "conn must be an asyncpg connection, a psycopg or Django connection, or a SQLAlchemy "
        f"connection or session, not {kind.__name__}. Pass the one that holds your transaction."
    )
