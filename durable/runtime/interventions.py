"""Events that an operator adds to a history.

An instance that no worker holds gets them at once. For one that is held they are stored as
requests, which its worker records between two attempts.
"""

from collections.abc import Sequence
from dataclasses import replace

from durable.errors import NotRetryable
from durable.graph.failures import FailureCode
from durable.machine import events
from durable.machine.fans import FanStage
from durable.machine.records import Failure
from durable.machine.replay import fold
from durable.machine.state import Stage
from durable.runtime import listeners, placing
from durable.runtime.programs import Programs
from durable.steps import approving
from durable.steps.announcements import Occasion
from durable.store import commits, fans, histories, outbox, queue
from durable.store.commits import Commit, Move
from durable.store.database import Connection, Database
from durable.store.queue import Hold


class Interventions:
    """Each call is one transaction, which locks its instance."""

    def __init__(self, db: Database, programs: Programs) -> None:
        self._db = db
        self._programs = programs

    async def terminate(self, instance_id: str, by: str | None) -> bool:
        """End a live instance where it stands. False if it is not live."""
        async with self._db.transaction() as conn:
            if hold := await queue.lock(self._db, instance_id, conn):
                now = await queue.now(self._db, conn)
                await self._append(hold, [events.Terminated(now, by)], conn)
                await fans.abandon_latest(self._db, instance_id, conn)
                why = "Its instance was terminated."
                await approving.abandon_open(self._db, conn, instance_id, why)
        return hold is not None

    async def set_paused(self, instance_id: str, paused: bool, by: str | None) -> bool | None:
        """Pause or resume. False if that changes nothing, and None if the instance is not live."""
        db = self._db
        async with db.transaction() as conn:
            hold = await queue.lock(db, instance_id, conn)
            if hold is None:
                return None
            if hold.paused == paused or hold.cancellation:
                return False
            await queue.set_paused(db, instance_id, paused, conn)
            event = (events.Paused if paused else events.Resumed)(await queue.now(db, conn), by)
            if hold.taken or hold.requests:
                await queue.add_request(db, instance_id, events.encode_events([event]), conn)
            else:
                await self._append(hold, [event], conn)
        return True

    async def retry(self, instance_id: str, failure: Failure | None, by: str | None) -> None:
        """Queue a failed instance's last visit again, or raise `NotRetryable`."""
        db = self._db
        async with db.transaction() as conn:
            family = await fans.lock_for_child(db, instance_id, conn)
            hold = (await queue.reopen(db, [instance_id], conn)).get(instance_id)
            if hold is None or failure is None:
                raise NotRetryable(
                    f"Instance {instance_id} has not failed, so it cannot be retried."
                )
            undoing = failure.code == FailureCode.COMPENSATION_FAILED
            if family and family.fan.stage is not FanStage.OPEN and not undoing:
                raise NotRetryable(
                    f"Instance {instance_id} is a child whose parent has been told of its failure "
                    f"and has moved on. If that failed too, retry it: {family.parent_id}."
                )
            await self._append(hold, [events.Retried(await queue.now(db, conn), by)], conn)
            if family:
                family.fan.live += 1
                await fans.save(db, [family], [], conn)

    async def serve_requests(self, instance_id: str, epoch: int) -> None:
        """For the worker that holds an instance: record its requests, and let go of it."""
        db = self._db
        async with db.transaction() as conn:
            hold = await queue.lock(db, instance_id, conn)
            if hold and hold.epoch == epoch:
                now = await queue.now(db, conn)
                asked = [event for text in hold.requests for event in events.decode_events(text)]
                await queue.clear_requests(db, instance_id, conn)
                await self._append(hold, [replace(event, at=now) for event in asked], conn)

    async def _append(self, hold: Hold, new: Sequence[events.Event], conn: Connection) -> None:
        db = self._db
        stored = await histories.load(db, hold.id, conn=conn)
        assert stored is not None
        compiled = await self._programs.get(stored.version_id, conn)
        interpreter = fold(compiled.program, stored.events, stored.snapshot)
        state, now = interpreter.state, new[0].at
        if state.stage is Stage.ENDED and not isinstance(new[0], events.Retried):
            new = [events.Recalled(now, undo=hold.cancellation is not None), *new]
        for event in new:
            for notice in listeners.notices(event, state, list(Occasion)):
                await outbox.announce(db, hold.id, notice, conn)
            interpreter.apply(event)
        ended = state.stage is Stage.ENDED
        commit = Commit(
            hold.id,
            hold.epoch,
            hold.seq,
            hold.seq + len(new),
            events.encode_events(list(new)),
            state.node,
            waiting=state.stage in (Stage.PARKED, Stage.BACKING_OFF),
            move=Move.END if ended else Move.SLEEP if state.paused else Move.REQUEUE,
            step_type="",
            waits=placing.wait_rows(state, now),
            ending=state.ending if ended else None,
        )
        await commits.commit(db, [commit], conn)
