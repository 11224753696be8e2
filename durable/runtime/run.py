"""A claimed instance: carry out the interpreter's commands until it sleeps, ends or must go."""

import asyncio
import logging
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from durable import payloads
from durable.machine import events
from durable.machine.commands import Execute, Finish, Read, Sleep
from durable.machine.interpreter import Interpreter
from durable.machine.records import Ending, SignalKind, Status, Subject
from durable.machine.replay import fold
from durable.machine.state import Stage, encode_state
from durable.machine.waking import wake
from durable.runtime import listeners, reading, tracing
from durable.runtime.attempt import Attempt
from durable.runtime.committer import Refused
from durable.runtime.outages import persist
from durable.runtime.service import POLL_SECONDS
from durable.steps.builtin import BUILT_IN
from durable.steps.step_types import StepType
from durable.steps.subjects import subject_lane
from durable.store import histories
from durable.store.claims import Claim
from durable.store.commits import Commit, Move
from durable.store.hints import Hint
from durable.store.histories import Stored
from durable.store.outbox import Notice
from durable.store.waits import WaitRow, alarm_row, condition_row, listener_row

if TYPE_CHECKING:
    from durable.runtime.engine import Engine

log = logging.getLogger("durable.worker")

_SLICE_SECONDS = 5  # How long an instance keeps its slot while others wait for one.
_MOST_UNCOMMITTED = 200  # Bounds a long stretch of steps that need no commit.
_SNAPSHOT_BYTES = 4096
_LINGER_SECONDS = 0.05


async def open_run(engine: "Engine", claim: Claim) -> "Run":
    """Bring a claimed instance's state back from its snapshot and history."""
    stored = histories.read_stored(claim.row)
    if stored.seq != claim.seq:  # It moved on between the claim's snapshot and its lock.
        fresh = await persist(partial(histories.load, engine.db, claim.id))
        stored = fresh or stored
    compiled = await persist(partial(engine.programs.get, stored.version_id))
    run = Run(engine, claim, stored, fold(compiled.program, stored.events, stored.snapshot))
    if tracing.enabled():
        parent = stored.trace or await engine.give_trace(claim.id, compiled.definition)
        if parent:
            run.trace = tracing.InstanceTrace(parent, compiled.definition, compiled.number, run.id)
    return run


