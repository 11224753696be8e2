"""Keeping up while vacuum is blocked, and dead rows pile up ahead of every scan."""

import logging
from collections.abc import Sequence
from dataclasses import astuple
from time import monotonic

from durable.store import fronts
from durable.store.database import Database
from durable.store.fronts import Fronts

log = logging.getLogger("durable.worker")

BLOCKED_AFTER = 5_000
"""How many transactions vacuum must be behind for their dead rows to matter."""

_WATCH_SECONDS = 5
_SURVEY_SECONDS = 1, 10
_LONGEST_PAUSE = 3


class Bloat:
    """While vacuum is blocked, it tells scans where to start, and spaces them out.

    A row that turns up behind a front, as from a caller's long transaction, is found by the next
    survey, since that always starts from the beginning.
    """

    def __init__(self, db: Database, step_types: Sequence[str]) -> None:
        self.fronts = Fronts()
        self._db = db
        self._step_types = step_types
        self._blocker: str | None = None
        self._surveyed: Fronts | None = None

    async def survey(self) -> float:
        """Move the fronts, and return the seconds until the next look."""
        last, self._blocker = self._blocker, await fronts.blocker(self._db, BLOCKED_AFTER)
        # On a busy server even a brief transaction is soon that far behind, so it must stay.
        if self._blocker is None or not (self._surveyed or self._blocker == last):
            self.fronts, self._surveyed = Fronts(), None
            return _WATCH_SECONDS
        began = monotonic()
        found = await fronts.find(self._db, self._step_types)
        if self._surveyed:
            # One survey behind, to leave room for what was being committed during this one.
            self.fronts = Fronts(*map(min, astuple(found), astuple(self._surveyed)))
        else:
            log.warning("An old transaction blocks vacuum, which slows work. See `durable doctor`.")
        self._surveyed = found
        shortest, longest = _SURVEY_SECONDS
        return min(max(10 * (monotonic() - began), shortest), longest)

    def pause_after(self, seconds: float) -> float:
        """Return how long to gather work after a pass that took this long and left none."""
        return min(4 * seconds, _LONGEST_PAUSE) if self._surveyed else 0
