"""The service that turns schedules' due slots into pending starts."""

import asyncio
import logging
from datetime import datetime, timedelta
from time import monotonic
from typing import TYPE_CHECKING

from pydantic import ValidationError

from durable import payloads
from durable.graph.schedules import latest_slot, next_slot
from durable.graph.triggers import ScheduleTrigger
from durable.machine.records import Subject
from durable.runtime.programs import Compiled
from durable.runtime.service import LOCKED_SECONDS, POLL_SECONDS
from durable.runtime.setbacks import backoff, cause, stored_cause
from durable.runtime.telemetry.logs import Private
from durable.runtime.triggers.vetting import HOLD, LOAD_SECONDS, REFUSALS, TURN_SECONDS, Vetter
from durable.store.hints import Hint
from durable.store.triggers import due, overlap, schedules
from durable.store.triggers.refusals import Refusal
from durable.store.triggers.schedules import Position

if TYPE_CHECKING:
    from durable.runtime.engine import Engine

log = logging.getLogger("durable.worker")

ON_TIME = timedelta(minutes=1)
"""A slot that no worker has reached by then counts as missed, for `"catch_up": "none"`."""

_BATCH = 200
_ROUNDS = 100  # Slots or pages in one schedule's turn.
_STARTS = 500  # A turn ends with the page in which it reaches this.
_PATIENCE = 11  # Failures of a loader to sit out. Their backoffs come to about half an hour.


async def fire_slots(engine: "Engine") -> float:
    """Move one batch of due schedules on, and return the seconds to rest."""
    db, lanes = engine.db, due.lanes_of(engine.app.registry.subjects)
    if (seconds := await due.seconds_to_slot(db, lanes)) > 0:
        return min(seconds, POLL_SECONDS)
    positions = await schedules.take(db, lanes, _BATCH, HOLD)
    deadline = monotonic() + TURN_SECONDS
    for position in positions:
        if monotonic() < deadline:  # The rest are saved as they were, and so come first next time.
            await _take_turn(engine, position, deadline)
    if positions:
        await schedules.save(db, positions)
        between = (p for p in positions if p.in_line and p.scanned is None)
        await overlap.tidy(db, [position.definition_id for position in between])
    released = await overlap.release(db, 2 * _STARTS)
    if released or any(position.chosen for position in positions):
        engine.hint(Hint.TRIGGERS)
    return 0 if positions or released else LOCKED_SECONDS


async def _take_turn(engine: "Engine", position: Position, deadline: float) -> None:
    name = f"version {position.version_id}"
    try:
        version = await engine.programs.get(position.version_id)
        name = _name(version, position)
        await _Turn(engine, position, version).take(deadline)
    except Exception as error:
        position.failures += 1
        position.last_error = stored_cause(error, engine.db)
        position.due_at = position.now + backoff(position.failures)
        log.warning(
            "The schedule of %s failed with %s, and will go on from there.",
            name,
            Private(cause(error)),
        )
    else:
        # With more to do, it goes behind the other schedules that are due.
        position.due_at = position.next_slot and max(position.next_slot, position.now)


