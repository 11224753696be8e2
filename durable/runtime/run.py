"""A claimed instance: carry out the interpreter's commands until it sleeps, ends or must go."""

import asyncio
import logging
from datetime import datetime
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from durable import payloads
from durable.machine import events
from durable.machine.commands import Execute, Finish, Read, Refold, Sleep
from durable.machine.replay import fold
from durable.machine.state import Stage
from durable.machine.waking import wake
from durable.runtime import placing, reading, restarting
from durable.runtime.attempt import Attempt
from durable.runtime.journal import Journal
from durable.runtime.outages import persist
from durable.runtime.programs import Compiled
from durable.runtime.telemetry import tracing
from durable.runtime.telemetry.observer import Observer
from durable.steps.step_types import StepType
from durable.store import histories
from durable.store.claims import Claim
from durable.store.commits import Move
from durable.store.hints import Hint
from durable.store.histories import Stored
from durable.store.queue import Cancellation, Hold

if TYPE_CHECKING:
    from durable.runtime.engine import Engine

log = logging.getLogger("durable.worker")

_SLICE_SECONDS = 5  # How long an instance keeps its slot while others wait for one.
_MOST_UNCOMMITTED = 200  # Bounds a long stretch of steps that need no commit.
_MOST_UNSHARED = 8  # After this many of them, other instances get their turns.
_LINGER_SECONDS = 0.05


async def open_run(engine: "Engine", claim: Claim) -> "Run":
    """Bring a claimed instance's state back from its snapshot and history."""
    stored = histories.read_stored(engine.db, claim.row)
    version = await persist(partial(engine.programs.get, stored.version_id))
    # It may have moved on between the claim's snapshot and its lock. A restart counts afresh, so
    # there the same `seq` proves nothing.
    if stored.seq != claim.seq or version.program.restarts:
        fresh = await persist(partial(histories.load, engine.db, claim.id))
        stored = fresh or stored
        version = await persist(partial(engine.programs.get, stored.version_id))
    run = Run(engine, claim, stored, version)
    if engine.telemetry.on:
        run.observer = await engine.telemetry.observe(stored, version, run.state)
        run.trace = stored.trace
    return run


