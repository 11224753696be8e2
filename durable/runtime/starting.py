"""Starting instances: checking each against the very version that it starts on."""

import json
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import asyncpg
from opentelemetry.trace import Span

from durable import payloads
from durable.errors import (
    ConfigurationError,
    IdempotencyConflict,
    InvalidInput,
    UnknownDefinition,
    UnknownSubject,
    did_you_mean,
)
from durable.graph.conditions import compile_condition
from durable.graph.failures import EvaluationError
from durable.graph.scope import Scope
from durable.graph.triggers import EventTrigger, ScheduleTrigger, WebhookTrigger
from durable.graph.values import compile_value
from durable.machine.records import Subject
from durable.machine.slots import Slot
from durable.payloads import Json
from durable.runtime.facts import FactSource, Lend
from durable.runtime.programs import Compiled, Programs
from durable.runtime.telemetry import tracing
from durable.steps.registry import Registry
from durable.steps.results import Fail, Retry
from durable.steps.subjects import Record
from durable.store import definitions, queue, starts
from durable.store.database import Connection, Database
from durable.store.drivers import Joined
from durable.store.hints import Hint, Rider
from durable.store.starts import Start, Terms


class Starter:
    """Starts definitions by key, for callers and for `start_workflow`."""

    def __init__(
        self, db: Database, programs: Programs, registry: Registry, hint: Callable[[Hint], None]
    ) -> None:
        self._hint = hint
        self._db = db
        self._programs = programs
        self._registry = registry
        self._current: dict[tuple[str, str], int] = {}
        """By owner and key. A start checks its entry in the statement that uses it."""

    async def start(
        self,
        terms: Terms,
        inputs: Sequence[Json],
        *,
        key: str | None = None,
        subject: Subject | None = None,
        conn: "Connection | None" = None,
        rider: Rider | None = None,
    ) -> list[str]:
        """Start an instance for each input, all or none. A `key` goes with a single input."""
        try:
            if subject:
                terms = await self.with_subject_owner(terms, subject, conn)
            if ids := await self._insert(terms, inputs, key, subject, conn, rider):
                return ids
        except (InvalidInput, UnknownDefinition, UnknownSubject):
            # A repeat gets its instance even if the definition or the subject has since changed.
            if not (key and await starts.find_by_key(self._db, terms, key, conn)):
                raise
        first = await starts.find_by_key(self._db, terms, key, conn) if key else None
        return [_repeat(first, inputs[0], subject)] if first else []

    async def rehearse(
        self, version: Compiled, terms: Terms, input: Json, key: str | None, subject: Subject | None
    ) -> str:
        """Raise what `start` would on this version, and return the owner that it would be for."""
        if first := key and await starts.find_by_key(self._db, terms, key, None):
            _repeat(first, input, subject)
            return terms.owner
        if subject:
            terms = await self.with_subject_owner(terms, subject, None)
        await self.admit(version, terms, [input], subject, None)
        return terms.owner

    async def current(self, owner: str, key: str, conn: "Connection | None") -> Compiled:
        """Return the version that a start would use now, or raise `UnknownDefinition`."""
        version_id = await definitions.current_version(self._db, owner, key, conn)
        if version_id is None:
            if idle := await definitions.find(self._db, owner, key, conn):
                remedy = "Activate it" if idle.summary.status == "retired" else "Publish its draft"
                raise UnknownDefinition(f'The definition "{key}" is not active. {remedy} first.')
            known = await definitions.active_keys(self._db, owner, conn)
            raise UnknownDefinition(
                f'No active definition has the key "{key}".{did_you_mean(key, known)} '
                "Publish one with `durable publish` or `await client.publish(key, graph)`."
            )
        self._current[owner, key] = version_id
        return await self._programs.get(version_id, conn)

    async def load_subject(
        self, subject: Subject, owner: str, conn: "Connection | None"
    ) -> Record | None:
        """Load a subject as an owner sees it, or raise `UnknownSubject`.

        None means that only a worker can tell: this process lacks the subject type, or the record
        may be hidden in another driver's open transaction.
        """
        subject_type = self._registry.subjects.get(subject.type)
        if subject_type is None:
            return None
        own = _if_asyncpg(conn)
        async with self._lend(own)() as db:
            record = await subject_type.read_as(db, subject.id, owner or None)
        if record is None and own is conn:
            raise UnknownSubject(f'No {subject.type} has the id "{subject.id}".')
        return record

    async def with_subject_owner(
        self, terms: Terms, subject: Subject, conn: "Connection | None"
    ) -> Terms:
        """Give instances that would have no owner their subject's."""
        if record := await self.load_subject(subject, terms.owner, conn):
            return replace(terms, owner=terms.owner or record.owner or "")
        known = self._registry.subjects.get(subject.type)
        if terms.owner or (known and not known.owner_field):
            return terms
        if await definitions.is_overridden(self._db, terms.definition, conn):
            why = f'Some owners have their own "{terms.definition}"'
        elif (await self.current("", terms.definition, conn)).program.concurrency:
            why = f'Each owner has its own settings.concurrency in "{terms.definition}"'
        else:
            return terms
        raise InvalidInput(
            f"{why}, and this client cannot load the {subject.type} to see whose it is. "
            "Give it the app, or start through `client.for_owner(owner)`."
        )

    async def _insert(
        self,
        terms: Terms,
        inputs: Sequence[Json],
        key: str | None,
        subject: Subject | None,
        conn: "Connection | None",
        rider: Rider | None,
    ) -> list[str]:
        """Return the new ids, or none if the key has been used."""
        texts = [payloads.encode(input) for input in inputs]
        payloads.check_bulk(texts, "inputs")
        rows = [new_start(text, key, subject) for text in texts]
        spans = _open_start_spans(terms.definition, rows) if conn is None else []
        cached = self._current.get((terms.owner, terms.definition)) if inputs else None
        current = partial(self.current, terms.owner, terms.definition, conn)
        version = await (self._programs.get(cached, conn) if cached else current())
        while True:
            try:
                admitted = await self.admit(version, terms, inputs, subject, conn)
            except InvalidInput:
                if version.id == (version := await current()).id:
                    raise
                continue
            for row, (trigger, slot) in zip(rows, admitted, strict=True):
                row.trigger, row.slot = trigger, slot
            created = await starts.insert(self._db, terms, version.id, rows, conn, rider)
            if len(created) == len(rows):
                if terms.due_at or version.program.concurrency:
                    self._hint(Hint.ADMISSIONS)
                for span in spans:
                    span.end()
                return [row.id for row in rows]
            if key and await starts.find_by_key(self._db, terms, key, conn):
                return []
            version = await current()

    async def admit(
        self,
        version: Compiled,
        terms: Terms,
        inputs: Sequence[Json],
        subject: Subject | None,
        conn: "Connection | None",
    ) -> list[tuple[str, str | None]]:
        """Return each input's encoded trigger data and its slot, or raise `InvalidInput`."""
        program, trigger = version.program, version.trigger
        plain = trigger.trigger == "manual" and not (trigger.condition or program.concurrency)
        now = None if plain else await queue.now(self._db, _if_asyncpg(conn))
        admitted: list[tuple[str, str | None]] = []
        which = ""
        try:
            check_start(version, subject, terms.by)
            for index, input in enumerate(inputs):
                which = f" with inputs[{index}]" if len(inputs) > 1 else ""
                version.check_input(input)
                data = by_hand(version, input, now) if now else {}
                slot = None
                if now:
                    owner, lend = terms.owner or None, self._lend(conn)
                    source = FactSource(self._registry, program, lend, now, owner, subject)
                    if trigger.condition and not await meets(
                        trigger.condition, source, input, data
                    ):
                        raise InvalidInput("It does not meet the trigger's condition.")
                    slot = await slot_for(version, source, input, data)
                admitted.append((payloads.encode(data), slot))
        except Retry as error:
            raise ConfigurationError(
                f"Starting it needs the app, to read fields. {error}"
            ) from None
        except (InvalidInput, EvaluationError, Fail) as error:
            cause = error if isinstance(error, InvalidInput) else error.message
            raise InvalidInput(f'Cannot start "{version.definition}"{which}. {cause}') from None
        return admitted

    def _lend(self, conn: "Connection | None") -> Lend:
        if conn is None:
            return self._db.lend
        # A condition must see what the caller's transaction has written, whatever its driver.
        lent: Any = _if_asyncpg(conn) or Joined.of(conn)
        return lambda: nullcontext(lent)


