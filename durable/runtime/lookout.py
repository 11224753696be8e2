"""Finding the stored event that a parked instance should take."""

from datetime import datetime
from functools import partial
from time import monotonic
from zoneinfo import ZoneInfo

from durable import payloads
from durable.graph.conditions import compile_filter
from durable.graph.scope import Scope
from durable.machine.records import Listener, Parking
from durable.machine.state import State
from durable.machine.waking import Match
from durable.runtime.batching import Batcher
from durable.runtime.clock import DatabaseClock
from durable.runtime.outages import persist
from durable.store import events
from durable.store.database import Database
from durable.store.events import Candidate, Look
from durable.store.waits import ancestors_heard

_FILTERED_PAGE = 50


class Lookout:
    """Looks for the events of many instances in one statement."""

    def __init__(self, db: Database, clock: DatabaseClock) -> None:
        self._db = db
        self._clock = clock
        self._looks = Batcher(self._look)

    async def oldest_match(
        self, owner: str, parking: Parking, state: State, zone: ZoneInfo
    ) -> tuple[datetime, Match | None]:
        """Return a time up to which no event was missed, and the oldest that any listener takes."""
        answers = [
            await self._first_match(owner, listener, parking.opened_at, state, zone)
            for listener in parking.listeners
        ]
        matches = [match for _, match in answers if match]
        oldest = min(matches, key=lambda match: (match.sent_at, match.event_id), default=None)
        return answers[0][0], oldest

    def close(self) -> None:
        """Stop looking."""
        self._looks.close()

    async def _first_match(
        self, owner: str, listener: Listener, opened_at: datetime, state: State, zone: ZoneInfo
    ) -> tuple[datetime, Match | None]:
        accepts = None if listener.where is None else compile_filter(listener.where, zone)
        most = _FILTERED_PAGE if accepts else 1
        after, complete_at = (listener.since, 0), None
        lineage = state.instance_id, *ancestors_heard(listener, state.origin.ancestors)
        while True:
            look = Look(lineage, owner, listener, opened_at, after, most)
            now, page = await persist(partial(self._looks.submit, look))
            complete_at = complete_at or now
            for event in page:
                payload = payloads.decode(event.payload)
                if accepts is None or accepts(_with_trigger(state, payload)):
                    return complete_at, Match(
                        listener.key, event.id, event.sent_at, payload, event.by, event.trace
                    )
            if len(page) < most:
                return complete_at, None
            after = page[-1].sent_at, page[-1].id

    async def _look(self, looks: list[Look]) -> list[tuple[datetime, list[Candidate]]]:
        asked_at = monotonic()
        now, pages = await events.look(self._db, looks)
        self._clock.observe(now, asked_at)
        return [(now, page) for page in pages]


def _with_trigger(state: State, payload: payloads.Json) -> Scope:
    return Scope(
        instance_id=state.instance_id,
        input=state.input,
        trigger=payload,
        vars=state.vars,
        outputs=state.outputs,
        errors=state.errors,
    )
