"""Reaching one of the hosts that a URL lists, and saying why none can be reached."""

import ssl
from typing import Any

import anyio.to_thread
import asyncpg

from durable.errors import ConfigurationError, DatabaseUnavailable
from durable.store.location import LOCAL, Location

CONNECT_SECONDS = 10

CONNECTION_FAILURES = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.OperatorInterventionError,
    asyncpg.ReadOnlySQLTransactionError,  # A primary that has become a standby.
    asyncpg.TargetServerAttributeNotMatched,
)


class Hosts:
    """The hosts of a location. One that fails is tried last from then on."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._urls = location.servers()
        self._local_url: str | None = None

    async def connect(self, **options: Any) -> "asyncpg.Connection[Any]":
        """Open a connection, with `options` for asyncpg."""
        # asyncpg has one timeout for all hosts, so a silent one would hide those after it.
        *first, last = self._urls
        for url in first:
            try:
                return await self._connect_to(url, options)
            except DatabaseUnavailable as error:
                if not isinstance(error.__cause__, CONNECTION_FAILURES):
                    raise
                self._urls.sort(key=url.__eq__)
        return await self._connect_to(last, options)

    def lost(self, error: Exception) -> DatabaseUnavailable:
        """Return the error for a connection that has failed."""
        return self._unavailable(f"The connection to {self._location} failed: {_cause(error)}.")

    async def _connect_to(self, url: str, options: dict[str, Any]) -> "asyncpg.Connection[Any]":
        if url == LOCAL:
            url = self._local_url = self._local_url or await anyio.to_thread.run_sync(_start_local)
        try:
            conn: asyncpg.Connection[Any] = await asyncpg.connect(
                url, timeout=CONNECT_SECONDS, **options
            )
        except ssl.SSLCertVerificationError as error:  # It is a ValueError too.
            raise self._unavailable(
                f"The certificate of {self._location} was refused: {error.verify_message}."
            ) from error
        except ValueError as error:
            if str(error).startswith("root certificate file"):
                raise ConfigurationError("This sslmode needs an sslrootcert in the URL.") from None
            # The driver's message may quote a piece of the password.
            raise ConfigurationError(
                "The database URL cannot be read. Check its port and options, and percent-encode "
                "any @, /, ? or # in its password."
            ) from None
        except (*CONNECTION_FAILURES, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            self._local_url = None
            raise self._unavailable(
                f"Cannot connect to {self._location}: {_cause(error)}. Check that it is running, "
                "and that the URL (--database or DURABLE_DATABASE_URL) is right."
            ) from error
        return conn

    def _unavailable(self, message: str) -> DatabaseUnavailable:
        error = DatabaseUnavailable(message)
        error.database = str(self._location)
        return error


def _cause(error: Exception) -> str:
    return "no answer in time" if isinstance(error, TimeoutError) else str(error).rstrip(".")


def _start_local() -> str:
    from durable.store.local import LocalDatabase

    return LocalDatabase().start()
