"""One instance in a dry run: carry out the interpreter's commands, as `runtime.run` does."""

from collections import ChainMap, Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, cast

from durable.dry_runs.assumptions import ASSUMED_MESSAGE, COMPENSATION, NOTHING, Assume, at_visit
from durable.dry_runs.library import Sheet
from durable.dry_runs.limiting import Stop
from durable.dry_runs.records import Arrival, Position, Remarks, Start
from durable.dry_runs.results import Basis, Fault
from durable.dry_runs.trial import Trial
from durable.errors import InvalidInput
from durable.graph.failures import EvaluationError, FailureCode
from durable.machine import events
from durable.machine.commands import DEADLINE, Execute, Finish, Read, Sleep
from durable.machine.program import Step
from durable.machine.records import Ending, Failure, Origin, SignalKind
from durable.machine.reopening import PARENT_STOPPED
from durable.machine.state import Stage, State
from durable.machine.step_runs import StepReader, StepRun, StepStatus
from durable.machine.waking import Match, wake
from durable.payloads import Json
from durable.runtime import placing, reports
from durable.steps.results import Fail, Retry

if TYPE_CHECKING:
    from durable.dry_runs.families import Family

RESTARTS = 2


class Player:
    """One instance. It runs until it sleeps, and has the trial wake it."""

    def __init__(
        self,
        trial: Trial,
        sheet: Sheet,
        position: Position,
        start: Start,
        attempt: "Callable[[Player], Awaitable[events.Event]]",
    ) -> None:
        self.trial = trial
        self.sheet = sheet
        self.position = position
        self.subject = start.subject
        self.id = f"dry-run-{next(trial.numbers)}"
        self.input = start.input
        self.started_at = trial.now
        self.arrival: Arrival | None = None
        self.families: dict[tuple[int, str, int], Family] = {}
        self.laps: Counter[tuple[str, frozenset[tuple[str, int]]]] = Counter()
        self.checkpoints: dict[str, str] = {}
        self.attempt = attempt
        self._cues = trial.script.cues(position.scripted)
        self._remarks: dict[int, Remarks] = {}
        self._earlier_runs: list[StepRun] = []
        self._earlier_visits: Counter[str] = Counter()
        self._overruled = False
        self._cancelled = False
        self._in_flight: events.StepCompleted | events.StepFailed | None = None
        self._due: datetime | None = None
        steps = sheet.program.steps
        steered = {n: self._steer(steps[n]) for n in self._cues if n in steps and steps[n].decide}
        self.program = replace(sheet.program, steps=ChainMap(steered, cast(Any, steps)))
        self._begin(start.input, start.trigger, Origin(branch=sheet.program.branch))
        self.wake_at(trial.now)

    @property
    def runs(self) -> list[StepRun]:
        """Every attempt so far, across restarts."""
        return self._earlier_runs + self.reader.runs

    def remarks(self, run: StepRun) -> Remarks:
        """Return the remarks on an attempt."""
        return self._remarks.setdefault(id(run), Remarks())

    def cue(self) -> tuple[Assume, str, bool]:
        """Return what is assumed of the current work, its name, and whether the caller gave it."""
        state = self.state
        key = state.node + (COMPENSATION if state.undoing else "")
        acting = state.work is not None and state.work.action is not None
        if acting or key not in self._cues or (state.undoing and state.undoing.children):
            return NOTHING, self.position.prefix + key, False
        name, visits = self._cues[key]
        visit = self._earlier_visits[state.node] + state.visit
        return at_visit(visits, visit), name, name in self.trial.script.given

    def fault(self, failure: Failure) -> None:
        """Note a failure that nobody assumed."""
        node = self.position.prefix + self.state.node
        self.trial.faults.setdefault((node, failure.code), Fault(node, failure))

    def record(self, event: events.Event) -> None:
        """Apply an event."""
        self.reader.read(event)
        failure = self.state.ending and self.state.ending.failure
        if failure and failure.code == FailureCode.STEP_LIMIT_EXCEEDED and not self.state.work:
            self.fault(failure)

    # What others do to it.

    def wake_at(self, at: datetime) -> None:
        """Have it look again at this time, and not at any that was set before."""
        self._due = max(at, self.trial.now)
        self.trial.schedule(self._due, self._advance)

    def cancel(self) -> None:
        """Stop it, because its parent no longer needs it."""
        self._cancelled = True
        self.wake_at(self.trial.now)

    def recall(self) -> None:
        """Have it compensate, after it has ended."""
        self.record(events.Recalled(self.trial.now, undo=True))
        self.cancel()

    # Commands.

    async def _advance(self) -> None:
        now = self.trial.now
        if self._due != now:
            return
        self._due = None
        if self.state.stage is Stage.NEW:
            self.record(self._started)
        while self.state.stage is not Stage.ENDED:
            self.trial.budget.spend()
            if self._in_flight:
                if not self._land(self._in_flight):
                    return
                continue
            self._stop_if_asked(mid_attempt=False)
            match command := self.reader.interpreter.command():
                case Execute():
                    await self._execute()
                case Read(fact):
                    self.record(await self._read(fact))
                case Sleep() if not self._wake(command):
                    return
                case Finish(ending) if ending.restart:
                    await self._restart(ending.output)
                case Finish():
                    self.record(events.Ended(now))
                    if self.position.on_end:
                        self.position.on_end()

    async def _execute(self) -> None:
        self._count(self.state.config)
        report = await self.attempt(self)
        if isinstance(report, events.StepCompleted | events.StepFailed):
            self._in_flight = report
            self.trial.budget.spend(getattr(report, "output", None))
        else:
            self.record(report)

    def _land(self, report: events.StepCompleted | events.StepFailed) -> bool:
        """Record an attempt that takes time, if it is over or is cut short."""
        now, state = self.trial.now, self.state
        if report.at <= now:
            self._in_flight = None
            self.record(report)
        elif self._stop_if_asked(mid_attempt=True) and not state.winding_down:
            self._in_flight, cause = None, events.Interruption.ABANDONED
            self.record(events.StepInterrupted(now, state.node, report.began, cause))
        else:
            self.wake_at(min(report.at, state.deadline or report.at))
        return self._in_flight is None

    def _stop_if_asked(self, *, mid_attempt: bool) -> bool:
        now, state = self.trial.now, self.state
        overdue = state.deadline is not None and state.deadline <= now
        if self._cancelled and not state.cancelled:
            self.record(events.CancelRequested(now, PARENT_STOPPED, mid_attempt))
        elif overdue and placing.attempting_effects(self.reader.interpreter):
            self.record(events.TimedOut(now, mid_attempt))
        else:
            return False
        return True

    async def _read(self, fact: str) -> events.Event:
        state, now = self.state, self.trial.now
        source = self.trial.facts(self.sheet, self.subject, now)
        try:
            if fact == DEADLINE:
                return events.FactRead(
                    now, fact, source.after(self.program.timeout, state.timed_from)
                )
            return events.FactRead(now, fact, await source.read(fact, state))
        except (Fail, Retry) as error:
            self._count(None)
            report = reports.of_error(error, None, self.program, state, now, now)
            self.fault(report.failure)
            return report

    def _wake(self, sleep: Sleep) -> bool:
        now, arrival = self.trial.now, self.arrival if sleep.parking else None
        oldest = met = None
        if arrival and arrival.at <= now:
            oldest = Match(arrival.key, 0, arrival.at, arrival.payload) if arrival.key else None
            met = None if arrival.key else arrival.payload
        event = wake(sleep, self.state.node, now, oldest, met)
        if event is None:
            times = [alarm.due_at for alarm in sleep.alarms[:1]] + ([arrival.at] if arrival else [])
            if times:
                self.wake_at(min(times))
            return False
        if isinstance(event, events.Signalled) and event.kind is not SignalKind.RETRY:
            self.arrival = None
        self.record(event)
        return True

    async def _restart(self, input: Json) -> None:
        state, now = self.state, self.trial.now
        try:
            self.sheet.check_input(input)
        except InvalidInput as error:
            failure = Failure(FailureCode.START_REFUSED, f"Cannot restart. {error}")
            self.fault(failure)
            self.record(events.StepFailed(now, state.node, now, failure))
            return
        self._count(input)
        run = self.reader.attempt(now)
        run.status, run.ended_at = StepStatus.COMPLETED, now
        run.outcome, run.output = "restart", input
        if state.origin.restarts >= RESTARTS:
            raise Stop(f"It restarts once more here. A dry run follows {RESTARTS} restarts.")
        self._earlier_runs += self.reader.runs
        self._earlier_visits.update(state.visits)
        self.laps.clear()
        origin = replace(state.origin, restarts=state.origin.restarts + 1)
        self._begin(input, state.trigger, origin)
        self.record(self._started)

    # Pure steps.

    def _begin(self, input: Json, trigger: Json, origin: Origin) -> None:
        self.reader = StepReader(self.program)
        self.state: State = self.reader.state
        trial = self.trial
        about = trial.owner, self.subject, trial.by
        self._started = events.Started(
            trial.now, self.id, input, trigger, events.SEMANTICS, *about, origin
        )
        keep = self.reader.interpreter.witness
        assert keep is not None

        def witness(result: tuple[str, Json] | Failure) -> None:
            keep(result)
            overruled, self._overruled = self._overruled, False
            if overruled:
                self.remarks(self.reader.runs[-1]).basis = Basis.ASSUMED
            elif isinstance(result, Failure) and result.code != FailureCode.ENDED_BY_GRAPH:
                self.fault(result)
            self._count(None if isinstance(result, Failure) else result[1])

        self.reader.interpreter.witness = witness

    def _count(self, value: Json) -> None:
        trial, state = self.trial, self.state
        trial.budget.spend(value, steps=1)
        if trial.most_visits and state.visit > trial.most_visits:
            raise Stop(f'It has entered "{state.node}" {state.visit} times, and may never leave.')

    def _steer(self, step: Step) -> Step:
        """Return a pure step that is evaluated as ever, and then gives the assumed outcome."""
        node, real = step.node, step.decide
        assert real is not None

        def decide(state: State) -> tuple[str, Json] | Ending:
            assume, name, given = self.cue()
            if assume.code:
                self._overruled = True
                self.trial.assume(f"steps.{name}.error", assume.code, made_up=not given)
                raise EvaluationError(cast(FailureCode, assume.code), ASSUMED_MESSAGE)
            decision = real(state)
            if isinstance(decision, Ending) or assume.outcome in (None, decision[0]):
                return decision
            self._overruled = True
            self.trial.assume(f"steps.{name}.outcome", assume.outcome, made_up=not given)
            if node.type == "loop":  # Its count moves to where it gives that outcome itself.
                state.iterations[node.id] = node.config["max"] if decision[0] == "continue" else 0
                return real(state)
            return str(assume.outcome), decision[1]

        return replace(step, decide=decide)
