"""Deciding whether a trigger starts an instance, which may take the host's loaders."""

import asyncio
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from durable import payloads
from durable.errors import InvalidInput, UnknownSubject
from durable.graph.failures import EvaluationError
from durable.graph.triggers import ScheduleTrigger
from durable.machine.records import Subject
from durable.payloads import Json
from durable.runtime.facts import FactSource, Lend
from durable.runtime.programs import Compiled
from durable.runtime.starting import check_start, meets, new_start, slot_data, slot_for
from durable.steps.registry import Registry
from durable.steps.results import Fail
from durable.steps.subjects import Record
from durable.store import definitions
from durable.store.database import Database
from durable.store.hints import Hint
from durable.store.starts import Start

REFUSALS = (InvalidInput, UnknownSubject, EvaluationError, Fail)
"""The errors that asking again would not cure. Any other is worth a retry."""

LOAD_SECONDS = 30
HOLD = timedelta(seconds=10)
"""How long the other workers leave alone what one has taken."""
TURN_SECONDS = 2
"""How long one kind of work may go on in a pass, which must end well within the hold."""


@dataclass(frozen=True, slots=True)
class Candidate:
    """An instance that a trigger may start."""

    version: Compiled
    owner: str
    subject: Subject | None
    input: Json
    trigger: Json
    by: str | None = None
    concurrency_slot: str | None = None

    def row(self, key: str | None) -> Start:
        """Return the instance to create, whose trace is to hang under the current span."""
        start = new_start(payloads.encode(self.input), key, self.subject)
        start.trigger = payloads.encode(self.trigger)
        start.by, start.slot = self.by, self.concurrency_slot
        return start

    @property
    def hint(self) -> Hint:
        """What to announce once it has been created."""
        return Hint.ADMISSIONS if self.concurrency_slot else Hint.WORK


class Vetter:
    """Judges the candidates of one batch, and loads each record once."""

    def __init__(self, db: Database, registry: Registry, lend: Lend) -> None:
        self._db = db
        self._registry = registry
        self._lend = lend
        self._subjects: dict[tuple[Subject, str], Record | None] = {}
        self._owners: dict[str, Record | None] = {}
        self._overriders: dict[str, set[str]] = {}

    async def load(self, subject: Subject, owner: str) -> Record | None:
        """Load a subject as an owner sees it."""
        if (subject, owner) not in self._subjects:
            subject_type = self._registry.subject_type(subject)
            async with self._lend() as db, asyncio.timeout(LOAD_SECONDS):
                record = await subject_type.read_as(db, subject.id, owner or None)
            self._subjects[subject, owner] = record
            if record and record.owner:
                self._subjects[subject, record.owner] = record
        return self._subjects[subject, owner]

    def owner_of(self, subject_key: str, owner: str) -> str | None:
        """Say whose the instance is that an owner's schedule starts for a subject, once loaded."""
        subject = Subject.from_key(subject_key or None)
        record = self._subjects.get((subject, owner)) if subject else None
        return owner or (record.owner if record else None)

    async def vet(
        self, candidate: Candidate, now: datetime, where: Json = None
    ) -> Candidate | None:
        """Return it ready to start, if it meets `where` and its trigger's condition.

        Raises one of `REFUSALS` if it cannot start, and otherwise whatever a loader raises.
        """
        version, owner, subject = candidate.version, candidate.owner, candidate.subject
        check_start(version, subject, candidate.by)
        record = None
        if subject and not (record := await self.load(subject, owner)):
            raise UnknownSubject(f'No {subject.type} has the id "{subject.id}".')
        source = FactSource(
            self._registry, version.program, self._lend, now, owner or None, subject, record
        )
        source.owner_record = self._owners.get(owner)
        data = candidate.input, candidate.trigger
        try:
            for condition in filter(None, [where, version.trigger.condition]):
                if not await meets(condition, source, *data):
                    return None
            place = await slot_for(version, source, *data)
        finally:
            self._owners[owner] = source.owner_record
        return replace(candidate, concurrency_slot=place) if place else candidate

    async def for_slot(
        self, version: Compiled, owner: str, slot: datetime, subject: Subject | None
    ) -> Candidate | None:
        """Return what a slot of an owner's schedule starts for a subject, if anything."""
        trigger = version.trigger
        if not isinstance(trigger, ScheduleTrigger):
            return None
        if subject:
            if not (record := await self.load(subject, owner)):
                return None
            if not owner and (owner := record.owner or "") in await self._overriding(
                version.definition
            ):
                return None
        zone = ZoneInfo(trigger.timezone) if trigger.timezone else version.program.zone
        candidate = Candidate(version, owner, subject, None, slot_data(slot, zone))
        where = trigger.for_each.where if trigger.for_each else None
        return await self.vet(candidate, slot, where)

    async def _overriding(self, key: str) -> set[str]:
        """The owners whose subjects the application's schedule leaves to their own definition."""
        if key not in self._overriders:
            self._overriders[key] = await definitions.overriders(self._db, key)
        return self._overriders[key]
