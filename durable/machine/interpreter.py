"""The interpreter: every rule about what happens next.

`apply` folds one event into the state, then runs pure nodes until the instance needs something
from outside. `command` says what that is. The stages, and the events that move between them:

    READING      fact_read                    -> the node is evaluated again
                 step_failed                  -> BACKING_OFF, or the visit is abandoned
    ATTEMPTING   step_completed               -> the next node, or the next compensation
                 step_parked                  -> PARKED
                 step_failed                  -> BACKING_OFF, or the visit is abandoned
                 step_interrupted             -> ATTEMPTING, with no retry spent
                 cleaned_up                   -> the `error` edge, or the instance ends
    PARKED       signalled                    -> ATTEMPTING, in the resume function
                 escalated                    -> its actions, then PARKED: see `escalating`
                 step_failed                  -> BACKING_OFF, or the visit is abandoned
    BACKING_OFF  signalled                    -> the stage that failed
    ENDING       ended                        -> ENDED
                 step_failed                  -> a restart was refused: the visit is abandoned
    ENDED        retried, recalled            -> where it stopped: see `reopening`
    HALTED       forked                       -> the visit that was forked at: see `reopening`
    any live     cancel_requested, timed_out  -> the visit is abandoned
                 paused, resumed              -> the same stage, with no command while paused
                 upgraded, upgrade_refused    -> the same stage: see `replay`
                 terminated                   -> ENDED

A visit is abandoned when it fails for good or the instance stops under it. If its handler ever
began, the cancel phase runs first, through the same stages. So do the compensations of an instance
that ends badly: see `compensating`. Any other pair of stage and event is a `ReplayMismatch`.
"""

from datetime import datetime

from durable.errors import NotRetryable, ReplayMismatch
from durable.graph.failures import FailureCode
from durable.machine import compensating, escalating, events, reopening, waking
from durable.machine.commands import (
    DEADLINE,
    SUBJECT_OWNER,
    Command,
    Execute,
    Finish,
    Read,
    Refold,
    Sleep,
)
from durable.machine.records import Ending, Failure, Phase, Signal, SignalKind, Status
from durable.machine.state import Stage, Work
from durable.machine.walking import Walk

# Two deaths in one visit can be bad luck in a rolling restart, and running alone stalls a worker.
LOSSES_BEFORE_ISOLATION = 3
KILLS_BEFORE_FAILURE = 2

_EXECUTE, _EXECUTE_ALONE = Execute(), Execute(alone=True)
_LIVE = frozenset(Stage) - {Stage.NEW, Stage.ENDED}


