"""The interpreter: every rule about what happens next.

`apply` folds one event into the state, then runs pure nodes until the instance needs something
from outside. `command` says what that is. The stages, and the events that move between them:

    READING      fact_read                    -> the node is evaluated again
                 step_failed                  -> BACKING_OFF, or the visit is abandoned
    ATTEMPTING   step_completed               -> the next node
                 step_parked                  -> PARKED
                 step_failed                  -> BACKING_OFF, or the visit is abandoned
                 step_interrupted             -> ATTEMPTING, with no retry spent
                 cleaned_up                   -> the `error` edge, or ENDING
    PARKED       signalled                    -> ATTEMPTING, in the resume function
                 escalated                    -> its actions, then PARKED: see `escalating`
                 step_failed                  -> BACKING_OFF, or the visit is abandoned
    BACKING_OFF  signalled                    -> the stage that failed
    ENDING       ended                        -> ENDED
    ENDED        retried                      -> the failed visit again
    any live     cancel_requested, timed_out  -> the visit is abandoned
                 terminated                   -> ENDED

A visit is abandoned when it fails for good or the instance stops under it. If its handler ever
began, the cancel phase runs first, through the same stages. Any other pair of stage and event is
a `ReplayMismatch`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

from durable import limits
from durable.errors import NotRetryable, ReplayMismatch
from durable.graph.failures import EvaluationError, FailureCode
from durable.graph.scope import Unread
from durable.machine import escalating, events
from durable.machine.commands import (
    DEADLINE,
    SUBJECT_OWNER,
    Alarm,
    Command,
    Execute,
    Finish,
    Read,
    Sleep,
)
from durable.machine.program import Program
from durable.machine.records import Ending, Failure, Phase, Signal, SignalKind, Status
from durable.machine.state import Stage, State, Work
from durable.payloads import Json

# Two deaths in one visit can be bad luck in a rolling restart, and running alone stalls a worker.
LOSSES_BEFORE_ISOLATION = 3
KILLS_BEFORE_FAILURE = 2

Witness: TypeAlias = Callable[[tuple[str, Json] | Failure], None]
"""Hears how a visit ended when no event says so: a pure node, or a failure found here."""

_EXECUTE, _EXECUTE_ALONE = Execute(), Execute(alone=True)
_RUN = Phase.RUN


@dataclass(slots=True)
class Interpreter:
    """One instance's state, and the program that moves it."""

    program: Program
    state: State
    witness: Witness | None = None

    def apply(self, event: events.Event) -> None:
        """Fold in the next event of the history."""
        state = self.state
        state.now = event.at
        match event:
            case events.StepCompleted():
                if state.work and state.work.action:
                    self._report(event)
                    self._leave_action()
                else:
                    self._report(event, _RUN)
                    self._run(self._complete(event.outcome, event.output))
            case events.Started():
                self._expect(event, Stage.NEW)
                self._start(event)
            case events.StepParked():
                attempt = self._report(event, _RUN).attempt
                state.work = Work(attempt=attempt, begun=True, waited=True, parking=event.parking)
                escalating.arm(state, self.program.steps[state.node])
                self._park()
            case events.Signalled():
                self._resume(event)
            case events.Escalated():
                self._escalate(event)
            case events.Ended():
                self._expect(event, Stage.ENDING)
                state.stage = Stage.ENDED
            case events.FactRead():
                self._expect(event, Stage.READING)
                self._learn(event)
            case events.StepFailed() if state.stage is Stage.READING:
                state.work = state.work or Work()
                self._retry_or_fail(state.work, event)
            case events.StepFailed() if state.stage is Stage.PARKED:
                work = self._work(event, Stage.PARKED)
                work.checking = True
                self._retry_or_fail(work, event)
            case events.StepFailed():
                self._retry_or_fail(self._report(event), event)
            case events.StepInterrupted():
                self._try_again(self._report(event), event.cause)
            case events.StepIsolated():
                self._work(event, Stage.ATTEMPTING).isolated = True
            case events.CleanedUp():
                self._report(event, Phase.CANCEL)
                self._run(self._leave_abandoned())
            case events.CancelRequested():
                self._stop(event, Ending(Status.CANCELLED, state.node, reason=event.reason))
            case events.TimedOut():
                failure = Failure(FailureCode.INSTANCE_TIMEOUT, "settings.timeout has passed.")
                self._stop(event, Ending(Status.FAILED, state.node, failure=failure))
            case events.Terminated():
                self._expect(event, *_LIVE)
                state.ending = Ending(Status.CANCELLED, state.node, reason="terminated")
                state.stage = Stage.ENDED
            case events.Retried():
                self._reopen()

    def command(self) -> Command:
        """Say what a live instance needs next."""
        state = self.state
        work = state.work
        if state.stage is Stage.ATTEMPTING and work:
            return _EXECUTE_ALONE if work.losses >= LOSSES_BEFORE_ISOLATION else _EXECUTE
        if state.stage is Stage.READING:
            return Read(state.unread)
        if state.stage is Stage.ENDING and state.ending:
            return Finish(state.ending)
        assert work is not None, f"an instance that is {state.stage} has no command"
        parking = work.parking if state.stage is Stage.PARKED else None
        return Sleep(parking, self.alarms())

    def alarms(self) -> tuple[Alarm, ...]:
        """List the deadlines in force, soonest first."""
        state, alarms = self.state, []
        if work := state.work:
            if state.stage is Stage.BACKING_OFF and work.retry_at:
                alarms.append(Alarm(work.retry_at, SignalKind.RETRY))
            if state.stage is Stage.PARKED and work.parking:
                if work.parking.until:
                    alarms.append(Alarm(work.parking.until, SignalKind.TIMER))
                if work.parking.timeout:
                    alarms.append(Alarm(work.parking.timeout, SignalKind.TIMEOUT))
                if state.escalations:
                    alarms += escalating.alarms(state.escalations)
        if state.deadline:
            alarms.append(Alarm(state.deadline, SignalKind.TIMEOUT, DEADLINE))
        return tuple(sorted(alarms, key=lambda alarm: alarm.due_at))

    def handler_type(self) -> str | None:
        """Return the step type whose functions the current work needs, if it needs any."""
        step, work = self.program.steps[self.state.node], self.state.work
        if work is None or step.decide:
            return None
        if work.action and work.action.number:
            kind = escalating.action_type(step, work.action)
            return step.node.type if kind == "reassign" else kind
        return step.node.type

    # Moving through the graph. A method that returns a node id leaves it to `_run` to go there,
    # so that a million pure nodes in a row need no recursion.

    def _start(self, event: events.Started) -> None:
        if event.semantics != events.SEMANTICS:
            raise ReplayMismatch(
                f"The instance follows version {event.semantics} of the interpreter's rules, and "
                f"this release has version {events.SEMANTICS}. Upgrade durable-graph."
            )
        state = self.state
        state.instance_id = event.instance_id
        state.input, state.trigger = self.program.complete_input(event.input), event.trigger
        state.owner, state.subject, state.by = event.owner, event.subject, event.by
        state.started_at = state.timed_from = event.at
        self._run(self.program.trigger.id)

    def _run(self, node: str | None) -> None:
        state = self.state
        while node is not None:
            state.node, state.work, state.abandoned, state.config = node, None, None, None
            state.escalations = None
            if state.steps >= self.program.max_steps:
                self._end(Ending(Status.FAILED, node, failure=self._step_limit()))
                return
            state.steps += 1
            state.visits[node] = state.visits.get(node, 0) + 1
            state.entered[node] = state.now
            state.facts.clear()
            node = self._evaluate()

    def _evaluate(self) -> str | None:
        state = self.state
        step = self.program.steps[state.node]
        state.unread = ""
        try:
            if self.program.timeout and state.deadline is None:
                raise Unread(DEADLINE)
            if state.subject and not state.subject_checked:
                raise Unread(SUBJECT_OWNER)
            if step.decide is None:
                state.config = step.config(state)
                state.work = state.work or Work()
                state.stage = Stage.ATTEMPTING
                return None
            decision = step.decide(state)
        except Unread as unread:
            state.stage, state.unread = Stage.READING, unread.fact
            return None
        except EvaluationError as error:
            return self._fail_unreported(Failure(error.code, error.message))
        if isinstance(decision, Ending):
            self._end(decision)
            return None
        if self.witness:
            self.witness(decision)
        return self._complete(*decision)

    def _learn(self, event: events.FactRead) -> None:
        if event.fact != self.state.unread:
            raise self._mismatch(event)
        if event.fact == DEADLINE:
            self.state.deadline = datetime.fromisoformat(event.value)
        elif event.fact == SUBJECT_OWNER:
            self.state.owner, self.state.subject_checked = event.value, True
        else:
            self.state.facts[event.fact] = event.value
        if not (self.state.work and self.state.work.action):
            self._run(self._evaluate())
        elif not self._evaluate_action():
            self._park()

    def _complete(self, outcome: str, output: Json) -> str | None:
        state = self.state
        step = self.program.steps[state.node]
        if (outcome not in step.edges or outcome == "error") and not state.ending:
            message = f'The outcome "{outcome}" has no edge. Add one, or return another outcome.'
            if state.work:
                state.work.close_attempt()
            return self._fail_unreported(Failure(FailureCode.UNKNOWN_OUTCOME, message))
        state.outputs[state.node] = output
        if state.errors:
            state.errors.pop(state.node, None)
        if state.ending:
            state.unfollowed = outcome if outcome in step.edges and outcome != "error" else None
            self._end(state.ending)
            return None
        return self._follow(outcome)

    def _follow(self, outcome: str) -> str:
        step = self.program.steps[self.state.node]
        for loop in step.resets:
            self.state.iterations.pop(loop, None)
        return step.edges[outcome]

    def _end(self, ending: Ending) -> None:
        state = self.state
        state.ending, state.stage, state.work, state.deadline = ending, Stage.ENDING, None, None

    def _step_limit(self) -> Failure:
        return Failure(
            FailureCode.STEP_LIMIT_EXCEEDED,
            f"The instance has run {self.program.max_steps:,} steps, which is its limit. "
            f"settings.limits.max_steps raises that, up to {limits.MOST_STEPS:,}.",
        )

    # Attempts.

    def _resume(self, event: events.Signalled) -> None:
        state = self.state
        if event.kind is not SignalKind.RETRY:
            work = self._work(event, Stage.PARKED)
            assert work.parking is not None
            work.signal = Signal(event.kind, event.key, event.payload, work.parking.state)
            state.stage = Stage.ATTEMPTING
        elif event.key:
            self._work(event, Stage.PARKED)
            if not escalating.end_backoff(state, event.key):
                raise self._mismatch(event)
            self._park()
        else:
            work = self._work(event, Stage.BACKING_OFF)
            work.retry_at, state.stage = None, Stage.ATTEMPTING
            if work.checking:
                work.checking = False
                self._park()
            elif state.unread:
                self._run(self._evaluate())

    def _retry_or_fail(self, work: Work, event: events.StepFailed) -> None:
        work.losses = work.kills = 0
        work.close_attempt()
        backoff = event.backoff
        if backoff is None or not _spend_retry(work, backoff, event.began):
            self._run(self._fail(event.failure))
            return
        work.retry_at = backoff.due_at
        if work.action:
            self._leave_action(again=True)
        else:
            self.state.stage = Stage.BACKING_OFF
            self._stop_if_ending()

    def _try_again(self, work: Work, cause: events.Interruption) -> None:
        if cause is events.Interruption.LEASE_LOST:
            work.losses += 1
            work.kills += work.isolated
        work.close_attempt()
        if work.kills < KILLS_BEFORE_FAILURE:
            self._stop_if_ending()
            return
        message = (
            f"The worker was lost {work.losses} times in this step, {work.kills} of them while it "
            "ran nothing else. The handler probably crashes, exhausts or blocks its process."
        )
        self._run(self._fail_unreported(Failure(FailureCode.LEASE_EXPIRED, message)))

    # Waiting, and escalating meanwhile.

    def _park(self) -> None:
        self.state.stage = Stage.PARKED
        if self.state.ending:
            self._abandon()
            return
        while escalating.take_up_action(self.state) and not self._evaluate_action():
            self.state.stage = Stage.PARKED

    def _escalate(self, event: events.Escalated) -> None:
        self._work(event, Stage.PARKED)
        escalations = self.state.escalations
        if not (escalations and escalations.due_at and event.level == escalations.fired + 1):
            raise self._mismatch(event)
        escalating.fire(self.state, self.program.steps[event.node])
        self._park()

    def _evaluate_action(self) -> bool:
        """Say whether the action in hand needs something from outside. If not, it is put down."""
        state = self.state
        assert state.work is not None
        assert state.work.action is not None
        try:
            if escalating.resolve_action(state, self.program.steps[state.node], state.work.action):
                state.stage = Stage.ATTEMPTING
                return True
        except Unread as unread:
            state.stage, state.unread = Stage.READING, unread.fact
            return True
        except EvaluationError as error:
            if self.witness:
                self.witness(Failure(error.code, error.message))
        escalating.put_down_action(state)
        return False

    def _leave_action(self, *, again: bool = False) -> None:
        escalating.put_down_action(self.state, again=again)
        self._park()

    # Abandoning a visit.

    def _fail_unreported(self, failure: Failure) -> str | None:
        if self.witness:
            self.witness(failure)
        return self._fail(failure)

    def _fail(self, failure: Failure) -> str | None:
        state = self.state
        if state.work and state.work.action:
            self._leave_action()
            return None
        if state.work and state.work.phase is Phase.CANCEL:
            return self._leave_abandoned()  # A hook that cannot succeed must not hold the instance.
        state.errors[state.node] = {
            "code": str(failure.code),
            "message": failure.message,
            "details": failure.details,
        }
        if not state.ending and "error" not in self.program.steps[state.node].edges:
            state.ending, state.deadline = Ending(Status.FAILED, state.node, failure=failure), None
        return self._abandon()

    def _stop(self, event: events.CancelRequested | events.TimedOut, ending: Ending) -> None:
        self._expect(event, *_LIVE)
        self.state.ending, self.state.deadline = ending, None
        if not event.mid_attempt:
            self._stop_if_ending()

    def _stop_if_ending(self) -> None:
        work = self.state.work
        if not self.state.ending or (work and work.phase is Phase.CANCEL):
            return
        if work and work.action:
            self._leave_action()
        else:
            self._abandon()

    def _abandon(self) -> str | None:
        state = self.state
        state.unread = ""
        if not (state.work and state.work.begun):
            return self._leave_abandoned()
        if state.work.waited:
            state.work.close_attempt()
        state.abandoned, state.work = state.work, Work(Phase.CANCEL)
        state.stage = Stage.ATTEMPTING
        return None

    def _leave_abandoned(self) -> str | None:
        if self.state.ending is None:
            return self._follow("error")
        self._end(self.state.ending)
        return None

    def _reopen(self) -> None:
        state = self.state
        if state.failure is None:
            raise NotRetryable(f"Instance {state.instance_id} is {state.status}, not failed.")
        # A handler may fail with these codes too, as when it passes on another instance's failure.
        if state.failure.code in _FINAL and state.abandoned is None:
            raise NotRetryable(
                f"Instance {state.instance_id} ended with {state.failure.code}, so it has no "
                "failed step to run again. Start a new instance."
            )
        if failed := state.abandoned:
            state.work = Work(
                attempt=failed.attempt, begun=True, parking=failed.parking, signal=failed.signal
            )
        state.ending = state.abandoned = None
        state.timed_from = state.now
        state.facts.clear()
        outcome, state.unfollowed = state.unfollowed, None
        self._run(self._evaluate() if outcome is None else self._follow(outcome))

    # Checking that a history fits.

    def _report(self, event: "_NodeEvent", phase: Phase | None = None) -> Work:
        work = self._work(event, Stage.ATTEMPTING)
        if phase is not None and work.phase is not phase:
            raise self._mismatch(event)
        work.begun = True
        return work

    def _work(self, event: "_NodeEvent", stage: Stage) -> Work:
        state = self.state
        if state.stage is not stage or state.node != event.node or state.work is None:
            raise self._mismatch(event)
        return state.work

    def _expect(self, event: events.Event, *stages: Stage) -> None:
        if self.state.stage not in stages:
            raise self._mismatch(event)

    def _mismatch(self, event: events.Event) -> ReplayMismatch:
        about = f' for node "{event.node}"' if hasattr(event, "node") else ""
        return ReplayMismatch(
            f"The history has {event.type}{about} at {event.at.isoformat()}, but on this graph "
            f'the instance is {self.state.stage} at node "{self.state.node}".'
        )


_FINAL = (FailureCode.ENDED_BY_GRAPH, FailureCode.STEP_LIMIT_EXCEEDED)
_LIVE = (Stage.READING, Stage.ATTEMPTING, Stage.PARKED, Stage.BACKING_OFF, Stage.ENDING)
_NodeEvent: TypeAlias = (
    events.StepCompleted
    | events.StepParked
    | events.StepFailed
    | events.StepInterrupted
    | events.StepIsolated
    | events.Signalled
    | events.Escalated
    | events.CleanedUp
)


def _spend_retry(work: Work, backoff: events.Backoff, began: datetime) -> bool:
    """Count a failure, and say whether the policy has room for another attempt."""
    policy = backoff.policy
    work.failures += backoff.counts
    work.failing_since = work.failing_since or began
    if backoff.counts and policy.max_attempts is not None and work.failures >= policy.max_attempts:
        return False
    spent = (backoff.due_at - work.failing_since).total_seconds()
    return policy.give_up_after is None or spent <= policy.give_up_after
