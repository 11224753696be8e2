"""Adding events to the history of a locked instance, outside any run, in one commit."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from durable.errors import ReplayMismatch
from durable.machine import compatibility, events
from durable.machine.replay import fold
from durable.machine.state import Stage, State, encode_state
from durable.runtime import listeners, placing
from durable.runtime.programs import Compiled, Programs
from durable.steps.listeners import Occasion
from durable.store import commits, instances, outbox
from durable.store.commits import Commit, Move
from durable.store.database import Connection, Database
from durable.store.histories import Stored
from durable.store.queue import Hold


class Amendment:
    """New events for one instance, gathered in the transaction on `conn`, which has locked it."""

    def __init__(
        self,
        db: Database,
        programs: Programs,
        conn: Connection,
        hold: Hold,
        stored: Stored,
        version: Compiled,
        now: datetime,
    ) -> None:
        self.version = version
        self._db = db
        self._programs = programs
        self._conn = conn
        self._hold = hold
        self._stored = stored
        self._now = now
        self._interpreter = fold(version.program, stored.events, stored.snapshot)
        self._new: list[events.Event] = []

    @property
    def state(self) -> State:
        """The state with all that has been added."""
        return self._interpreter.state

    @property
    def _upgraded(self) -> bool:
        return any(isinstance(event, events.Upgraded) for event in self._new)

    async def add(self, event: events.Event) -> None:
        """Apply an event, and tell the listeners of it."""
        for notice in listeners.notices(event, self.state, list(Occasion)):
            await outbox.announce(self._db, self._hold.id, notice, self._conn)
        self._interpreter.apply(event)
        self._new.append(event)

    async def upgrade(self, request: events.Upgraded) -> None:
        """Go on with another version, or raise `ReplayMismatch`. This needs the whole history."""
        current, state = self.version, self.state
        target = await self._programs.numbered(current, request.version, self._conn)
        if target.id == current.id:
            return
        history = [*self._stored.events, *self._new]
        try:
            current.check_same_subject(target)
            self._interpreter = compatibility.for_upgrade(
                current.program, target.program, history, attempting=self._hold.taken
            )
        except ReplayMismatch as error:
            raise ReplayMismatch(
                f"Instance {self._hold.id} cannot move to version {target.number}. {error}"
            ) from None
        self.version, config = target, state.config if state.begun else None
        await self.add(
            replace(request, from_version=current.number, graph=target.graph, config=config)
        )

    async def commit(self) -> None:
        """Store what has been added, and let go of the instance."""
        await commit_all(self._db, [self], self._conn)

    def _as_commit(self) -> Commit:
        hold, state, new = self._hold, self.state, self._new
        text = events.encode_events(new) if new else None
        commit = Commit(hold.id, hold.epoch, hold.seq, hold.seq + len(new), text, state.node)
        commit.waiting = state.waiting
        commit.waits = placing.wait_rows(state, self._now)
        commit.move, commit.step_type = Move.REQUEUE, ""  # Any worker can find its lane.
        if state.stage is Stage.ENDED:
            commit.move, commit.ending = Move.END, state.ending
        elif state.paused and not hold.cancellation:
            commit.move = Move.SLEEP
        elif hold.asleep and not hold.paused and commit.waiting and state.begun:
            # It waits for what it did, in the lane that it had, so no worker need look at it.
            commit.move, commit.step_type = Move.SLEEP, None
        if self._upgraded:
            commit.snapshot = encode_state(state)
        return commit


async def commit_all(db: Database, amendments: Sequence[Amendment], conn: Connection) -> None:
    """Commit the amendments of one transaction together."""
    if moved := {each._hold.id: each.version.id for each in amendments if each._upgraded}:
        await instances.set_versions(db, moved, conn)
    if amendments:
        await commits.commit(db, [each._as_commit() for each in amendments], conn)