class _Turn:
    """Moves one schedule on by a bounded amount. Its position is fit to save at every `await`."""

    def __init__(self, engine: "Engine", position: Position, version: Compiled) -> None:
        assert isinstance(version.trigger, ScheduleTrigger)
        self._engine = engine
        self._at = position
        self._version = version
        self._trigger = version.trigger
        self._zone = version.program.zone
        self._limit = version.trigger.for_each.limit if version.trigger.for_each else None
        position.in_line = version.trigger.overlap != "allow"

    async def take(self, deadline: float) -> None:
        at = self._at
        for _ in range(_ROUNDS):
            if at.scanned is None:
                self._begin()
            if at.scanned is None or at.next_slot is None:
                return
            if await self._go_through_page(at.next_slot):
                at.scanned, at.failures = None, 0
                at.next_slot = self._after(at.next_slot)
            if len(at.chosen) + len(at.refused) >= _STARTS or monotonic() > deadline:
                return

    def _begin(self) -> None:
        """Begin the slot that `catch_up` chooses among those that are due, if any."""
        at, catch_up = self._at, self._trigger.catch_up
        slot = at.next_slot
        if slot is None or slot > at.now:
            return
        if catch_up != "all" and self._is_overtaken(slot):
            slot = latest_slot(self._trigger, self._zone, at.now) or slot
        if catch_up == "none" and at.now - slot > ON_TIME:
            at.next_slot = self._after(at.now)
            return
        at.next_slot = at.last_slot = slot
        at.scanned, at.starts, at.cut_short, at.failures, at.last_error = "", 0, False, 0, None

    async def _go_through_page(self, slot: datetime) -> bool:
        """Choose among the next subjects, or the one start without any. True if that is all."""
        engine, at = self._engine, self._at
        keys = await self._next_keys()
        busy: set[str] = set()
        if keys and self._trigger.overlap == "skip":
            busy = await overlap.busy(engine.db, at.definition_id, keys)
            busy.update(key for _, key in at.chosen)
        vetter = Vetter(engine.db, engine.app.registry, engine.once_db.lend)
        deadline = monotonic() + TURN_SECONDS
        for key in keys:
            if key not in busy and await self._is_chosen(vetter, slot, key):
                if self._limit and at.starts >= self._limit:
                    at.cut_short = True
                    log.warning(
                        "The slot %s of %s stopped at its limit of %d, and more subjects match.",
                        slot.isoformat(),
                        _name(self._version, at),
                        self._limit,
                    )
                    return True
                at.chosen.append((slot, key))
                at.starts += 1
            at.scanned = key
            if monotonic() > deadline:
                break
        return not any(keys)

    async def _next_keys(self) -> list[str]:
        kind, after = self._version.subject_type, Subject.from_key(self._at.scanned or None)
        if after and after.type != kind:  # It was published for another type in mid-slot.
            return []
        if kind is None:
            return [""]
        subject_type = self._engine.app.registry.subjects[kind]
        async with self._engine.once_db.lend() as db, asyncio.timeout(LOAD_SECONDS):
            ids = await subject_type.page(db, self._at.owner or None, after.id if after else None)
        return [Subject(kind, id).key for id in dict.fromkeys(ids)]

    async def _is_chosen(self, vetter: Vetter, slot: datetime, key: str) -> bool:
        at = self._at
        try:
            subject = Subject.from_key(payloads.check_name(key, "The subject") if key else None)
            return await vetter.for_slot(self._version, at.owner, slot, subject) is not None
        except REFUSALS as error:
            at.last_error = stored_cause(error, self._engine.db)
            # The key itself may be what was refused, as text that PostgreSQL cannot hold.
            named = payloads.storable(key, 1_000).replace("\0", "\\0") or None
            definition, owner = self._version.definition, vetter.owner_of(key, at.owner)
            at.refused.append(Refusal(definition, owner, None, named, None, slot, at.last_error))
            about = f" for {key!r}" if key else ""
            name = _name(self._version, at)
            why = Private(cause(error))
            log.warning("The slot %s did not start %s%s. %s", slot, name, about, why)
            return False
        except Exception as error:
            # Its pending start asks again, and the other subjects need not wait for that. But it
            # would use up a place under a limit, so there an outage is first sat out for a while.
            waits = self._limit and at.failures < _PATIENCE and not self._is_overtaken(slot)
            if waits and not isinstance(error, ValidationError):
                raise
            at.last_error = stored_cause(error, self._engine.db)
            return True

    def _is_overtaken(self, slot: datetime) -> bool:
        following = self._after(slot)
        return following is not None and following <= self._at.now

    def _after(self, instant: datetime) -> datetime | None:
        return next_slot(self._trigger, self._zone, instant)


def _name(version: Compiled, position: Position) -> str:
    whose = f' of the owner "{position.owner}"' if position.owner else ""
    return f'"{version.definition}"{whose}'
