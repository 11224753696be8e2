"""What a run has yet to commit, and what it knows the database to hold."""

from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING

from durable.machine import events
from durable.machine.interpreter import Interpreter
from durable.machine.state import Stage, State, encode_state
from durable.runtime import listeners, placing, standby
from durable.runtime.service import POLL_SECONDS
from durable.store.claims import Claim
from durable.store.commits import Commit, Move
from durable.store.hints import Hint
from durable.store.histories import Stored
from durable.store.outbox import Notice
from durable.store.waits import WaitRow

if TYPE_CHECKING:
    from durable.runtime.engine import Engine

_SNAPSHOT_BYTES = 4096
_SNAPSHOT_EVENTS = 6  # A few large events are no slower to read than the state that holds them.


class Journal:
    """Turns a run's new events into commits that change only what differs."""

    def __init__(self, engine: "Engine", claim: Claim, stored: Stored) -> None:
        self.events: list[events.Event] = []
        self.mail = claim.mail
        self.needs_snapshot = False
        self._engine = engine
        self._id = claim.id
        self._epoch = claim.epoch
        self._notices: list[Notice] = []
        self._consumed: int | None = None
        self._waits: list[WaitRow] | None = [] if claim.seq == 1 else None
        """None if the stored ones are not known."""
        self._under_quota = claim.step_type in engine.limited
        self._input_bytes = stored.input_bytes
        self._snapshot_bytes = stored.snapshot_bytes
        self._tail_bytes = stored.tail_bytes
        self._tail_events = len(stored.events)
        self._in_fan = stored.fan_id is not None
        self._has_slot = stored.has_slot

    @property
    def lead(self) -> timedelta | None:
        """How long before a timer the instance is to be on standby, if it is to be at all."""
        size = self._input_bytes + self._snapshot_bytes + self._tail_bytes
        has_room = self._engine.standby and self._engine.standby.has_room
        return standby.LEAD if has_room and size < standby.MOST_BYTES else None

    def add(self, event: events.Event, state: State) -> None:
        """Take an event that is about to be applied to the state."""
        self.events.append(event)
        if type(event) is events.Signalled and event.event_id:
            self._consumed = event.event_id
        if self._engine.listeners:
            self._notices += listeners.notices(event, state, self._engine.listeners)

    def draft(
        self, interpreter: Interpreter, seq: int, move: Move, *, keeps_permit: bool
    ) -> Commit:
        """Return the commit that would store all that is new."""
        engine, state, batch = self._engine, interpreter.state, self.events
        ends = move is Move.END
        if ends:
            batch = [*batch, events.Ended(engine.clock.now())]
        text = events.encode_events(batch) if batch else None
        commit = Commit(self._id, self._epoch, seq, seq + len(batch), text, state.node)
        commit.consumed = self._consumed
        if engine.listeners and batch:
            first, last = seq == 1 and not state.origin.restarts, batch[-1] if ends else None
            commit.notices = listeners.around(self._notices, first, last, state, engine.listeners)
        waits = []
        if state.stage is not Stage.ATTEMPTING or state.deadline:
            commit.waiting = state.waiting
            waits = [] if ends else placing.wait_rows(state, engine.clock.now(), self.lead)
        if waits != self._waits:
            commit.waits = waits
        if move is not Move.KEEP:
            commit.move, commit.mail = move, self.mail
            commit.step_type = self._lane(interpreter, move)
            if ends:
                commit.ending, commit.undoable = state.ending, state.undoable
                commit.rider = engine.rider(Hint.ENDED, self._id)
        elif self._under_quota and not keeps_permit:
            commit.step_type = ""
        # Waiting until the tail outweighs the last snapshot keeps the cost of both linear.
        tail_bytes = self._tail_bytes + len(text or "")
        outweighs = tail_bytes > _SNAPSHOT_BYTES and tail_bytes > self._snapshot_bytes
        outweighs = outweighs and self._tail_events + len(batch) >= _SNAPSHOT_EVENTS
        if self.needs_snapshot or (outweighs and not ends):
            commit.snapshot = encode_state(replace(state, stage=Stage.ENDED) if ends else state)
        return commit

    def landed(self, commit: Commit) -> None:
        """Forget what a commit has stored, and tell whoever can act on it."""
        engine = self._engine
        self.events, self._consumed = [], None
        self._tail_bytes += len(commit.events or "")
        self._tail_events += commit.new_seq - commit.seq
        if commit.waits is not None:
            self._waits = list(commit.waits)
        if commit.snapshot:
            self._snapshot_bytes, self._tail_bytes, self._tail_events = len(commit.snapshot), 0, 0
            self.needs_snapshot = False
        if commit.notices:
            self._notices = []
            engine.hint(Hint.OUTBOX)
        if commit.step_type is not None:
            self._announce(commit)

    def mail_came(self, mail: int) -> None:
        """Note the counter's new value. The timer service deletes the rows that it fires."""
        self.mail, self._waits = mail, None

    def _lane(self, interpreter: Interpreter, move: Move) -> str:
        lane = "" if move is Move.END else placing.lane(interpreter)
        # Waking must not need a place under a quota. Only the attempt after it does.
        return "" if move is Move.SLEEP and lane in self._engine.limited else lane

    def _announce(self, commit: Commit) -> None:
        engine = self._engine
        if self._under_quota or commit.step_type in engine.limited:
            self._under_quota = False
            engine.hint(Hint.QUOTAS)
        if commit.move is Move.END:
            if not (commit.rider and commit.rider.arrived):
                engine.hint(Hint.ENDED, self._id)
            if self._in_fan:
                engine.hint(Hint.FANS)
            if self._has_slot:
                engine.hint(Hint.ADMISSIONS)
        elif commit.move is Move.REQUEUE:
            engine.hint(Hint.WORK)
            if commit.step_type and commit.step_type not in engine.step_types:
                engine.hint(Hint.QUOTAS)  # The workers that serve it may have limits on it.
        elif commit.move is Move.SLEEP:
            soon = engine.clock.now() + timedelta(seconds=2 * POLL_SECONDS)
            if any(row.due_at and row.due_at < soon for row in self._waits or ()):
                engine.hint(Hint.TIMERS)
