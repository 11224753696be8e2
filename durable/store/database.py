"""Connections to PostgreSQL, and the meaning of their failures."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import lru_cache
from typing import Any, NoReturn, TypeAlias

import asyncpg

from durable.errors import ConfigurationError, DatabaseUnavailable, SchemaMismatch
from durable.store import drivers
from durable.store.codec import Codec, Sealer
from durable.store.hosts import CONNECTION_FAILURES, Hosts
from durable.store.location import Location
from durable.store.pool import DRIVER_ERRORS, AsyncpgConnection, Pool, Pooled, is_closed

Connection: TypeAlias = "AsyncpgConnection | drivers.OtherConnection"
"""Whatever `conn=` takes. A statement that a caller may lend one to has only text parameters."""
Row: TypeAlias = asyncpg.Record

OWN_STATEMENTS = "SET default_transaction_isolation = 'read committed'; SET jit = off;"
"""Settings for connections that run only the library's SQL."""

FIXED_PLANS = f"""{OWN_STATEMENTS}
SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off;
"""
"""Settings for the engine's hot statements, each of which has one right plan at any table size."""

# asyncpg looks each array type up when a connection first meets it, with a slow query every time.
_ARRAY_TYPES = "SELECT $1::uuid[], $2::bigint[], $3::integer[], $4::boolean[], $5::timestamptz[]"


