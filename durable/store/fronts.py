"""Where the live rows begin, in the tables that are worked off from the front.

While an old transaction blocks vacuum, every row that was ever ready, due or undelivered stays in
its index ahead of the live ones, and a scan from the start visits them all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from durable.store.database import Database
from durable.store.queue import PAUSED

_BLOCKER = """
SELECT oldest::text FROM (
    SELECT unnest(ARRAY[backend_xmin, backend_xid]) FROM pg_stat_activity
    WHERE coalesce(datname, current_database()) = current_database()
      AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
    UNION ALL SELECT xmin FROM pg_replication_slots
    UNION ALL SELECT transaction FROM pg_prepared_xacts WHERE database = current_database()
) AS held (oldest)
WHERE oldest IS NOT NULL AND age(oldest) >= $1 ORDER BY age(oldest) DESC LIMIT 1
"""
_FIND = f"""
SELECT least(durable.now(), (
           SELECT min(ready_at) FROM durable.queue q
           WHERE ready_at IS NOT NULL AND step_type = ANY($1) AND NOT {PAUSED})),
       least(durable.now(), (SELECT min(due_at) FROM durable.waits)),
       coalesce((SELECT min(event_id) FROM durable.deliveries),
                (SELECT max(id) FROM durable.events), 0)
"""

BEGINNING = datetime.min.replace(tzinfo=UTC)
"""The driver sends this as minus infinity."""


@dataclass(frozen=True, slots=True)
class Fronts:
    """Where claims, timers and deliveries start to look. By default, at the very beginning."""

    ready_at: datetime = BEGINNING
    due_at: datetime = BEGINNING
    event_id: int = 0


async def blocker(db: Database, least_age: int) -> str | None:
    """Return the transaction id that vacuum cannot pass, if this many have begun since."""
    rows = await db.fetch(_BLOCKER, least_age)
    return rows[0][0] if rows else None


async def find(db: Database, step_types: Sequence[str]) -> Fronts:
    """Pass all the dead rows, once. Only the work that is ready for `step_types` counts."""
    return Fronts(*(await db.fetch(_FIND, step_types))[0])
