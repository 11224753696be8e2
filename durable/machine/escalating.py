"""A parked visit's escalations.

The instance still does one thing at a time. While an action runs it is `state.work`, and goes
through the same stages as any attempt; the visit's wait is set aside, and taken up again after.
Nothing that happens to an action fails the visit.
"""

from collections.abc import Iterator
from datetime import datetime

from durable.machine.commands import Alarm
from durable.machine.program import Step
from durable.machine.records import Phase, SignalKind
from durable.machine.state import Action, Escalations, State, Work


def arm(state: State, step: Step) -> None:
    """Begin a visit's escalations when it first parks."""
    if step.escalations and state.escalations is None:
        state.escalations = Escalations(state.entered[state.node], actions=[_work(1, 0)])


def fire(state: State, step: Step) -> None:
    """Queue the actions of the level that is due, and the timing of the next."""
    escalations = state.escalations
    assert escalations is not None
    level = escalations.fired = escalations.fired + 1
    escalations.counted_from, escalations.due_at = state.now, None
    count = len(step.escalations[level - 1].actions)
    escalations.actions += [_work(level, number) for number in range(1, count + 1)]
    if level < len(step.escalations):
        escalations.actions.append(_work(level + 1, 0))


def take_up_action(state: State) -> bool:
    """Make the first action that is not backing off the instance's work, if there is one."""
    escalations = state.escalations
    for work in escalations.actions if escalations else ():
        if escalations and work.retry_at is None and work.action:
            escalations.actions.remove(work)
            escalations.parked, state.work = state.work, work
            state.facts.clear()
            if work.action.number == 0:
                state.facts["now"] = escalations.counted_from.isoformat()
            return True
    return False


def resolve_action(state: State, step: Step, action: Action) -> bool:
    """Evaluate the action in hand, and say whether it has an attempt to make."""
    level = step.escalations[action.level - 1]
    if action.number == 0:
        assert state.escalations is not None
        state.escalations.due_at = datetime.fromisoformat(level.due_at(state))
    elif action.config is None:
        action.config = level.actions[action.number - 1][1](state)
    return action.number > 0


def put_down_action(state: State, *, again: bool = False) -> None:
    """Go back to the visit's wait. With `again`, the action is kept for its retry."""
    escalations = state.escalations
    assert escalations is not None
    if again and state.work:
        escalations.actions.append(state.work)
    state.work, escalations.parked, state.unread = escalations.parked, None, ""


def end_backoff(state: State, label: str) -> bool:
    """Let an action run again. False if no action with this label is backing off."""
    for work in state.escalations.actions if state.escalations else ():
        if work.label == label and work.retry_at:
            work.retry_at = None
            return True
    return False


def action_type(step: Step, action: Action) -> str:
    """Return an action's type, or "escalation" for the timing of a level."""
    level = step.escalations[action.level - 1]
    return level.actions[action.number - 1][0] if action.number else Phase.ESCALATION


def alarms(escalations: Escalations) -> Iterator[Alarm]:
    """Yield the times at which there is something to do."""
    for work in escalations.actions:
        if work.retry_at:
            yield Alarm(work.retry_at, SignalKind.RETRY, work.label)
    if escalations.due_at:
        yield Alarm(escalations.due_at, SignalKind.ESCALATION, str(escalations.fired + 1))


def _work(level: int, number: int) -> Work:
    return Work(Phase.ESCALATION, action=Action(level, number))
