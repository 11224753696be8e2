"""Working out what each pending start comes to: instances now, or rows for later."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from time import monotonic

from durable import payloads
from durable.graph.triggers import EventTrigger
from durable.machine.records import Subject
from durable.payloads import Json
from durable.runtime.programs import Programs
from durable.runtime.setbacks import backoff, cause, stored_cause
from durable.runtime.telemetry.logs import Private
from durable.runtime.triggers.vetting import REFUSALS, TURN_SECONDS, Candidate, Vetter
from durable.steps.registry import Registry
from durable.steps.subjects import subject_lane
from durable.store.database import Database
from durable.store.triggers import pending
from durable.store.triggers.pending import Emitted, Pending, Route, Taken
from durable.store.triggers.refusals import Refusal

log = logging.getLogger("durable.worker")


@dataclass(slots=True)
class Verdict:
    """What to write in place of a row."""

    taken: Taken
    starts: list[tuple[Candidate, Pending]] = field(default_factory=list)
    """Each with the row to write instead, should its version turn out not to be current."""
    later: list[Pending] = field(default_factory=list)
    refusals: list[tuple[Refusal, str]] = field(default_factory=list)
    """Each with its whole reason, for the log."""
    owner: str | None = None
    """The owner that the event takes from its subject."""


class Judge:
    """Judges one batch. It writes nothing, so another worker may be judging the same rows."""

    def __init__(
        self, db: Database, programs: Programs, registry: Registry, vetter: Vetter
    ) -> None:
        self._db = db
        self._programs = programs
        self._registry = registry
        self._vetter = vetter
        self._routes: dict[tuple[str, str], list[Route]] = {}
        self._in_use: dict[str, bool] = {}
        self._troubles: Counter[tuple[str, ...]] = Counter()
        """By log message and its arguments."""

    async def judge(self, batch: Sequence[Taken]) -> list[Verdict]:
        """Give each row its verdict. A subject type with a slow loader holds up no other."""
        pairs = {(taken.event.name, taken.event.owner) for taken in batch if taken.event}
        self._routes = await pending.routes(self._db, pairs)
        spent: dict[str, float] = {}
        verdicts = [Verdict(taken) for taken in batch]
        for verdict in verdicts:
            taken, began = verdict.taken, monotonic()
            subject = Subject.from_key(
                taken.event.subject if taken.event else taken.row.series or None
            )
            kind = subject.type if subject else ""
            if spent.get(kind, 0) > TURN_SECONDS:
                verdict.later.append(taken.row)
                continue
            with self._containing(verdict, taken.row, taken.definition):
                if taken.event:
                    await self._event(verdict, taken.event, subject)
                else:
                    await self._slot(verdict, subject)
            spent[kind] = spent.get(kind, 0) + monotonic() - began
        for (trouble, *arguments), count in self._troubles.items():
            log.warning(trouble + " Triggered starts put off: %d.", *arguments, count)
        return verdicts

    @contextmanager
    def _containing(self, verdict: Verdict, row: Pending, key: str | None) -> Iterator[None]:
        """Keep one start's refusal or failure from every other."""
        try:
            yield
        except Exception as error:
            if key and isinstance(error, REFUSALS):
                verdict.refusals.append((self._refusal(verdict, key, error), cause(error)))
                return
            failures, why = row.failures + 1, stored_cause(error, self._db)
            due_at = row.due_at + backoff(failures)
            verdict.later.append(replace(row, due_at=due_at, failures=failures, last_error=why))
            what = f'Starting "{key}"' if key else "Finding an event's owner"
            trouble = "%s failed with %s, and will be tried again."
            self._troubles[trouble, what, Private(cause(error))] += 1

    def _refusal(self, verdict: Verdict, key: str, error: Exception) -> Refusal:
        taken, why = verdict.taken, stored_cause(error, self._db)
        event, row = taken.event, taken.row
        if event is None:
            owner = self._vetter.owner_of(row.series, taken.definition_owner)
            return Refusal(key, owner, None, row.series or None, None, row.happened_at, why)
        owner, (kind, _, value) = verdict.owner or event.owner, (event.address or "").partition(":")
        correlation = value if kind == "c" else None
        return Refusal(
            key, owner or None, event.name, event.subject, correlation, row.happened_at, why
        )

    async def _slot(self, verdict: Verdict, subject: Subject | None) -> None:
        taken = verdict.taken
        if taken.version_id is not None:
            version = await self._programs.get(taken.version_id)
            owner, slot = taken.definition_owner, taken.row.happened_at
            if candidate := await self._vetter.for_slot(version, owner, slot, subject):
                verdict.starts.append((candidate, taken.row))

    async def _event(self, verdict: Verdict, event: Emitted, subject: Subject | None) -> None:
        taken = verdict.taken
        row, unrouted = taken.row, taken.row.definition_id is None
        if unrouted and subject and not event.owner:
            if subject_type := self._registry.subjects.get(subject.type):
                record = subject_type.owner_field and await self._vetter.load(subject, "")
                if record and record.owner:
                    verdict.owner, event = record.owner, replace(event, owner=record.owner)
            elif await self._is_in_use(subject.type):
                self._hand_over(verdict, row, subject.type)
                return
        if (pair := (event.name, event.owner)) not in self._routes:
            self._routes |= await pending.routes(self._db, {pair})
        payload = payloads.decode(event.payload)
        for route in self._routes[pair]:
            if unrouted and route.armed_at <= row.happened_at:
                own = replace(row, definition_id=route.definition_id, failures=0, last_error=None)
            elif route.definition == taken.definition:
                own = row
            else:
                continue
            with self._containing(verdict, own, route.definition):
                await self._route(verdict, own, route, event, payload)

    async def _route(
        self, verdict: Verdict, row: Pending, route: Route, event: Emitted, payload: Json
    ) -> None:
        version = await self._programs.get(route.version_id)
        subject = Subject.from_key(event.subject) if version.subject_type else None
        if subject and subject.type != version.subject_type:
            return
        if subject and subject.type not in self._registry.subjects:
            self._hand_over(verdict, row, subject.type)
            return
        data = {"event": event.name, "payload": payload}
        candidate = Candidate(version, event.owner, subject, payload, data, event.by)
        # Before the debounce, so that an event which would start nothing replaces none that would.
        if not (vetted := await self._vetter.vet(candidate, row.due_at)):
            return
        trigger = version.trigger
        debounce = trigger.debounce if isinstance(trigger, EventTrigger) else None
        if debounce and debounce.seconds and row.quiet_at is None:
            quiet_at = debounce.after(row.happened_at, version.program.zone)
            address = f"s:{event.subject}" if event.subject else event.address
            series = f"{len(event.owner)} {event.owner} {address or ''}"
            verdict.later.append(replace(row, due_at=quiet_at, quiet_at=quiet_at, series=series))
        else:
            verdict.starts.append((vetted, row))

    async def _is_in_use(self, subject_type: str) -> bool:
        """A type that no app has registered is only an address, and its events have no owner."""
        if subject_type not in self._in_use:
            lane = subject_lane(subject_type)
            self._in_use[subject_type] = await pending.in_use(self._db, subject_type, lane)
        return self._in_use[subject_type]

    def _hand_over(self, verdict: Verdict, row: Pending, subject_type: str) -> None:
        verdict.later.append(replace(row, lane=subject_type))
        self._troubles[
            'This app has no subject type "%s", so events about one are left for a worker that '
            "has it and the role timers.",
            subject_type,
        ] += 1