def _if_asyncpg(conn: "Connection | None") -> "Connection | None":
    """Other drivers decode JSON and instants in ways of their own, so reads prefer the pool."""
    return conn if isinstance(conn, asyncpg.Connection) else None


def new_start(input: str, key: str | None, subject: Subject | None) -> Start:
    """Return the row of a new instance, whose trace is to hang under the current span."""
    id, trace = starts.new_instance_id(), tracing.inherited()
    return Start(id, input, key, trace, subject.key if subject else None)


def _open_start_spans(definition: str, rows: Sequence[Start]) -> list[Span]:
    """One that is never ended is never exported, so a refusal or a repeat leaves none."""
    if not (tracer := tracing.tracer()):
        return []
    spans = [tracing.start_span(tracer, definition, row.id) for row in rows]
    for row, span in zip(rows, spans, strict=True):
        row.trace = tracing.traceparent(span)
    return spans


def check_start(version: Compiled, subject: Subject | None, by: str | None) -> None:
    """Raise `InvalidInput` unless a version can run for this subject and this user."""
    if version.subject_type != (subject.type if subject else None):
        if version.subject_type is None:
            raise InvalidInput("It takes no subject. Publish it with `subject_type` if it should.")
        raise InvalidInput(f'It needs a subject such as ("{version.subject_type}", id).')
    if version.program.on_behalf and by is None:
        raise InvalidInput("It runs on behalf of a user, so pass that user's id as `by`.")


