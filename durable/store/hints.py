"""Hints between processes, over NOTIFY. They only save time: polling is the guarantee.

NOTIFY holds a cluster-wide lock through its commit, so hints are gathered and sent on their own,
after the work that they announce. Only an idle process has the work itself carry one, as a rider.
"""

import asyncio
import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from time import monotonic
from typing import NoReturn

import anyio
import asyncpg

from durable.errors import ConfigurationError, DatabaseUnavailable, DurableError
from durable.store.database import Connection, Database, Row

log = logging.getLogger("durable")

_NOTIFY = "SELECT pg_notify(channel, hint) FROM unnest($1::text[], $2::text[]) AS h (channel, hint)"
CARRIED = "false AS carried"
# It gives way to any other rider, so that writes never queue for NOTIFY's lock behind each other.
_CARRY = """
CASE WHEN pg_try_advisory_xact_lock(hashtextextended('durable rider', 0))
     THEN pg_notify(${}::text, ${}::text) IS NOT NULL ELSE false END
"""
# The rest after a statement grows with the hints that went in it, so they thin out under load.
_REST_PER_HINT, _LONGEST_REST = 0.001, 0.01
_MOST_IDS = 200  # A payload holds 8,000 bytes. A hint with no ids means "look at all of them".
_PING_SECONDS = 10
_REFUSED_SECONDS = 300


class Hint(StrEnum):
    """What is worth a look."""

    WORK = "work"
    EVENTS = "events"
    TIMERS = "timers"
    TRIGGERS = "triggers"
    SLOTS = "slots"
    HELD = "held"
    OUTBOX = "outbox"
    FANS = "fans"
    ADMISSIONS = "admissions"
    QUOTAS = "quotas"
    OLD_EVENTS = "old_events"
    OLD_INSTANCES = "old_instances"
    ENDED = "ended"


def _channel(db: Database, hint: Hint) -> str:
    # Callers that wait for results have a channel of their own, which spares workers the traffic.
    return f"{db.location.schema[:55]} {'ended' if hint is Hint.ENDED else 'work'}"


@dataclass(slots=True)
class Rider:
    """A hint that goes with the statement that it announces, which saves a round trip."""

    channel: str
    text: str
    arrived: bool = False
    """If the statement has not set this, the hint is still to be sent."""


async def fetch_carrying(
    db: Database, rider: Rider | None, statement: str, *args: object, conn: "Connection | None"
) -> list[Row]:
    """Run a statement whose last column is `CARRIED`, and have it send any rider."""
    if rider and conn is None:
        carrying = _carrying(statement, len(args))
        # NOTIFY may be forbidden, or its queue full. The statement has then changed nothing.
        with suppress(ConfigurationError, asyncpg.PostgresError):
            rows = await db.fetch(carrying, *args, rider.channel, rider.text)
            rider.arrived = bool(rows and rows[0][-1])
            return rows
        rider.arrived = False
    return await db.fetch(statement, *args, conn=conn)


@cache
def _carrying(statement: str, taken: int) -> str:
    return statement.replace(CARRIED, _CARRY.format(taken + 1, taken + 2))


class HintSender:
    """Sends a hint at once when idle, and gathers those that follow."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._pending: dict[Hint, list[str]] = {}
        self._count = 0
        self._asked_at = -math.inf
        self._task: asyncio.Task[None] | None = None

    def rider(self, hint: Hint, instance_id: str | None = None) -> Rider | None:
        """Return a hint for a statement to carry, unless hints are going out thick and fast."""
        last, self._asked_at = self._asked_at, monotonic()
        if self._task or self._asked_at - last < _REST_PER_HINT:
            return None
        return Rider(_channel(self._db, hint), f"{hint} {instance_id}" if instance_id else hint)

    def send(self, hint: Hint, instance_id: str | None = None) -> None:
        """Queue a hint, without waiting for it to go."""
        self._count += 1
        ids = self._pending.setdefault(hint, [])
        if instance_id:
            ids.append(instance_id)
        if self._task is None:
            self._task = asyncio.create_task(self._drain())

    async def flush(self) -> None:
        """Wait briefly for the queued hints to go."""
        if task := self._task:
            await asyncio.wait([task], timeout=1)
            task.cancel()

    async def _drain(self) -> None:
        try:
            while self._pending:
                pending, self._pending = self._pending, {}
                rest, self._count = min(self._count * _REST_PER_HINT, _LONGEST_REST), 0
                channels = [_channel(self._db, hint) for hint in pending]
                texts = [
                    " ".join([hint, *ids]) if len(ids) <= _MOST_IDS else hint
                    for hint, ids in pending.items()
                ]
                with suppress(DurableError, asyncpg.PostgresError):
                    await self._db.fetch(_NOTIFY, channels, texts)
                await asyncio.sleep(rest)
        finally:
            self._task = None


async def listen(
    db: Database, hints: Sequence[Hint], heard: Callable[[Hint, list[str]], None]
) -> NoReturn:
    """Call `heard` with each of these hints and its instance ids, until cancelled.

    Each is also given, with no ids, whenever listening begins, since any may have been missed.
    """

    def notified(conn: object, pid: int, channel: str, payload: object) -> None:
        word, *ids = str(payload).split(" ")
        if word in hints:
            heard(Hint(word), ids)

    async def listen_until_lost() -> None:
        conn, closed = await db.connect(), anyio.Event()
        try:
            with db.explaining(conn):
                conn.add_termination_listener(lambda _: closed.set())
                for channel in {_channel(db, hint) for hint in hints}:
                    await conn.add_listener(channel, notified)
                for hint in hints:
                    heard(hint, [])
                while True:
                    with anyio.move_on_after(_PING_SECONDS):
                        await closed.wait()
                    # A connection that died silently is found only by using it.
                    await conn.execute("SELECT", timeout=_PING_SECONDS)
        finally:
            conn.terminate()

    while True:
        try:
            await listen_until_lost()
        except DatabaseUnavailable:
            await anyio.sleep(0.5)
        except Exception as error:  # Such as a proxy that refuses LISTEN.
            log.warning("Cannot listen for hints, so new work is found by polling: %s", error)
            await anyio.sleep(_REFUSED_SECONDS)
