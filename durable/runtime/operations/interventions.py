"""Events that an operator adds to a history.

An instance that no worker holds gets them at once. For one that is held they are stored as
requests, which its worker records between two attempts.
"""

from dataclasses import replace
from datetime import datetime
from enum import StrEnum

from durable.errors import NotRetryable, ReplayMismatch, UnknownInstance, UnknownVersion
from durable.graph.failures import FailureCode
from durable.machine import events
from durable.machine.fans import FanStage
from durable.machine.records import Failure
from durable.machine.state import Stage
from durable.runtime.operations.amending import Amendment
from durable.runtime.programs import Programs
from durable.steps import approving
from durable.store import fans, histories, instances, queue, telemetry
from durable.store.database import Connection, Database
from durable.store.queue import Hold


class Upgrade(StrEnum):
    """What came of asking for an upgrade."""

    DONE = "done"
    REQUESTED = "requested"
    """It fits so far. Its worker checks again, and moves it, when the running attempt ends."""
    UNCHANGED = "unchanged"
    """It was on that version already."""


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
                await self._append(hold, events.Terminated(now, by), conn)
                await fans.abandon_latest(self._db, instance_id, conn)
                await telemetry.note_termination(self._db, instance_id, conn)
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
            now = await queue.now(db, conn)
            amendment = await self._amend(hold, now, conn)
            # After a retry of its compensation, only its history says that it is cancelled.
            if paused and amendment.state.cancelled:
                return False
            await queue.set_paused(db, instance_id, paused, conn)
            event = (events.Paused if paused else events.Resumed)(now, by)
            if hold.taken or hold.requests:
                await queue.add_request(db, instance_id, events.encode_events([event]), conn)
            else:
                await amendment.add(event)
                await amendment.commit()
        return True

    async def retry(self, instance_id: str, failure: Failure | None, by: str | None) -> None:
        """Queue a failed instance's last visit again, or raise `NotRetryable`."""
        db = self._db
        async with db.transaction() as conn:
            family = await fans.lock_for_child(db, instance_id, conn)
            hold = (await queue.reopen(db, [instance_id], conn)).get(instance_id)
            if hold is None and await instances.owner_of(db, instance_id, conn) is None:
                raise UnknownInstance(f"Instance {instance_id} has just been deleted.")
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
            if not undoing and await fans.is_lost(db, instance_id, conn):
                raise NotRetryable(
                    f"Instance {instance_id} is a child whose parent has been deleted. "
                    "Start a new instance."
                )
            await self._append(hold, events.Retried(await queue.now(db, conn), by), conn)
            if family and not await fans.withdraw_word(db, family, instance_id, conn):
                family.fan.live += 1
                await fans.save(db, [family], [], conn)

    async def upgrade(
        self, instance_id: str, number: int, by: str | None, *, version_id: int | None = None
    ) -> Upgrade | None:
        """Move an instance to a version, or raise `ReplayMismatch`. None if it is not live.

        With a `version_id`, that must be what the number means to this instance.
        """
        db = self._db
        async with db.transaction() as conn:
            hold = await queue.lock(db, instance_id, conn)
            if hold is None:
                return None
            now = await queue.now(db, conn)
            amendment = await self._amend(hold, now, conn, whole=True)
            current = amendment.version
            target = await self._programs.numbered(current, number, conn)
            if version_id not in (None, target.id):
                raise UnknownVersion(
                    f'Instance {instance_id} runs a different "{current.definition}": an owner\'s '
                    "and the application's have versions of their own. Upgrade it by its id."
                )
            if target.id == current.id and not hold.requests:
                return Upgrade.UNCHANGED
            request = events.Upgraded(now, number, current.number, by=by)
            await amendment.upgrade(request)
            if hold.taken or hold.requests:
                await queue.add_request(db, instance_id, events.encode_events([request]), conn)
                return Upgrade.REQUESTED
            await amendment.commit()
        return Upgrade.DONE

    async def serve_requests(self, instance_id: str, epoch: int) -> None:
        """For the worker that holds an instance: record its requests, and let go of it."""
        db = self._db
        async with db.transaction() as conn:
            hold = await queue.lock(db, instance_id, conn)
            if not (hold and hold.epoch == epoch):
                return
            now = await queue.now(db, conn)
            asked = [event for text in hold.requests for event in events.decode_events(text)]
            await queue.clear_requests(db, instance_id, conn)
            upgrades = any(isinstance(event, events.Upgraded) for event in asked)
            amendment = await self._amend(replace(hold, taken=False), now, conn, whole=upgrades)
            for event in asked:
                if not isinstance(event, events.Upgraded):
                    await amendment.add(replace(event, at=now))
                    continue
                try:
                    await amendment.upgrade(replace(event, at=now))
                except ReplayMismatch as error:
                    await amendment.add(
                        events.UpgradeRefused(now, event.version, str(error), event.by)
                    )
            await amendment.commit()

    async def _append(self, hold: Hold, event: events.Event, conn: Connection) -> None:
        recall = not isinstance(event, events.Retried)
        amendment = await self._amend(hold, event.at, conn, recall=recall)
        await amendment.add(event)
        await amendment.commit()

    async def _amend(
        self,
        hold: Hold,
        now: datetime,
        conn: Connection,
        *,
        whole: bool = False,
        recall: bool = True,
    ) -> Amendment:
        stored = await histories.load(self._db, hold.id, whole=whole, conn=conn)
        assert stored is not None
        version = await self._programs.get(stored.version_id, conn)
        amendment = Amendment(self._db, self._programs, conn, hold, stored, version, now)
        if recall and amendment.state.stage is Stage.ENDED:  # Its parent has made it live again.
            await amendment.add(events.Recalled(now, undo=hold.cancellation is not None))
        return amendment
