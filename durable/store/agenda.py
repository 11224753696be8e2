"""All that is waiting to be done, for a test that does it one thing at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from durable.store.database import Database
from durable.store.hints import Hint
from durable.store.queue import PAUSED
from durable.store.triggers import due

_DUTIES = {
    Hint.EVENTS: "(SELECT durable.now() FROM durable.deliveries LIMIT 1)",
    Hint.FANS: "(SELECT durable.now() FROM durable.fan_words LIMIT 1)",
    Hint.TIMERS: "(SELECT min(due_at) FROM durable.waits)",
    Hint.ADMISSIONS: "(SELECT min(due_at) FROM durable.admissions)",
    Hint.TRIGGERS: due.NEXT_START,
    Hint.SLOTS: due.NEXT_SLOT,
    Hint.OUTBOX: "(SELECT min(due_at) FROM durable.outbox WHERE topic = ANY($2::text[]))",
}
_READ = f"SELECT durable.now(), {', '.join(_DUTIES.values())}"
# The order of a claim, with no ties: on a stopped clock, those would fall by where rows lie.
_READY = f"""
SELECT instance_id::text, step_type FROM durable.queue q
WHERE ready_at IS NOT NULL AND step_type = ANY($1::text[]) AND NOT {PAUSED}
ORDER BY priority DESC, started DESC, ready_at, instance_id LIMIT $2
"""


@dataclass(frozen=True, slots=True)
class Agenda:
    """When each service, named by its hint, next has work. None is never."""

    now: datetime
    duties: dict[Hint, datetime | None]

    def is_due(self, hint: Hint) -> bool:
        """Say whether a service has work now. One that is not listed may have."""
        instant = self.duties.get(hint, self.now)
        return instant is not None and instant <= self.now

    def later(self) -> list[datetime]:
        """List the instants that are still to come."""
        return [instant for instant in self.duties.values() if instant and instant > self.now]


async def read(db: Database, subject_types: Iterable[str], topics: Sequence[str]) -> Agenda:
    """Read the agenda of a worker that has these subject types and outbox topics."""
    ((now, *instants),) = await db.fetch(_READ, due.lanes_of(subject_types), topics)
    return Agenda(now, dict(zip(_DUTIES, instants, strict=True)))


async def ready(db: Database, lanes: Sequence[str], most: int) -> list[tuple[str, str]]:
    """List the first instances that could be claimed, each with its lane."""
    return [(id, lane) for id, lane in await db.fetch(_READY, lanes, most)]
