"""Expiring events: each goes, with its idempotency key, once it is old and nobody can hear it."""

from collections.abc import AsyncIterator
from datetime import datetime
from itertools import product, takewhile

from durable.limits import EVENT_RETENTION
from durable.machine.earshot import Earshot, earshot
from durable.runtime.programs import Compiled, Programs
from durable.runtime.sweeps import Stretch
from durable.steps.app import App
from durable.store import definitions, expiry
from durable.store.database import Database
from durable.store.expiry import Envelope, Hearers

BATCH = 1_000


async def expire_events(
    db: Database, app: App, now: datetime, after: str | None
) -> AsyncIterator[Stretch]:
    """Delete what has expired after an event's id, and report on each page."""
    cutoff, horizons = now - EVENT_RETENTION, None
    while True:
        page = await expiry.page(db, int(after or 0), BATCH)
        if not (old := list(takewhile(lambda event: event.sent_at < cutoff, page))):
            return
        if horizons is None and not all(event.is_signal for event in old):
            # Whoever is not among these begins after `now`, and cannot reach back past the cutoff.
            horizons = _Horizons(db, app)
            for hearers in await expiry.audience(db):
                await horizons.add(hearers)
        unheard = [e for e in old if e.is_signal or not (horizons and horizons.cover(e))]
        after = str(old[-1].id)
        yield Stretch(after, len(old), len(old) - await expiry.delete(db, unheard))


class _Horizons:
    """From when events can still be heard, by owner and name. None stands for any."""

    def __init__(self, db: Database, app: App) -> None:
        self._db = db
        self._programs = Programs(db)  # The engine's cache is for the versions that run.
        self._deaf = {
            key for key, step in app.step_types.items() if not (step.on_resume or step.on_cancel)
        }
        self._earshots: dict[int, Earshot] = {}
        self._since: dict[tuple[str | None, str | None], datetime] = {}
        self._since_by_subject: dict[tuple[str | None, str | None], datetime] = {}

    def cover(self, event: Envelope) -> bool:
        """Say whether anyone could still hear an emitted event."""
        keys = list(product((event.owner, None), (event.name, None)))
        times = [self._since.get(key) for key in keys]
        if event.has_subject:
            times += (self._since_by_subject.get(key) for key in keys)
        return any(since and since <= event.sent_at for since in times)

    async def add(self, hearers: Hearers) -> None:
        """Take in all that these instances, their branches and their later lives could hear."""
        if hearers.version_id is None:
            self._lower(hearers, Earshot({None}, reaches_back=True), about_subject=True)
            return
        ahead, seen = [hearers.version_id], {hearers.version_id}
        while ahead:
            version = await self._programs.get(ahead.pop())
            heard = self._earshot(version)
            self._lower(hearers, heard, about_subject=version.subject_type is not None)
            for key in heard.definitions | ({version.definition} if heard.restarts else set()):
                current = await definitions.current_version(self._db, hearers.owner, key, None)
                if current and current not in seen:
                    seen.add(current)
                    ahead.append(current)

    def _earshot(self, version: Compiled) -> Earshot:
        if version.id not in self._earshots:
            self._earshots[version.id] = earshot(version.program, self._deaf)
        return self._earshots[version.id]

    def _lower(self, hearers: Hearers, heard: Earshot, *, about_subject: bool) -> None:
        # A wait that is opened later cannot reach back past the cutoff, but a paused or failed
        # instance may have one that was opened at its very start.
        since = hearers.since - EVENT_RETENTION if heard.reaches_back else hearers.since
        # The application's instance may yet turn out to belong to its subject's owner, and the
        # application's events about a subject reach every owner's waits on it.
        places = [(self._since, None if about_subject and not hearers.owner else hearers.owner)]
        if about_subject:
            places.append((self._since_by_subject, ""))
        for (horizons, owner), name in product(places, heard.names):
            horizons[owner, name] = min(since, horizons.get((owner, name), since))