class Run:
    """Events are applied as they happen, and committed before anything with effects follows."""

    def __init__(self, engine: "Engine", claim: Claim, stored: Stored, version: Compiled) -> None:
        self.engine = engine
        self.version = version
        self.id = claim.id
        self.epoch = claim.epoch
        self.seq = claim.seq
        self.held = True
        self.checkpoints = claim.checkpoints
        self.cancellation = claim.cancellation
        self._interpreter = fold(version.program, stored.events, stored.snapshot)
        self.program = self._interpreter.program
        self.state = self._interpreter.state
        self.trace = stored.trace
        self.observer: Observer | None = None
        self.attempt: Attempt | None = None
        self._journal = Journal(engine, claim, stored)
        self._orphaned = claim.orphaned
        self._requested = claim.requested
        self._owner_paused = False
        self._permit = claim.step_type if claim.step_type in engine.limited else None
        """The limited step type that this claim allows one attempt of."""
        self._working_since = monotonic()
        self._slice_ends = self._working_since + _SLICE_SECONDS

    async def advance(self) -> None:
        """Run until the instance is no longer ours."""
        self._catch_up()
        while self.held:
            if self._requested:
                await self._serve_requests()
                continue
            if self.cancellation or self.state.deadline:
                self.stop_if_asked()
            if len(self._journal.events) >= _MOST_UNSHARED:
                await asyncio.sleep(0)
                if len(self._journal.events) >= _MOST_UNCOMMITTED:
                    await self._commit(Move.REQUEUE if self._should_go() else Move.KEEP)
                    continue
            match command := self._interpreter.command():
                case Execute():
                    await self._execute(command)
                case Finish(ending) if not ending.restart:
                    await self._commit(Move.END)
                case Sleep():
                    await self._sleep(command)
                case Read():
                    await self._read()
                case Finish(ending):
                    await self._restart(ending.output)
                case Refold():
                    await self._refold()

    def stop_if_asked(self, *, mid_attempt: bool = False) -> bool:
        """Record a cancel or the instance's timeout, and say whether a handler should stop."""
        state, now = self.state, self.engine.clock.now()
        if self.cancellation and not state.cancelled:
            asked = Cancellation(**payloads.decode(self.engine.db.unseal(self.cancellation)))
            self.record(events.CancelRequested(now, asked.reason, mid_attempt, asked.by))
        elif (
            state.deadline
            and state.deadline <= now
            and not state.paused
            # Anywhere else, what happened before the deadline gets to count first.
            and placing.attempting_effects(self._interpreter)
        ):
            self.record(events.TimedOut(now, mid_attempt))
        else:
            return False
        return not state.winding_down

    def learn(self, hold: Hold | None) -> None:
        """Take in what the database says of the instance."""
        if hold is None or hold.epoch != self.epoch:
            self.held = False
        else:
            self.cancellation = self.cancellation or hold.cancellation
            self._requested = self._requested or bool(hold.requests)
            self._owner_paused = hold.owner_paused

    def nudge(self) -> None:
        """Have a running attempt notice a cancel, a lost lease or a shutdown."""
        if self.attempt:
            self.attempt.nudge()

    def log_fields(self) -> dict[str, object]:
        """Return the `extra` for a log record about this instance."""
        attempt = self.state.work.attempt if self.state.work else None
        ids = tracing.ids(self.trace)
        return {"instance_id": self.id, "node": self.state.node, "attempt": attempt, **ids}

    def record(self, event: events.Event) -> None:
        """Apply an event, which the next commit will store."""
        self._journal.add(event, self.state)
        if self.observer:
            self.observer.apply(self._interpreter, event)
        else:
            self._interpreter.apply(event)

    def _catch_up(self) -> None:
        """Record what happened to the instance while nobody held it."""
        state = self.state
        if state.stage is Stage.ENDED:
            self.record(events.Recalled(self.engine.clock.now(), self.cancellation is not None))
        elif self._orphaned and not state.paused and placing.attempting_effects(self._interpreter):
            now, cause = self.engine.clock.now(), events.Interruption.LEASE_LOST
            self.record(events.StepInterrupted(now, state.node, state.now, cause))

    async def _read(self) -> None:
        state, steps = self.state, self.state.steps
        subject = placing.subject_to_read(self._interpreter)
        if (subject and subject.type not in self.engine.app.registry.subjects) or self._should_go():
            await self._commit(Move.REQUEUE)
            return
        source = reading.fact_source(self)  # One view, so that a node's fields agree.
        while state.stage is Stage.READING and state.steps == steps:
            self.record(await reading.answer(self, source))

    async def _execute(self, command: Execute) -> None:
        engine = self.engine
        step_type = engine.step_types.get(self._interpreter.handler_type() or "")
        if step_type and not step_type.options.effects:
            await self._attempt(step_type)
        elif step_type is None or self._should_go() or (engine.limited and self._barred(step_type)):
            await self._commit(Move.REQUEUE)
        elif self._journal.events:
            await self._commit(Move.KEEP)
        elif command.alone:
            await self._attempt_alone(step_type)
        elif engine.gate.suspects:
            await engine.gate.opened()
        else:
            with engine.gate:
                await self._attempt(step_type)

    def _barred(self, step_type: StepType[..., Any]) -> bool:
        """Say whether it must queue for a place under the step type's limits. Clean-up need not."""
        if self._permit != step_type.key:
            self._permit = None
        return step_type.options.limited and not (self._permit or self.state.cleaning_up)

    async def _attempt_alone(self, step_type: StepType[..., Any]) -> None:
        log.warning(
            "Workers keep dying in %s, so it will run alone.",
            step_type.key,
            extra=self.log_fields(),
        )
        async with self.engine.gate.alone():
            if not self.engine.draining:
                self.record(events.StepIsolated(self.engine.clock.now(), self.state.node))
                await self._commit(Move.KEEP)
                self.stop_if_asked()
                if self.held and not self._journal.events:
                    await self._attempt(step_type)

    async def _attempt(self, step_type: StepType[..., Any]) -> None:
        self.attempt = Attempt(self, step_type)
        report = await self.attempt.run()
        self.attempt = self._permit = None
        if report:
            if self.cancellation:
                self.stop_if_asked(mid_attempt=True)
            self.record(report)

    async def _sleep(self, sleep: Sleep) -> None:
        engine, state, parking = self.engine, self.state, sleep.parking
        if parking and parking.looks_after_commit and self._journal.events:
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
            self.record(met)
        elif event := wake(sleep, state.node, now, oldest, met):
            if self.observer and oldest:
                self.observer.sender = oldest.trace
            self.record(event)
        elif not (engine.lingers or self._is_nearly_due(now)) or self._should_go():
            await self._commit(Move.SLEEP)
        elif self._journal.events:
            await self._commit(Move.KEEP)
        elif engine.standby and not engine.lingers:
            if not await engine.standby.wait((sleep.alarms[0].due_at - now).total_seconds()):
                await self._commit(Move.REQUEUE)
        else:
            await asyncio.sleep(
                min(parking.poll, 1) if parking and parking.poll else _LINGER_SECONDS
            )

    def _is_nearly_due(self, now: datetime) -> bool:
        due_at, lead = placing.bare_timer(self.state), self._journal.lead
        return bool(due_at and lead and due_at - now <= lead)

    async def _restart(self, input: payloads.Json) -> None:
        if self._journal.events:
            await self._commit(Move.KEEP)
        elif refusal := await restarting.restart(self, input, self._journal.mail):
            self.record(refusal)
        else:
            await self._read_mail()
            self.engine.hint(Hint.WORK)

    async def _refold(self) -> None:
        stored = await persist(partial(histories.load, self.engine.db, self.id, whole=True))
        if stored is None or stored.seq != self.seq:
            self.held = False
            return
        self._interpreter = fold(self.version.program, [*stored.events, *self._journal.events])
        self.state, self._journal.needs_snapshot = self._interpreter.state, True

    async def _serve_requests(self) -> None:
        if self._journal.events:
            await self._commit(Move.KEEP)
        else:
            await persist(partial(self.engine.interventions.serve_requests, self.id, self.epoch))
            self.held = False
            self.engine.hint(Hint.WORK)

    def _should_go(self) -> bool:
        engine = self.engine
        overdue = engine.crowded and monotonic() > self._slice_ends
        return engine.draining or self._owner_paused or overdue

    async def _commit(self, move: Move) -> None:
        journal, engine = self._journal, self.engine
        commit = journal.draft(self._interpreter, self.seq, move, keeps_permit=bool(self._permit))
        answer = await engine.committer.commit(commit, monotonic() - self._working_since)
        self._working_since = monotonic()
        if answer is None:
            self.held = False
            log.info("The instance was taken over or terminated.", extra=self.log_fields())
            return
        if isinstance(answer, int):
            self.seq = commit.new_seq
            journal.landed(commit)
            if self.observer and commit.events:
                self.observer.landed(self.state, engine.clock.now() if commit.ending else None)
            if move is not Move.KEEP:
                self.held = False
                return
        if answer != journal.mail:
            await self._read_mail()

    async def _read_mail(self) -> None:
        self.learn(hold := await self.engine.committer.hold(self.id))
        if hold:
            self._journal.mail_came(hold.mail)
