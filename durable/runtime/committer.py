"""Group commit, and finding out what became of a commit that did not plainly succeed."""

import asyncio
from time import monotonic

from opentelemetry.metrics import Histogram

from durable.errors import DatabaseUnavailable
from durable.runtime import outages
from durable.runtime.batching import Batcher
from durable.runtime.clock import DatabaseClock
from durable.runtime.service import MOMENT_SECONDS
from durable.store import commits, queue
from durable.store.commits import Commit
from durable.store.database import Database

# Two batches in flight let the process prepare one while PostgreSQL writes the other.
_LANES = 2
_BATCH = 64
_PATIENCE = 1 / 16  # The share of its own time that a step will wait for company.


class Refused:
    """Mail arrived, so nothing was written. Look at it, and commit again."""


class Committer:
    """Writes the commits of many instances in one statement."""

    def __init__(self, db: Database, clock: DatabaseClock) -> None:
        self.batch_size: Histogram | None = None
        self._db = db
        self._clock = clock
        self._commits = Batcher(self._write, lanes=_LANES, most=_BATCH)
        self._holds = Batcher(self._read_holds)

    async def commit(self, commit: Commit, worked: float) -> int | Refused | None:
        """Return the mail counter once the commit is durable, or None if the instance is not ours.

        The fence makes it safe to send a commit again, so an outage or a lost reply only delays
        this, and no handler runs twice for it. `worked` is the seconds since the last commit.
        """
        size = len(commit.events or "") + len(commit.snapshot or "")
        pauses, patience = None, min(worked * _PATIENCE, MOMENT_SECONDS)
        while True:
            try:
                if (mail := await self._commits.submit(commit, size, patience)) is not None:
                    return mail
                hold = await self._holds.submit(commit.id)
            except DatabaseUnavailable as error:
                outages.report(error)
            else:
                if hold is None or hold.epoch != commit.epoch:
                    return None
                if hold.seq != commit.seq:  # An earlier try landed, and its reply was lost.
                    return hold.mail
                if commit.mail not in (None, hold.mail):
                    return Refused()
            pauses = pauses or outages.pauses()
            await asyncio.sleep(next(pauses))

    async def hold(self, instance_id: str) -> queue.Hold | None:
        """Read what has arrived for an instance, if it is live."""
        return await outages.persist(lambda: self._holds.submit(instance_id))

    def close(self) -> None:
        """Stop writing."""
        self._commits.close()
        self._holds.close()

    async def _write(self, batch: list[Commit]) -> list[int | None]:
        asked_at = monotonic()
        now, counters = await commits.commit(self._db, batch)
        self._clock.observe(now, asked_at)
        if self.batch_size:
            self.batch_size.record(len(batch))
        return counters

    async def _read_holds(self, instance_ids: list[str]) -> list[queue.Hold | None]:
        holds = await queue.holds(self._db, instance_ids)
        return [holds.get(instance_id) for instance_id in instance_ids]
