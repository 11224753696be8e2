"""Step runs: every attempt of an instance, read from its history by replaying it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from itertools import pairwise

from durable.graph.failures import FailureCode
from durable.machine import compensating, escalating, events
from durable.machine.interpreter import Interpreter
from durable.machine.program import Program
from durable.machine.records import Failure, Phase, Status
from durable.machine.replay import stretches, with_halts
from durable.machine.state import Stage, State
from durable.payloads import Json


class StepStatus(StrEnum):
    """Where an attempt stands. `running` includes one that is still queued for a worker."""

    RUNNING = "running"
    WAITING = "waiting"
    COMPLETED = "completed"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    CANCELLED = "cancelled"


@dataclass(slots=True)
class StepRun:
    """One attempt of one visit. A wait and the resume that ends it are one attempt."""

    node: str
    type: str
    visit: int
    attempt: int
    phase: Phase
    status: StepStatus
    started_at: datetime
    ended_at: datetime | None = None
    input: Json = None
    output: Json = None
    outcome: str | None = None
    error: Failure | None = None
    traceback: str | None = None


_INTERRUPTIONS = {
    events.Interruption.LEASE_LOST: Failure(
        FailureCode.LEASE_EXPIRED, "The worker died or froze, and lost its lease."
    ),
    events.Interruption.SHUTDOWN: Failure("shutdown", "The worker shut down first."),
}


def step_runs(first: Program, history: Sequence[events.Event]) -> list[StepRun]:
    """List the attempts in the order that they ran, pure nodes included.

    Each is read on the graph that it ran on, beginning with `first`, so its input is what was sent.
    """
    reader = StepReader(first)
    for program, stretch in stretches(first, history):
        earlier, reader = reader, StepReader(program)
        for index, event in enumerate(with_halts(history, stretch.stop, reader.interpreter)):
            if index == stretch.start:
                reader.take_over(earlier)
            reader.read(event)
    if reader.state.stage is Stage.ATTEMPTING:
        reader.attempt(reader.state.now).status = StepStatus.RUNNING
    return reader.runs


def edges_taken(runs: Sequence[StepRun]) -> set[tuple[str, str]]:
    """Return each node and outcome by which some attempts show that an instance moved on."""
    forward = [run for run in runs if run.phase is Phase.RUN]
    return {(run.node, run.outcome) for run in forward if run.outcome and not run.error} | {
        (run.node, "error")
        for run, following in pairwise(forward)
        if run.error and (run.node, run.visit) != (following.node, following.visit)
    }


class StepReader:
    """Applies events to its own interpreter, and keeps `runs` up to date."""

    def __init__(self, program: Program) -> None:
        self.state = State()
        self.interpreter = Interpreter(program, self.state, self._witness)
        self.runs: list[StepRun] = []
        self._open: dict[str, StepRun] = {}  # An action runs while its visit is still waiting.
        self._just_closed: StepRun | None = None
        self._closed_in: tuple[str, int, str] | None = None
        self._acted_on = 0  # How many runs there were at the latest event of a visit.

    def take_over(self, earlier: "StepReader") -> None:
        """Adopt another graph's account, but for the pure nodes that no step has yet followed."""
        self.runs[: self._acted_on] = earlier.runs[: earlier._acted_on]
        self._acted_on, self._open = earlier._acted_on, earlier._open

    def read(self, event: events.Event) -> None:
        state = self.state
        self._just_closed = None
        match event:
            case events.StepCompleted():
                run = self._close(event.began, event.at, StepStatus.COMPLETED)
                run.outcome, run.output = event.outcome, event.output
            case events.StepParked():
                self.attempt(event.began).status = StepStatus.WAITING
            case events.Signalled() if state.work and state.work.checking:
                self.attempt(event.at).status = StepStatus.WAITING
            case events.StepFailed():
                run = self._close(event.began, event.at, StepStatus.FAILED)
                run.error, run.traceback = event.failure, event.traceback
            case events.StepInterrupted():
                error = _INTERRUPTIONS.get(event.cause)
                status = StepStatus.INTERRUPTED if error else StepStatus.CANCELLED
                self._close(event.began, event.at, status).error = error
            case events.CleanedUp(began=datetime() as began):
                self._close(began, event.at, StepStatus.COMPLETED)
            case events.Terminated() if state.stage is Stage.ATTEMPTING:
                self._close(state.now, event.at, StepStatus.CANCELLED)
            case events.Ended() if self._at_end_node():
                run = self._close(event.at, event.at, StepStatus.COMPLETED)
                run.output = state.ending and state.ending.output
        if isinstance(event, events.VisitEvent):
            self._acted_on = len(self.runs)
        self.interpreter.apply(event)
        if (
            state.ending
            and not _mid_attempt(event)
            and (cut_short := self._open.pop(Phase.RUN, None))
        ):
            cut_short.status, cut_short.ended_at = StepStatus.CANCELLED, event.at

    def attempt(self, began: datetime) -> StepRun:
        """Return the attempt in progress, which begins now if there is none."""
        state, work, label = self.state, self.state.work, self._label()
        if label not in self._open:
            step, action = self.interpreter.program.steps[state.node], work.action if work else None
            task = compensating.task_in_hand(self.interpreter.program, state)
            self._open[label] = StepRun(
                node=state.node,
                type=escalating.action_type(step, action) if action else task.type,
                visit=state.visit,
                attempt=work.attempt if work else 1,
                phase=work.phase if work else Phase.RUN,
                status=StepStatus.RUNNING,
                started_at=began,
                input=action.config if action else state.config,
            )
            self.runs.append(self._open[label])
        return self._open[label]

    def _label(self) -> str:
        return self.state.work.label if self.state.work else Phase.RUN

    def _close(self, began: datetime, at: datetime, status: StepStatus) -> StepRun:
        run = self._just_closed = self.attempt(began)
        self._closed_in = (run.node, run.visit, self._label())
        run.status, run.ended_at = status, at
        del self._open[self._label()]
        return run

    def _witness(self, result: tuple[str, Json] | Failure) -> None:
        state, run = self.state, self._just_closed
        if run is None or self._closed_in != (state.node, state.visit, self._label()):
            run = self._close(state.now, state.now, StepStatus.COMPLETED)
        if isinstance(result, Failure):
            run.status, run.error = StepStatus.FAILED, result
        else:
            run.outcome, run.output = result

    def _at_end_node(self) -> bool:
        ending = self.state.ending
        if ending is None or self.state.abandoned or self.state.cause:
            return False
        return ending.status is Status.COMPLETED or (
            ending.failure is not None and ending.failure.code == FailureCode.ENDED_BY_GRAPH
        )


def _mid_attempt(event: events.Event) -> bool:
    """Whether it stops the instance during an attempt, whose own report comes next."""
    return isinstance(event, events.CancelRequested | events.TimedOut) and event.mid_attempt