async def meets(condition: Json, source: FactSource, input: Json, trigger: Json) -> bool:
    """Evaluate a condition for an instance that has not started yet."""
    scope = Scope(input=source.program.complete_input(input), trigger=trigger)
    return await source.evaluate(compile_condition(condition, source.program.zone), scope)


async def slot_for(version: Compiled, source: FactSource, input: Json, trigger: Json) -> str | None:
    """Return the slot that an instance needs under `settings.concurrency`, if it needs one."""
    if (terms := version.program.concurrency) is None:
        return None
    scope = Scope(input=version.program.complete_input(input), trigger=trigger)
    if source.subject:  # The commonest key, which needs no loader.
        scope.facts["subject.id"] = source.subject.id
    value = await source.evaluate(compile_value(terms.key), scope)
    return Slot.of(terms, source.owner or "", version.definition, value).text


def by_hand(version: Compiled, input: Json, now: datetime) -> Json:
    """Make up the trigger data of a definition that is started by a call, whatever its trigger."""
    match version.trigger:
        case EventTrigger(event=event):
            return {"event": event, "payload": input}
        case WebhookTrigger():
            return {"payload": input}
        case ScheduleTrigger(timezone=timezone):
            return slot_data(now, ZoneInfo(timezone) if timezone else version.program.zone)
    return {}


def slot_data(slot: datetime, zone: ZoneInfo) -> Json:
    """Return a schedule's trigger data: the slot in UTC, and the same instant on the wall clock."""
    return {"slot": slot.isoformat(), "timezone": zone.key, "at": slot.astimezone(zone).isoformat()}


def _repeat(first: Start, input: Json, subject: Subject | None) -> str:
    # As sorted text, because to Python True == 1, and the order of keys means nothing.
    was, now = (json.dumps(each, sort_keys=True) for each in (payloads.decode(first.input), input))
    if was != now or Subject.from_key(first.subject) != subject:
        raise IdempotencyConflict(
            f'The idempotency key "{first.key}" started instance {first.id} with a different '
            f"{'input' if was != now else 'subject'}. Send the same again, or use a new key."
        )
    return first.id
