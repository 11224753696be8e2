"""Group commit, and finding out what became of a commit that did not plainly succeed."""

import asyncio
from dataclasses import dataclass
from time import monotonic

from durable.errors import DatabaseUnavailable
from durable.runtime import outages
from durable.runtime.batching import Batcher
from durable.runtime.clock import DatabaseClock
from durable.store import commits, queue
from durable.store.commits import Commit, Inbox
from durable.store.database import Database

# Two batches in flight let the process prepare one while PostgreSQL writes the other.
_LANES = 2
_BATCH = 64


@dataclass(frozen=True, slots=True)
class Refused:
    """Mail arrived, so nothing was written. Look at it, and commit again."""

    inbox: Inbox


class Committer:
    """Writes the commits of many instances in one statement."""

    def __init__(self, db: Database, clock: DatabaseClock) -> None:
        self._db = db
        self._clock = clock
        self._commits = Batcher(self._write, lanes=_LANES, most=_BATCH)
        self._holds = Batcher(self._read_holds)

    async def commit(self, commit: Commit) -> Inbox | Refused | None:
        """Return the inbox once the commit is durable, or None if the instance is no longer ours.

        The fence makes it safe to send a commit again, so an outage or a lost reply only delays
        this, and no handler runs twice for it.
        """
        size = len(commit.events or "") + len(commit.snapshot or "")
        pauses = None
        while True:
            try:
                if inbox := await self._commits.submit(commit, size):
                    return inbox
                hold = await self._holds.submit(commit.id)
            except DatabaseUnavailable as error:
                outages.report(error)
            else:
                if hold is None or hold.epoch != commit.epoch:
                    return None
                if hold.seq != commit.seq:  # An earlier try landed, and its reply was lost.
                    return Inbox(hold.mail, hold.cancellation)
                if commit.mail not in (None, hold.mail):
                    return Refused(Inbox(hold.mail, hold.cancellation))
            pauses = pauses or outages.pauses()
            await asyncio.sleep(next(pauses))

    def close(self) -> None:
        """Stop writing."""
        self._commits.close()
        self._holds.close()

    async def _write(self, batch: list[Commit]) -> list[Inbox | None]:
        asked_at = monotonic()
        now, inboxes = await commits.commit(self._db, batch)
        self._clock.observe(now, asked_at)
        return inboxes

    async def _read_holds(self, instance_ids: list[str]) -> list[queue.Hold | None]:
        holds = await queue.holds(self._db, instance_ids)
        return [holds.get(instance_id) for instance_id in instance_ids]
