"""Retrying or upgrading many instances in one transaction.

A batch takes only the plain cases: a short history, which nothing else has locked, and no refusal.
It leaves the others untouched, for `Interventions` to take singly or to say why it will not.
"""

from collections.abc import Sequence
from contextlib import suppress

from durable.errors import DurableError
from durable.machine import events
from durable.machine.replay import fold
from durable.machine.state import Stage
from durable.runtime.operations.amending import Amendment, commit_all
from durable.runtime.programs import Compiled, Programs
from durable.store import histories, instances, queue
from durable.store.database import Database


async def retry(db: Database, programs: Programs, ids: Sequence[str], by: str | None) -> list[str]:
    """Retry failed instances that no parent waits for, and return the ids of those retried."""
    async with db.transaction() as conn:
        locked = await instances.lock_failed_alone(db, ids, conn)
        event, accepted = events.Retried(await queue.now(db, conn), by), {}
        for stored in await histories.load_short(db, locked, conn):
            with suppress(DurableError):  # Reopening cannot be undone for one alone, so try first.
                version = await programs.get(stored.version_id, conn)
                fold(version.program, stored.events).apply(event)
                accepted[stored.id] = stored, version
        amendments = [
            Amendment(db, programs, conn, hold, *accepted[id], event.at)
            for id, hold in (await queue.reopen(db, list(accepted), conn)).items()
        ]
        for amendment in amendments:
            await amendment.add(event)
        await commit_all(db, amendments, conn)
    return list(accepted)


async def upgrade(
    db: Database, programs: Programs, ids: Sequence[str], target: Compiled, by: str | None
) -> list[str]:
    """Upgrade live instances that no worker holds, and return the ids of those that moved."""
    async with db.transaction() as conn:
        holds, moved = await queue.lock_idle(db, ids, conn), {}
        now = await queue.now(db, conn)
        for stored in await histories.load_short(db, list(holds), conn):
            with suppress(DurableError):
                current = await programs.get(stored.version_id, conn)
                amendment = Amendment(db, programs, conn, holds[stored.id], stored, current, now)
                if current.id != target.id and amendment.state.stage is not Stage.ENDED:
                    await amendment.upgrade(
                        events.Upgraded(now, target.number, current.number, by=by)
                    )
                    if amendment.version.id == target.id:  # And not an owner's of that number.
                        moved[stored.id] = amendment
        await commit_all(db, list(moved.values()), conn)
    return list(moved)
