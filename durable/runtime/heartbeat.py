"""Renewing a process's lease from a thread, so that a blocked event loop does not cost it."""

import asyncio
import logging
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

from durable.errors import DatabaseUnavailable
from durable.runtime import outages
from durable.store import leases
from durable.store.database import Database
from durable.store.location import Location

log = logging.getLogger("durable.worker")

_STALL_SECONDS = 0.9  # Just under the longest interval, so that one missed beat is enough.


@dataclass(frozen=True, slots=True)
class Blocker:
    """Who holds up the event loop, and the `monotonic` time at which that is too long."""

    name: str
    expires: float
    log_fields: dict[str, object]


class Heartbeat:
    """Keeps one lease alive for as long as the loop that made this is not hopelessly stuck."""

    def __init__(
        self, location: Location, worker: leases.Registration, blocker: Callable[[], Blocker]
    ) -> None:
        self._location = location
        self._worker = worker
        self._blocker = blocker
        self._interval = min(worker.lease / 4, 1)
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._unanswered_since: float | None = None
        self._stall: Blocker | None = None
        self._renewed_at = monotonic()
        # A new process knows of no outage. The server's own start time covers a restart.
        self._connected_at: float | None = monotonic() - 86_400
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="durable-heartbeat", daemon=True)

    @property
    def healthy(self) -> bool:
        """Whether the lease is in force, as far as this process knows."""
        return monotonic() - self._renewed_at < self._worker.lease

    @property
    def connected_for(self) -> float:
        """The seconds since this process last failed to renew. Others may have failed with it."""
        connected_at = self._connected_at
        return monotonic() - connected_at if connected_at is not None and self.healthy else 0

    def note_outage(self) -> None:
        """Count other processes' leases from the next renewal, as after one that failed."""
        self._connected_at = None

    def start(self) -> None:
        """Begin renewing a lease that has just been taken."""
        self._renewed_at = monotonic()
        self._thread.start()

    def stop(self) -> None:
        """Stop renewing, and block briefly until the thread has done so."""
        self._stopping.set()
        self._thread.join(2)

    def _run(self) -> None:
        db = Database(self._location, size=1, timeout=max(self._worker.lease / 3, 1))
        with asyncio.Runner() as runner:
            while not self._stopping.wait(self._interval):
                if self._loop_is_alive():
                    runner.run(self._renew(db))
            runner.run(db.close())

    async def _renew(self, db: Database) -> None:
        asked_at = monotonic()
        try:
            await leases.renew(db, self._worker)
        except Exception as error:
            self._connected_at = None
            if isinstance(error, DatabaseUnavailable):
                outages.report(error)
            else:
                log.exception("The lease could not be renewed.")
        else:
            if self._connected_at is None or not self.healthy:
                self._connected_at = monotonic()
            self._renewed_at = asked_at

    def _loop_is_alive(self) -> bool:
        since = self._unanswered_since
        if since is None:
            self._unanswered_since, self._stall = monotonic(), None
            self._loop.call_soon_threadsafe(self._answer)
        elif self._stall is None and monotonic() - since >= _STALL_SECONDS:
            self._stall = self._blocker()
            stack = traceback.format_stack(sys._current_frames()[self._loop_thread], limit=8)
            log.warning(
                "%s is blocking the event loop, and every other step with it. Make it a plain "
                "`def`, or await its slow calls. It is at:\n%s",
                self._stall.name,
                "".join(stack).rstrip(),
                extra=self._stall.log_fields,
            )
        elif self._stall is not None:
            self._stall = self._blocker()
        return self._stall is None or monotonic() < self._stall.expires

    def _answer(self) -> None:
        self._unanswered_since = None
