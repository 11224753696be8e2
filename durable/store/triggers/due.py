"""When the triggers next have work, for a worker with certain subject types."""

from collections.abc import Iterable

from durable.store.database import Database
from durable.store.triggers.overlap import FREE
from durable.store.triggers.pending import SETTLED
from durable.store.triggers.refusals import NEXT_EXPIRY
from durable.store.triggers.schedules import SERVED

NEXT_START = f"""(
    SELECT min(p.due_at) FROM unnest($1::text[]) AS l (lane) CROSS JOIN LATERAL (
        SELECT due_at FROM durable.pending_starts WHERE lane = l.lane AND {SETTLED}
        ORDER BY due_at LIMIT 1
    ) p
)"""
NEXT_SLOT = f"""least(
    (SELECT due_at FROM durable.schedules s WHERE due_at IS NOT NULL AND {SERVED}
     ORDER BY due_at LIMIT 1),
    CASE WHEN EXISTS ({FREE} OFFSET 0) THEN durable.now() END
)"""
_SECONDS = "SELECT coalesce(extract(epoch FROM {} - durable.now())::float8, 'infinity')"
_START_IN = _SECONDS.format(f"least({NEXT_START}, {NEXT_EXPIRY})")
_SLOT_IN = _SECONDS.format(NEXT_SLOT)


def lanes_of(subject_types: Iterable[str]) -> list[str]:
    """Return the lanes that a worker with these subject types serves."""
    return ["", *subject_types]


async def seconds_to_start(db: Database, lanes: list[str]) -> float:
    """Return how long it is until a pending start is due or a refusal old. It may be for ever."""
    return float((await db.fetch(_START_IN, lanes))[0][0])


async def seconds_to_slot(db: Database, lanes: list[str]) -> float:
    """Return how long it is until a schedule has work, which may be for ever."""
    return float((await db.fetch(_SLOT_IN, lanes))[0][0])
