"""Events that an operator adds to a history, with no worker involved."""

from collections.abc import Callable
from datetime import datetime

from durable.errors import NotRetryable
from durable.machine import events
from durable.machine.replay import fold
from durable.machine.state import Stage
from durable.runtime import listeners
from durable.runtime.programs import Programs
from durable.steps import approving
from durable.steps.announcements import Occasion
from durable.store import commits, histories, outbox, queue
from durable.store.commits import Commit, Move
from durable.store.database import Connection, Database


async def terminate(db: Database, programs: Programs, instance_id: str) -> bool:
    """End a live instance where it stands. False if it is not live."""
    async with db.transaction() as conn:
        if hold := await queue.lock(db, instance_id, conn):
            await _append(db, programs, hold, events.Terminated, conn)
            await queue.cancel_children(db, instance_id, conn)
            await approving.abandon_open(db, conn, instance_id, "Its instance was terminated.")
    return hold is not None


async def retry(db: Database, programs: Programs, instance_id: str) -> None:
    """Queue a failed instance's last visit again, or raise `NotRetryable`."""
    async with db.transaction() as conn:
        hold = await queue.reopen(db, instance_id, conn)
        if hold is None:
            raise NotRetryable(f"Instance {instance_id} has not failed, so it cannot be retried.")
        await _append(db, programs, hold, events.Retried, conn)


async def _append(
    db: Database,
    programs: Programs,
    hold: queue.Hold,
    make_event: Callable[[datetime], events.Event],
    conn: Connection,
) -> None:
    stored = await histories.load(db, hold.id, conn=conn)
    assert stored is not None
    if stored.awaited and make_event is events.Retried:
        raise NotRetryable(
            f"Instance {hold.id} is a child whose parent, {stored.parent_id}, has been told of its "
            "failure and has moved on. Start it anew."
        )
    compiled = await programs.get(stored.version_id, conn)
    event = make_event(await queue.now(db, conn))
    state = fold(compiled.program, [*stored.events, event], stored.snapshot).state
    ended = state.stage is Stage.ENDED
    commit = Commit(
        hold.id,
        hold.epoch,
        hold.seq,
        hold.seq + 1,
        events.encode_events([event]),
        state.node,
        move=Move.END if ended else Move.REQUEUE,
        waits=[],
        ending=state.ending if ended else None,
    )
    await commits.commit(db, [commit], conn)
    for notice in listeners.notices(event, state, list(Occasion)):
        await outbox.announce(db, hold.id, notice, conn)