class Interpreter(Walk):
    """Takes events, and checks that each fits. `Walk` makes the moves that they call for."""

    __slots__ = ()

    def apply(self, event: events.Event) -> None:
        """Fold in the next event of the history."""
        state = self.state
        state.now = event.at
        match event:
            case events.StepCompleted():
                self._take_result(self._report(event), event)
            case events.Started():
                self._expect(event, Stage.NEW)
                self._start(event)
            case events.StepParked():
                self._take_parking(self._report(event), event)
            case events.Signalled():
                self._resume(event)
            case events.Ended():
                self._expect(event, Stage.ENDING)
                state.stage = Stage.ENDED
            case events.FactRead():
                self._expect(event, Stage.READING)
                self._learn(event)
            case events.Escalated():
                self._escalate(event)
            case events.StepFailed():
                self._take_failure(event)
            case events.StepInterrupted():
                self._try_again(self._report(event), event.cause)
            case events.StepIsolated():
                self._work(event, Stage.ATTEMPTING).isolated = True
            case events.ChildrenUndoable():
                self._work(event, Stage.ATTEMPTING)
                state.children_undoable = True
            case events.CleanedUp() if self._report(event).phase is Phase.CANCEL:
                self.go(self.leave_cleaned_up(effects=event.effects))
            case events.CancelRequested():
                state.cancelled, state.paused = True, False
                self._stop(event, Ending(Status.CANCELLED, state.node, reason=event.reason))
            case events.TimedOut():
                failure = Failure(FailureCode.INSTANCE_TIMEOUT, "settings.timeout has passed.")
                self._stop(event, Ending(Status.FAILED, state.node, failure=failure))
            case events.Paused() | events.Resumed():
                self._expect(event, *_LIVE)
                state.paused = isinstance(event, events.Paused) and not state.cancelled
            case events.Terminated():
                self._expect(event, *_LIVE)
                state.ending = Ending(Status.CANCELLED, state.node, reason="terminated")
                state.stage, state.terminated = Stage.ENDED, True
                state.undoing = None
                compensating.settle(state)
            case events.Retried():
                self._retry()
            case events.Recalled():
                self._expect(event, Stage.ENDED)
                reopening.recall(self, undo=event.undo)
            case events.Forked() if not (state.ending or state.begun):
                self._expect(event, Stage.HALTED, Stage.READING, Stage.ATTEMPTING)
                reopening.branch_off(self, event)
            case events.Upgraded():
                self._expect(event, *_LIVE)
                state.config = event.config if state.begun else state.config
                state.upgrade_refusal = None
            case events.UpgradeRefused():
                state.upgrade_refusal = event.reason
            case _:
                raise self._mismatch(event)

    def command(self) -> Command:
        """Say what a live instance needs next."""
        state = self.state
        work = state.work
        if state.paused:
            return Sleep(None, ())
        if state.stage is Stage.ATTEMPTING and work:
            return _EXECUTE_ALONE if work.losses >= LOSSES_BEFORE_ISOLATION else _EXECUTE
        if state.stage is Stage.READING:
            return Read(state.unread)
        if state.stage is Stage.ENDING and state.ending:
            return Finish(state.ending)
        if state.stage is Stage.REFOLDING:
            return Refold()
        assert work is not None, f"an instance that is {state.stage} has no command"
        return Sleep(work.parking if state.stage is Stage.PARKED else None, waking.alarms(state))

    def handler_type(self) -> str | None:
        """Return the step type whose functions the current work needs, if it needs any."""
        state = self.state
        step, work = self.program.steps[state.node], state.work
        if work is None or step.decide:
            return None
        if work.action and work.action.number:
            kind = escalating.action_type(step, work.action)
            return step.task.type if kind == "reassign" else kind
        return compensating.task_in_hand(self.program, state).type

    def _start(self, event: events.Started) -> None:
        if event.semantics != events.SEMANTICS:
            raise ReplayMismatch(
                f"The instance follows version {event.semantics} of the interpreter's rules, and "
                f"this release has version {events.SEMANTICS}. Upgrade durable-graph."
            )
        state = self.state
        if event.origin:
            state.origin, self.program = event.origin, self.program.at(event.origin.branch)
        state.instance_id = event.instance_id
        state.input, state.trigger = self.program.complete_input(event.input), event.trigger
        state.owner, state.subject, state.by = event.owner, event.subject, event.by
        state.started_at = state.timed_from = event.at
        self.go(self.program.trigger.id)

    def _learn(self, event: events.FactRead) -> None:
        state = self.state
        if event.fact != state.unread:
            raise self._mismatch(event)
        if event.fact == DEADLINE:
            state.deadline = datetime.fromisoformat(event.value)
        elif event.fact == SUBJECT_OWNER:
            state.owner, state.subject_checked = event.value, True
        else:
            state.facts[event.fact] = event.value
        if not (state.work and state.work.action):
            self.go(self.evaluate())
        elif not self.evaluate_action():
            self.park()

    # What attempts report.

    def _take_result(self, work: Work, event: events.StepCompleted) -> None:
        if work.phase is Phase.RUN:
            self.go(self.complete(event.outcome, event.output))
        elif work.phase is Phase.COMPENSATE:
            self.undone(event.outcome)
        elif work.action:
            self.leave_action()
        else:
            raise self._mismatch(event)

    def _take_parking(self, work: Work, event: events.StepParked) -> None:
        if work.action:
            raise self._mismatch(event)
        self.state.work = Work(work.phase, work.attempt, True, waited=True, parking=event.parking)
        if work.phase is Phase.RUN:
            escalating.arm(self.state, self.program.steps[event.node])
        self.park()

    def _take_failure(self, event: events.StepFailed) -> None:
        state, backoff = self.state, event.backoff
        if state.stage is Stage.ENDING and state.ending and state.ending.restart:
            state.ending = None
            self.go(self.fail(event.failure))
            return
        if state.stage is Stage.READING:
            work = state.work = state.work or Work()
        elif state.stage is Stage.PARKED:
            work = self._work(event, Stage.PARKED)
            work.checking = True
        else:
            work = self._report(event)
        work.losses = work.kills = 0
        work.close_attempt()
        if backoff is None or not _spend_retry(work, backoff, event.began):
            self.go(self.fail(event.failure))
            return
        work.retry_at = backoff.due_at
        if work.action:
            self.leave_action(again=True)
        else:
            state.stage = Stage.BACKING_OFF
            self.stop_if_ending()

    def _try_again(self, work: Work, cause: events.Interruption) -> None:
        if cause is events.Interruption.LEASE_LOST:
            work.losses += 1
            work.kills += work.isolated
        work.close_attempt()
        if work.kills < KILLS_BEFORE_FAILURE:
            self.stop_if_ending()
            return
        message = (
            f"The worker was lost {work.losses} times in this step, {work.kills} of them while it "
            "ran nothing else. The handler probably crashes, exhausts or blocks its process."
        )
        self.go(self.fail_unreported(Failure(FailureCode.LEASE_EXPIRED, message)))

    # What ends a sleep.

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
            self.park()
        else:
            work = self._work(event, Stage.BACKING_OFF)
            work.retry_at, state.stage = None, Stage.ATTEMPTING
            if work.checking:
                work.checking = False
                self.park()
            elif state.unread:
                self.go(self.evaluate())

    def _escalate(self, event: events.Escalated) -> None:
        self._work(event, Stage.PARKED)
        escalations = self.state.escalations
        if not (escalations and escalations.due_at and event.level == escalations.fired + 1):
            raise self._mismatch(event)
        escalating.fire(self.state, self.program.steps[event.node])
        self.park()

    # Stopping, and going on again.

    def _stop(self, event: events.CancelRequested | events.TimedOut, ending: Ending) -> None:
        self._expect(event, *_LIVE)
        if self.state.cause:  # It is already being undone, and keeps the reason that it has.
            return
        self.state.ending, self.state.deadline = ending, None
        if not event.mid_attempt:
            self.stop_if_ending()

    def _retry(self) -> None:
        state = self.state
        why = (
            reopening.why_not_retryable(state)
            if state.failure
            else f"is {state.status}, not failed"
        )
        if why:
            raise NotRetryable(f"Instance {state.instance_id} {why}. Start a new instance.")
        reopening.reopen(self)

    # Checking that a history fits.

    def _report(self, event: events.VisitEvent) -> Work:
        work = self._work(event, Stage.ATTEMPTING)
        work.begun = True
        return work

    def _work(self, event: events.VisitEvent, stage: Stage) -> Work:
        state = self.state
        if state.stage is not stage or state.node != event.node or state.work is None:
            raise self._mismatch(event)
        return state.work

    def _expect(self, event: events.Event, *stages: Stage) -> None:
        if self.state.stage not in stages:
            raise self._mismatch(event)

    def _mismatch(self, event: events.Event) -> ReplayMismatch:
        about = f' for node "{event.node}"' if hasattr(event, "node") else ""
        failure = self.state.ending.failure if self.state.ending else None
        why = f" It has failed with {failure.code}. {failure.message}".rstrip() if failure else ""
        return ReplayMismatch(
            f"The history has {event.type}{about} at {event.at.isoformat()}, but on this graph "
            f'the instance is {self.state.stage} at node "{self.state.node}".{why}'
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
