"""Moving through a graph: into a visit, out of it, and backwards when the instance stops.

A method that returns a node id leaves it to `go` to get there, so that a million pure nodes in a
row need no recursion. None means that the instance needs something from outside.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from durable import limits
from durable.graph.failures import EvaluationError, FailureCode
from durable.graph.meter import FEW, Meter
from durable.graph.scope import Unread
from durable.machine import compensating, escalating
from durable.machine.commands import DEADLINE, SUBJECT_OWNER
from durable.machine.program import Program
from durable.machine.records import Ending, Failure, Phase, Status
from durable.machine.state import Stage, State, Work
from durable.payloads import Json, storable

Witness: TypeAlias = Callable[[tuple[str, Json] | Failure], None]
"""Hears how a visit ended when no event says so: a pure node, or a failure found here."""


@dataclass(slots=True)
class Walk:
    """One instance's state, and the program that moves it."""

    program: Program
    state: State
    witness: Witness | None = None
    halt: tuple[str, int] | None = None
    """The node and visit that a fork begins at, while the last event that it inherits applies."""

    # Forwards.

    def go(self, node: str | None) -> None:
        """Enter a node, and each that follows it without anything from outside."""
        state, meter, counted_from = self.state, None, self.state.steps + FEW
        while node is not None:
            state.node, state.work, state.abandoned, state.config = node, None, None, None
            state.escalations = None
            if self.halt and self._halts_at(node):
                state.stage = Stage.HALTED
                return
            if state.steps >= self.program.max_steps:
                self.end(Ending(Status.FAILED, node, failure=_step_limit(self.program)))
                return
            state.steps += 1
            state.visits[node] = state.visits.get(node, 0) + 1
            state.entered[node] = state.now
            state.facts.clear()
            weight = self.program.steps[node].weight
            if weight.heavy or state.steps > counted_from:
                meter = meter or Meter(limits.PURE_BYTES)
                if failure := weight.charge(meter, state):
                    self.end(Ending(Status.FAILED, node, failure=failure))
                    return
            node = self.evaluate()

    def _halts_at(self, node: str) -> bool:
        # On another version the way may miss that visit. The fork then begins at the end node,
        # because an instance that had already ended could not be forked.
        visit = self.state.visits.get(node, 0) + 1
        return (node, visit) == self.halt or self.program.steps[node].node.type == "end"

    def evaluate(self) -> str | None:
        """Decide the current node if it is pure, or else resolve the config of its attempts."""
        state = self.state
        step = self.program.steps[state.node]
        state.unread = ""
        try:
            if not state.undoing:
                if self.program.timeout and state.deadline is None:
                    raise Unread(DEADLINE)
                if state.subject and not state.subject_checked:
                    raise Unread(SUBJECT_OWNER)
            if step.decide is None:
                state.config = (
                    compensating.resolve_config(self.program, state)
                    if state.undoing
                    else step.task.config(state)
                )
                state.work, state.stage = state.work or Work(), Stage.ATTEMPTING
                return None
            decision = step.decide(state)
        except Unread as unread:
            state.stage, state.unread = Stage.READING, unread.fact
            return None
        except EvaluationError as error:
            return self.fail_unreported(Failure(error.code, error.message))
        if not isinstance(decision, Ending):
            if self.witness:
                self.witness(decision)
            return self.complete(*decision)
        if step.node.settle:
            compensating.settle(state)
        if self.witness and decision.failure and state.undoable:
            self.witness(decision.failure)
        self.end(decision)
        return None

    def complete(self, outcome: str, output: Json) -> str | None:
        """Take the result of the current visit."""
        state = self.state
        step = self.program.steps[state.node]
        has_edge = outcome in step.edges and outcome != "error"
        if not (has_edge or state.ending):
            return self._reject(_dead_end(step.task.type, outcome, output))
        state.outputs[state.node] = output
        if state.errors:
            state.errors.pop(state.node, None)
        if step.node.settle:
            compensating.settle(state)
        if step.compensation or state.children_undoable:
            compensating.remember(state, step, outcome)
        if state.ending:
            state.unfollowed = outcome if has_edge else None
        return self._leave(outcome)

    def _leave(self, outcome: str) -> str | None:
        if self.state.ending is None:
            return self.follow(outcome)
        self.end(self.state.ending)
        return None

    def follow(self, outcome: str) -> str:
        """Leave the current node by an edge."""
        step = self.program.steps[self.state.node]
        for loop in step.resets:
            self.state.iterations.pop(loop, None)
        return step.edges[outcome]

    # Waiting, and escalating meanwhile.

    def park(self) -> None:
        """Go to the current work's wait, or first to an escalation's action that is ready."""
        self.state.stage = Stage.PARKED
        if self._must_abandon():
            self._abandon()
            return
        while escalating.take_up_action(self.state) and not self.evaluate_action():
            self.state.stage = Stage.PARKED

    def evaluate_action(self) -> bool:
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

    def leave_action(self, *, again: bool = False) -> None:
        """Go back from an action to the visit's wait."""
        escalating.put_down_action(self.state, again=again)
        self.park()

    # Abandoning a visit.

    def fail(self, failure: Failure) -> str | None:
        """Give up the current work for good."""
        state, work = self.state, self.state.work
        step = self.program.steps[state.node]
        if state.undoing:
            state.abandoned = work
            self._finish(compensating.failed_ending(state, failure))
            return None
        if work and work.action:
            self.leave_action()
            return None
        if work and work.phase is Phase.CANCEL:
            # A hook that cannot succeed must not hold the instance, nor cost it a compensation.
            if step.compensation and not work.skips_hook:
                state.work = Work(Phase.CANCEL, work.attempt, skips_hook=True)
                state.stage = Stage.ATTEMPTING
                return None
            return self.leave_cleaned_up(effects=False)
        state.errors[state.node] = failure.as_json()
        if not state.ending and "error" not in step.edges:
            state.ending, state.deadline = Ending(Status.FAILED, state.node, failure=failure), None
        return self._abandon()

    def fail_unreported(self, failure: Failure) -> str | None:
        """The same, for a failure that no event tells of."""
        if self.witness:
            self.witness(failure)
        return self.fail(failure)

    def _reject(self, failure: Failure) -> str | None:
        if self.state.work:
            self.state.work.close_attempt()
        return self.fail_unreported(failure)

    def stop_if_ending(self) -> None:
        """Between attempts, abandon the visit if the instance has been told to stop."""
        work = self.state.work
        if self._must_abandon():
            if work and work.action:
                self.leave_action()
            else:
                self._abandon()

    def _must_abandon(self) -> bool:
        return self.state.ending is not None and not self.state.winding_down

    def _abandon(self) -> str | None:
        state = self.state
        state.unread = ""
        if not (state.work and state.work.begun):
            return self._leave("error")
        if state.work.waited:
            state.work.close_attempt()
        state.abandoned, state.work, state.escalations = state.work, Work(Phase.CANCEL), None
        state.stage = Stage.ATTEMPTING
        return None

    def leave_cleaned_up(self, *, effects: bool) -> str | None:
        """Go on from a visit whose cancel phase is over."""
        step = self.program.steps[self.state.node]
        compensating.remember(self.state, step, "error", effects=effects)
        return self._leave("error")

    # Backwards, and out.

    def end(self, ending: Ending) -> None:
        """End the instance, having first undone its visits unless it completed."""
        state = self.state
        if ending.status is Status.COMPLETED or not state.undoable:
            self._finish(ending)
        else:
            state.ending = state.cause = ending
            state.deadline = None
            self._undo_next()

    def undone(self, outcome: str) -> None:
        """Take the result of the compensation in hand."""
        task = compensating.task_in_hand(self.program, self.state)
        if failure := compensating.refusal(task, outcome):
            self._reject(failure)
        else:
            self._undo_next()

    def _undo_next(self) -> None:
        state = self.state
        assert state.cause is not None
        if state.undos_left_out:
            state.stage, state.work = Stage.REFOLDING, None
        elif state.undos:
            compensating.take_up_undo(self.program, state)
            self.evaluate()
        else:
            state.undoing, state.node = None, state.cause.node
            self._finish(state.cause)

    def _finish(self, ending: Ending) -> None:
        state = self.state
        state.ending, state.stage, state.work, state.deadline = ending, Stage.ENDING, None, None
        state.unread = ""


def _dead_end(step_type: str, outcome: str, output: Json) -> Failure:
    """Two outcomes may be left without an edge on purpose. Their failure tells what happened."""
    no_edge = f'The outcome "{outcome}" has no edge.'
    if outcome not in ("denied", "cancelled"):
        return Failure(
            FailureCode.UNKNOWN_OUTCOME, f"{no_edge} Add one, or return another outcome."
        )
    said = [output.get("message"), output.get("reason")] if isinstance(output, dict) else [output]
    reason = next((text for text in said if text and isinstance(text, str)), None)
    why = f": {storable(reason, 1_000).rstrip('.')}" if reason else ""
    message = f"The {step_type} step was {outcome}{why}. {no_edge} Add one to go on from there."
    return Failure(FailureCode.UNKNOWN_OUTCOME, message, output)


def _step_limit(program: Program) -> Failure:
    return Failure(
        FailureCode.STEP_LIMIT_EXCEEDED,
        f"The instance has run {program.max_steps:,} steps, which is its limit. "
        f"settings.limits.max_steps raises that, up to {limits.MOST_STEPS:,}.",
    )
