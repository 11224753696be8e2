"""Riding out the times when the database is away."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Awaitable, Callable, Iterator
from time import monotonic
from typing import TypeVar

import asyncpg

from durable.errors import DatabaseUnavailable, LeaseLost
from durable.graph.failures import FailureCode
from durable.steps.results import Retry
from durable.store.database import Database
from durable.store.location import Location

T = TypeVar("T")

log = logging.getLogger("durable.worker")

_QUIET_SECONDS = 5
_RETRY_SECONDS = 1
_last_reported = float("-inf")


def pauses() -> Iterator[float]:
    """Yield the seconds to pause between tries: brief at first, and never over half a second."""
    yield from (0.002, 0.01, 0.05, 0.2)
    while True:
        yield 0.5


def report(error: DatabaseUnavailable) -> None:
    """Log an outage, but not once for every instance that meets it."""
    global _last_reported
    if monotonic() - _last_reported > _QUIET_SECONDS:
        _last_reported = monotonic()
        log.warning("%s Trying again.", error)


def excuse(error: BaseException, db: Database) -> BaseException:
    """Turn what is no fault of a step into a retry with no traceback. An outage's is free."""
    if isinstance(error, LeaseLost):
        return Retry(FailureCode.EXCEPTION, str(error))
    if isinstance(error, DatabaseUnavailable) and error.database == str(db.location):
        return Retry(FailureCode.EXCEPTION, str(error), _RETRY_SECONDS, counts=False)
    return error


async def persist(call: Callable[[], Awaitable[T]]) -> T:
    """Make a call that is safe to repeat, again and again until the database answers it."""
    delays = pauses()
    while True:
        try:
            return await call()
        except DatabaseUnavailable as error:
            report(error)
        await asyncio.sleep(next(delays))


async def wait_for_database(location: Location) -> bool:
    """Wait until a server that is down takes connections, and say whether it was down.

    What no waiting would mend, such as a wrong password, is raised at once.
    """
    delays, was_down = pauses(), False
    while True:
        try:
            await (await Database(location).connect()).close()
        except DatabaseUnavailable as error:
            # With no `database`, it is the local one, which has said why it does not start.
            if not (error.database and _is_down(error.__cause__)):
                raise
            report(error)
        else:
            return was_down
        was_down = True
        await asyncio.sleep(next(delays))


def _is_down(cause: BaseException | None) -> bool:
    """Tell a server that is away, starting, full or not yet promoted from a mistaken URL."""
    match cause:
        case socket.gaierror():  # A resolver that is away, unlike one that knows no such host.
            return cause.errno == socket.EAI_AGAIN
        case ssl.SSLError() | PermissionError():
            return False
        case OSError():
            return "rejected SSL upgrade" not in str(cause)  # The driver has no class for this.
    return isinstance(
        cause,
        asyncpg.ConnectionDoesNotExistError
        | asyncpg.OperatorInterventionError
        | asyncpg.InsufficientResourcesError
        | asyncpg.TargetServerAttributeNotMatched,
    )