class Run:
    """Events are applied as they happen, and committed before anything with effects follows."""

    def __init__(
        self, engine: "Engine", claim: Claim, stored: Stored, interpreter: Interpreter
    ) -> None:
        self.engine = engine
        self.id = claim.id
        self.epoch = claim.epoch
        self.seq = claim.seq
        self.held = True
        self.paused = False
        self.checkpoints = claim.checkpoints
        self.cancellation = claim.cancellation
        self.program = interpreter.program
        self.state = interpreter.state
        self.trace: tracing.InstanceTrace | None = None
        self.attempt: Attempt | None = None
        self._interpreter = interpreter
        self._awaited = stored.awaited
        self._orphaned = claim.orphaned
        self._mail = claim.mail
        self._uncommitted: list[events.Event] = []
        self._notices: list[Notice] = []
        self._consumed: int | None = None
        self._stored_waits: list[WaitRow] | None = [] if claim.seq == 1 else None
        self._snapshot_bytes = stored.snapshot_bytes
        self._tail_bytes = stored.tail_bytes
        self._slice_ends = monotonic() + _SLICE_SECONDS

    async def advance(self) -> None:
        """Run until the instance is no longer ours."""
        state = self.state
        if self._orphaned and self._attempting_effects():
            if self.trace:
                self.trace.lost(state)
            cause = events.Interruption.LEASE_LOST
            now = self.engine.clock.now()
            self._record(events.StepInterrupted(now, state.node, state.now, cause))
        while self.held:
            if self.cancellation or state.deadline:
                self.stop_if_asked()
            if len(self._uncommitted) >= _MOST_UNCOMMITTED:
                await self._commit(Move.REQUEUE if self._should_go() else Move.KEEP)
                continue
            match command := self._interpreter.command():
                case Execute():
                    await self._execute(command)
                case Finish():
                    await self._commit(Move.END, command.ending)
                case Sleep():
                    await self._sleep(command)
                case Read():
                    await self._read()

    def stop_if_asked(self, *, mid_attempt: bool = False) -> bool:
        """Record a cancel or the instance's timeout, and say whether a handler should stop."""
        state, now = self.state, self.engine.clock.now()
        if self.cancellation and not (state.ending and state.ending.status is Status.CANCELLED):
            reason = payloads.decode(self.cancellation)
            self._record(events.CancelRequested(now, reason, mid_attempt))
        elif (
            state.deadline
            and state.deadline <= now
            # Anywhere else, what happened before the deadline gets to count first.
            and self._attempting_effects()
        ):
            self._record(events.TimedOut(now, mid_attempt))
        else:
            return False
        return state.abandoned is None

    def nudge(self) -> None:
        """Have a running attempt notice a cancel, a lost lease or a shutdown."""
        if self.attempt:
            self.attempt.nudge()

    def log_fields(self) -> dict[str, object]:
        """Return the `extra` for a log record about this instance."""
        attempt = self.state.work.attempt if self.state.work else None
        return {"instance_id": self.id, "node": self.state.node, "attempt": attempt}

    def _record(self, event: events.Event) -> None:
        self._uncommitted.append(event)
        if self.engine.listeners:
            self._notices += listeners.notices(event, self.state, self.engine.listeners)
        self._interpreter.apply(event)

    async def _read(self) -> None:
        state, steps = self.state, self.state.steps
        subject_types = self.engine.app.registry.subjects
        lacking = (subject := self._subject_to_read()) and subject.type not in subject_types
        if lacking or self._should_go():
            await self._commit(Move.REQUEUE)
            return
        source = reading.fact_source(self)  # One view, so that a node's fields agree.
        while state.stage is Stage.READING and state.steps == steps:
            self._record(await reading.answer(self, source))

    async def _execute(self, command: Execute) -> None:
        engine = self.engine
        step_type = engine.step_types.get(self._interpreter.handler_type() or "")
        if step_type and not step_type.options.effects:
            await self._attempt(step_type)
        elif step_type is None or self._should_go():
            await self._commit(Move.REQUEUE)
        elif self._uncommitted:
            await self._commit(Move.KEEP)
        elif command.alone:
            await self._attempt_alone(step_type)
        elif engine.gate.suspects:
            await engine.gate.opened()
        else:
            with engine.gate:
                await self._attempt(step_type)

    async def _attempt_alone(self, step_type: StepType[..., Any]) -> None:
        log.warning(
            "Workers keep dying in %s, so it will run alone.",
            step_type.key,
            extra=self.log_fields(),
        )
        async with self.engine.gate.alone():
            if not self.engine.draining:
                self._record(events.StepIsolated(self.engine.clock.now(), self.state.node))
                await self._commit(Move.KEEP)
                if self.held and not self.stop_if_asked():
                    await self._attempt(step_type)

    async def _attempt(self, step_type: StepType[..., Any]) -> None:
        self.attempt = Attempt(self, step_type)
        report = await self.attempt.run()
        self.attempt = None
        if report:
            if self.cancellation:
                self.stop_if_asked(mid_attempt=True)
            self._record(report)

    async def _sleep(self, sleep: Sleep) -> None:
        engine, state, parking = self.engine, self.state, sleep.parking
        if parking and parking.looks_after_commit and self._uncommitted:
            await self._commit(Move.KEEP)  # The wait's rows go first; only then is a look enough.
            return
        now, oldest = engine.clock.now(), None
        if parking and parking.listeners:
            now, oldest = await engine.lookout.oldest_match(
                state.owner or "", parking, state, self.program.zone
            )
        met = None
        if parking and parking.condition is not None and not oldest:
            met = await reading.check_condition(self, parking)
        if isinstance(met, events.StepFailed):
            self._record(met)
        elif event := wake(sleep, state.node, now, oldest, met):
            if isinstance(event, events.Signalled):
                self._consumed = event.event_id or self._consumed
                if self.trace and parking and event.kind is not SignalKind.RETRY:
                    self.trace.waited(state, parking.opened_at, event)
            self._record(event)
        elif not engine.lingers or self._should_go():
            await self._commit(Move.SLEEP)
            due = (row.due_at for row in self._stored_waits or () if row.due_at)
            if any((due_at - now).total_seconds() < 2 * POLL_SECONDS for due_at in due):
                engine.hint(Hint.TIMERS)
        elif self._uncommitted:
            await self._commit(Move.KEEP)
        else:
            await asyncio.sleep(
                min(parking.poll, 1) if parking and parking.poll else _LINGER_SECONDS
            )

    def _should_go(self) -> bool:
        engine = self.engine
        return engine.draining or self.paused or (engine.crowded and monotonic() > self._slice_ends)

    def _needed_step_type(self) -> str:
        """Return the step type that a worker must serve to go on, or "" if any worker can."""
        if subject := self._subject_to_read():
            return subject_lane(subject.type)
        key = self._interpreter.handler_type()
        return "" if key is None or key in BUILT_IN else key

    def _subject_to_read(self) -> Subject | None:
        state, work = self.state, self.state.work
        checks = work and work.parking and work.parking.condition is not None and not work.signal
        if state.unread.startswith("subject") or (
            checks and self._interpreter.handler_type() in BUILT_IN
        ):
            return state.subject
        return None

    def _attempting_effects(self) -> bool:
        built_in = BUILT_IN.get(self._interpreter.handler_type() or "")
        return self.state.stage is Stage.ATTEMPTING and (not built_in or built_in.options.effects)

    def _wait_rows(self) -> list[WaitRow]:
        state = self.state
        if state.stage is Stage.ATTEMPTING and not state.deadline:
            return []
        rows = [alarm_row(alarm) for alarm in self._interpreter.alarms()]
        if state.stage is Stage.PARKED and state.work and (parking := state.work.parking):
            rows += map(listener_row, parking.listeners)
            if parking.condition is not None:
                next_poll = reading.next_poll(parking, self.engine.clock.now())
                rows.append(condition_row(state.subject, next_poll))
        return rows

    async def _commit(self, move: Move, ending: Ending | None = None) -> None:
        engine, state, batch = self.engine, self.state, self._uncommitted
        if ending:
            batch = [*batch, events.Ended(engine.clock.now())]
        text = events.encode_events(batch) if batch else None
        commit = Commit(self.id, self.epoch, self.seq, self.seq + len(batch), text, state.node)
        commit.consumed = self._consumed
        if engine.listeners and batch:
            first, last = self.seq == 1, batch[-1] if ending else None
            commit.notices = listeners.around(self._notices, first, last, state, engine.listeners)
        commit.waiting = state.stage is Stage.PARKED or state.stage is Stage.BACKING_OFF
        if (waits := self._wait_rows()) != self._stored_waits:
            commit.waits = waits
        if move is not Move.KEEP:
            commit.move, commit.mail, commit.ending = move, self._mail, ending
            commit.step_type = self._needed_step_type()
        # Waiting until the tail outweighs the last snapshot keeps the cost of both linear.
        tail_bytes = self._tail_bytes + len(text or "")
        if tail_bytes > _SNAPSHOT_BYTES and tail_bytes > self._snapshot_bytes and not ending:
            commit.snapshot = encode_state(state)

        answer = await engine.committer.commit(commit)
        if answer is None:
            self.held = False
            log.info("The instance was taken over or terminated.", extra=self.log_fields())
            return
        if isinstance(answer, Refused):
            inbox = answer.inbox
        else:
            inbox, self.held = answer, self.held and move is Move.KEEP
            self.seq, self._uncommitted, self._consumed = commit.new_seq, [], None
            self._stored_waits, self._tail_bytes = waits, tail_bytes
            if commit.snapshot:
                self._snapshot_bytes, self._tail_bytes = len(commit.snapshot), 0
            if commit.notices:
                self._notices = []
                engine.hint(Hint.OUTBOX)
            if move is Move.END:
                engine.hint(Hint.ENDED, self.id)
                if self.trace and ending:
                    self.trace.ended(state, ending)
                if self._awaited:
                    engine.hint(Hint.EVENTS)
            elif move is Move.REQUEUE:
                engine.hint(Hint.WORK)
        self.cancellation = self.cancellation or inbox.cancellation
        if inbox.mail != self._mail:
            # The timer service deletes the rows that it fires, so ours may be gone.
            self._mail, self._stored_waits = inbox.mail, None
