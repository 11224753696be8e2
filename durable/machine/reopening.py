"""Going on from where a history stops: by an operator's retry, for a parent, or as a fork."""

from dataclasses import replace

from durable.graph.failures import FailureCode
from durable.machine import compensating
from durable.machine.events import Forked
from durable.machine.records import Ending, Phase, Status
from durable.machine.state import Stage, State, Work
from durable.machine.walking import Walk

PARENT_STOPPED = "Its parent no longer needs it."

_FINAL = (FailureCode.ENDED_BY_GRAPH, FailureCode.STEP_LIMIT_EXCEEDED)


def why_not_retryable(state: State) -> str | None:
    """Say why an ended instance has nothing to run again, or None if it has."""
    if state.terminated:
        return "was terminated"
    if state.cause:
        return None if state.undoing else "has been compensated, so it cannot go forward again"
    # A handler may fail with these codes too, as when it passes on another instance's failure.
    if state.failure and state.failure.code in _FINAL and state.abandoned is None:
        return f"ended with {state.failure.code}, so it has no failed step to run again"
    return "has completed" if state.status is Status.COMPLETED else None


def reopen(walk: Walk) -> None:
    """Take up the visit or the compensation that the instance stopped in."""
    state = walk.state
    stopped, state.abandoned = state.abandoned, None
    state.work = stopped.afresh() if stopped else Work(Phase.COMPENSATE) if state.undoing else None
    state.ending, state.timed_from = state.cause, state.now
    state.cancelled = state.cancelled and state.cause is not None
    state.facts.clear()
    outcome, state.unfollowed = state.unfollowed, None
    walk.go(walk.follow(outcome) if outcome and not state.undoing else walk.evaluate())


def recall(walk: Walk, *, undo: bool) -> None:
    """Do what a parent asks of its ended child, or else end again."""
    state = walk.state
    if undo and state.status is Status.COMPLETED:
        state.cancelled = True
        walk.end(Ending(Status.CANCELLED, state.node, reason=PARENT_STOPPED))
    elif why_not_retryable(state) is None and (state.undoing or not undo):
        reopen(walk)
    else:
        state.stage = Stage.ENDING
    state.cancelled |= undo


def branch_off(walk: Walk, event: Forked) -> None:
    """Make an inherited state a new instance's own, and take up the visit that it stands before."""
    state = walk.state
    state.origin = replace(
        state.origin,
        at=None,
        since=min(state.hears_since, event.at),
        ancestors=(),
        forked_from=event.original,
    )
    state.instance_id = event.instance_id
    state.started_at = state.timed_from = event.at
    state.deadline = state.work = state.upgrade_refusal = None
    state.paused = state.cancelled = state.children_undoable = False
    compensating.settle(state)
    if state.stage is Stage.HALTED:
        walk.go(state.node)
    else:  # Its version has another step in the place of the one that was forked at.
        state.entered[state.node] = event.at
        state.facts.clear()
        walk.go(walk.evaluate())
