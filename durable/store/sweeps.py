"""Where each sweep through a table stands.

A worker takes a row by pushing its `due_at` ahead, which only spares the others the same work.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from durable.store.database import Database

_TAKE = """
INSERT INTO durable.sweeps AS s (name, due_at, lapped_at)
VALUES ($1, durable.now() + $2, durable.now())
ON CONFLICT (name) DO UPDATE SET due_at = excluded.due_at WHERE s.due_at <= durable.now()
RETURNING name, durable.now(), lapped_at, kept, fresh, position
"""
_SAVE = """
UPDATE durable.sweeps
SET due_at = durable.now() + $2, lapped_at = $3, kept = $4, fresh = $5, position = $6
WHERE name = $1
"""


@dataclass(slots=True)
class Place:
    """A sweep that a worker has taken at `now`, and moves on."""

    name: str
    now: datetime
    lapped_at: datetime
    kept: int
    fresh: int
    position: str | None


async def take(db: Database, name: str, hold: timedelta) -> Place | None:
    """Take a sweep, if it is due."""
    rows = await db.fetch(_TAKE, name, hold)
    return Place(*rows[0]) if rows else None


async def save(db: Database, place: Place, due_in: timedelta) -> None:
    """Store how far a sweep has got."""
    progress = place.lapped_at, place.kept, place.fresh, place.position
    await db.fetch(_SAVE, place.name, due_in, *progress)
