"""Sweeping a table for rows to prune, at a cost that does not grow with the rows that are kept.

A sweep goes on in key order from where it last stopped, so it meets each row once, when that has
become old enough. For the rows that it had to keep, it begins a new lap from the first. A lap has
to be earned: by as many new rows as the last lap kept, or else by time.
"""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from durable.store import sweeps
from durable.store.database import Database

_REST_PER_KEPT_ROW = timedelta(milliseconds=10)  # A million are looked at again every three hours.


@dataclass(frozen=True, slots=True)
class Stretch:
    """A page of rows that has been dealt with: its last key, its length, and how many stay."""

    last: str
    seen: int
    kept: int


async def sweep(
    db: Database,
    name: str,
    every: timedelta,
    stretches: Callable[[datetime, str | None], AsyncIterator[Stretch]],
) -> float:
    """Go on pruning, unless some worker has within `every`, and return the seconds to rest."""
    if place := await sweeps.take(db, name, every):
        rested = place.now - place.lapped_at >= place.kept * _REST_PER_KEPT_ROW
        if rested or place.fresh >= place.kept:
            place.lapped_at, place.kept, place.fresh, place.position = place.now, 0, 0, None
        lapping = place.position is None
        async for stretch in stretches(place.now, place.position):
            place.position = stretch.last
            if lapping:
                place.kept += stretch.kept
            else:
                place.fresh += stretch.seen
            await sweeps.save(db, place, every)
        await sweeps.save(db, place, every)
    return every.total_seconds()