class Database:
    """A pool that connects when it is first used."""

    def __init__(
        self,
        location: Location,
        *,
        codec: Codec | None = None,
        size: int = 10,
        settings: str = OWN_STATEMENTS,
        timeout: float | None = None,
        label: str | None = None,
        bursts: bool = False,
        connection_class: "type[asyncpg.Connection[Any]]" = asyncpg.Connection,
    ) -> None:
        """With `bursts`, a connection is made ready for batches before it meets its first."""
        self.location = location
        self._bursts = bursts
        self.sealer = Sealer(codec)
        self.seal, self.unseal = self.sealer.seal, self.sealer.unseal
        self._size = size
        self._settings = settings
        self._timeout = timeout
        self._label = label
        self._connection_class = connection_class
        self._pool: Pool | None = None
        self._hosts = Hosts(location)
        self._behind_pooler = False

    def sql(self, statement: str) -> str:
        """Point a statement at this database's schema."""
        return _in_schema(statement, self.location.schema)

    async def fetch(
        self, statement: str, *args: object, conn: "Connection | None" = None
    ) -> list[Row]:
        """Run one statement, on `conn` if there is one."""
        if conn is None:
            return await self._fetch_pooled(self.sql(statement), args)
        if not isinstance(conn, asyncpg.Connection):
            return await drivers.fetch(conn, self.sql(statement), args)
        with self.explaining(conn):
            return await conn.fetch(self.sql(statement), *args)

    async def _fetch_pooled(self, statement: str, args: tuple[object, ...]) -> list[Row]:
        pool = self._pool or self._open_pool()
        conn = await pool.take()
        try:
            with self.explaining(conn):
                rows = await conn.fetch(statement, *args)
        except BaseException as error:
            await self._release(pool, conn, error)
            raise
        pool.keep(conn)
        return rows

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[AsyncpgConnection]:
        """Borrow a connection."""
        pool = self._pool or self._open_pool()
        conn = await pool.take()
        try:
            yield conn
        except BaseException as error:
            await self._release(pool, conn, error)
            raise
        await pool.release(conn)

    @asynccontextmanager
    async def lend(self) -> AsyncIterator[AsyncpgConnection]:
        """Borrow one for the application's code, whose settings must not reach the next user."""
        async with self.connection() as conn:
            try:
                yield conn
            except (DatabaseUnavailable, asyncio.CancelledError):
                raise  # The connection is dropped.
            except BaseException:
                await self.reset(conn)
                raise
            await self.reset(conn)

    async def reset(self, conn: AsyncpgConnection) -> None:
        """Roll back whatever a borrower has left open, and undo what it did to the session."""
        if is_closed(conn):
            return
        undo = "ROLLBACK;" if conn.is_in_transaction() else ""
        if self._behind_pooler and not undo:
            return  # With no transaction open, the session that was used is out of reach.
        settings = "" if self._behind_pooler else self._settings
        with self.explaining(conn):
            await conn.execute(f"{undo} RESET ROLE; {reset_script(conn)} {settings}")

    async def _release(self, pool: Pool, conn: Pooled, error: BaseException) -> None:
        """Give back a connection whose use has ended in an error."""
        closed = is_closed(conn)
        if not closed and isinstance(error, DatabaseUnavailable | asyncio.CancelledError):
            # Its state is unknown, and asking a server that may be unreachable could hang.
            # Dropping it also rolls back whatever it had begun.
            conn.terminate()
        await pool.release(conn)
        if closed and isinstance(error, DRIVER_ERRORS):
            # A host's loader or callback has met this on the connection that it was lent.
            raise self._hosts.lost(error) from error

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[AsyncpgConnection]:
        """Borrow a connection, inside a transaction that commits at the end of the block."""
        async with self.connection() as conn:
            with self.explaining(conn):
                async with conn.transaction(isolation="read_committed"):
                    yield conn

    async def connect(self) -> "asyncpg.Connection[Any]":
        """Open a connection of its own, outside the pool."""
        conn = await self._open()
        if self._behind_pooler:
            return conn
        try:
            with self.explaining(conn):
                # A pooler makes up the process id that it greets a client with.
                same = f"SELECT WHERE pg_backend_pid() = {conn.get_server_pid()}"
                if await conn.execute(same) == "SELECT 1":
                    if self._settings:
                        await conn.execute(self._settings)
                    return conn
        except BaseException:
            conn.terminate()
            raise
        # Session settings would leak to the pooler's other clients, and prepared statements
        # would be looked for on the wrong server connection.
        conn.terminate()
        self._behind_pooler = True
        return await self._open()

    async def close(self) -> None:
        """Close every pooled connection, in use or not."""
        if self._pool is not None:
            pool, self._pool = self._pool, None
            await pool.close()

    @contextmanager
    def explaining(self, conn: AsyncpgConnection) -> Iterator[None]:
        """Have `explain` deal with an error in the block."""
        try:
            yield
        except Exception as error:
            self.explain(error, conn)

    def explain(self, error: Exception, conn: AsyncpgConnection) -> NoReturn:
        """Raise an error again: the library's own, if it is about the connection or the schema."""
        if isinstance(error, asyncpg.UndefinedTableError | asyncpg.InvalidSchemaNameError):
            raise self.missing_schema() from None
        if isinstance(error, asyncpg.InsufficientPrivilegeError):
            raise ConfigurationError(
                f"{self.location} refused: {error}. Grant this role the use of the schema "
                f'"{self.location.schema}" and its tables, and CREATE on the database to migrate.'
            ) from None
        if isinstance(error, CONNECTION_FAILURES) or is_closed(conn):
            raise self._hosts.lost(error) from error
        raise error

    def missing_schema(self) -> SchemaMismatch:
        """Return the error for a database that has not been migrated."""
        return SchemaMismatch(
            f'The schema "{self.location.schema}" has no durable tables in {self.location}. '
            "Create them with `durable migrate` or `await client.migrate()`."
        )

    def _open_pool(self) -> Pool:
        self._pool = Pool(self._size, self._connect_ready if self._bursts else self.connect)
        return self._pool

    async def _connect_ready(self) -> "asyncpg.Connection[Any]":
        conn = await self.connect()
        try:
            await self.fetch(_ARRAY_TYPES, [], [], [], [], [], conn=conn)
        except BaseException:
            conn.terminate()
            raise
        return conn

    async def _open(self) -> "asyncpg.Connection[Any]":
        return await self._hosts.connect(
            command_timeout=self._timeout,
            statement_cache_size=0 if self._behind_pooler else 100,
            connection_class=self._connection_class,
            server_settings={"application_name": self._label} if self._label else None,
        )


def reset_script(conn: AsyncpgConnection) -> str:
    """Return the statements that clear a session of all but its role."""
    return f"DISCARD TEMP; {conn.get_reset_query()}"


def has_committed(conn: "Connection | None") -> bool:
    """Say whether what ran on a connection is certain to be visible to others."""
    return conn is None or (isinstance(conn, asyncpg.Connection) and not conn.is_in_transaction())


@lru_cache(maxsize=4096)
def _in_schema(statement: str, schema: str) -> str:
    return statement.replace("durable.", f'"{schema}".')
