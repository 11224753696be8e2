"""Erasing an owner while workers run.

The owner is paused first, so that its work cannot multiply. Each batch commits on its own, and an
erase that is cut short is finished by the next.
"""

import asyncio
from collections.abc import Callable
from time import monotonic

import asyncpg

from durable.errors import DurableError
from durable.runtime.operations.interventions import Interventions
from durable.runtime.programs import Programs
from durable.runtime.triggers.arming import rearm
from durable.store import deleting, owners
from durable.store.database import Database
from durable.store.hints import Hint
from durable.store.tables import OF_DEFINITIONS, OF_OWNER

PATIENCE_SECONDS = 60.0
_PAUSE_SECONDS = 0.02


async def erase(db: Database, programs: Programs, owner: str, hint: Callable[[Hint], None]) -> int:
    """Delete all that belongs to an owner, and count its instances."""
    await owners.pause(db, owner)
    hint(Hint.HELD)
    erased, progress_at = 0, monotonic()
    while True:
        # What was under way during one round is found by the next.
        try:
            await _outwait_writers(db, owner)
            if found := await owners.delete_rows(db, owner, OF_OWNER):
                progress_at = monotonic()
            async for ids in owners.instance_batches(db, owner):
                found += len(ids)
                if count := await _erase_instances(db, programs, ids, hint):
                    erased, progress_at = erased + count, monotonic()
                elif monotonic() > progress_at + PATIENCE_SECONDS:
                    raise _held_up(owner, f"An open transaction has locked instance {ids[0]}")
            # Only now: a running parent would fail for want of its child, and begin to compensate.
            found += await _retire_definitions(db, owner)
            if not found and not await owners.delete_rows(db, owner, OF_DEFINITIONS):
                break
        except asyncpg.DeadlockDetectedError:
            pass  # The batch was rolled back so that a worker's transaction could go first.
        await asyncio.sleep(_PAUSE_SECONDS)
    await owners.resume(db, owner)
    return erased


async def _retire_definitions(db: Database, owner: str) -> int:
    count = 0
    while True:
        async with db.transaction() as conn:
            retired = await owners.retire_some(db, owner, conn)
            for definition_id in retired:
                await rearm(db, conn, definition_id)
        if not retired:
            return count
        count += len(retired)


async def _outwait_writers(db: Database, owner: str) -> None:
    """A start in a caller's open transaction would otherwise outlive the version that it is on."""
    writers, deadline = await owners.open_writers(db), monotonic() + PATIENCE_SECONDS
    while left := writers and writers.keys() & await owners.open_writers(db):
        if monotonic() > deadline:
            process = f"PostgreSQL process {writers[left.pop()]}"
            raise _held_up(owner, f"{process} has a start or an event in an open transaction")
        await asyncio.sleep(_PAUSE_SECONDS)


async def _erase_instances(
    db: Database, programs: Programs, ids: list[str], hint: Callable[[Hint], None]
) -> int:
    for child in await owners.children_of_others(db, ids):
        await Interventions(db, programs).terminate(child, None)  # So that its parent hears.
    async with db.transaction() as conn:
        deleted = await deleting.delete_instances(db, ids, conn)
    for what in (Hint.HELD, Hint.FANS, Hint.ENDED):
        hint(what)
    return len(deleted)


def _held_up(owner: str, cause: str) -> DurableError:
    return DurableError(
        f'{cause}, so "{owner}" is not wholly erased. It stays paused. '
        "Erase it again once that transaction has ended."
    )
