"""Whether an instance could move to another graph, and if not, where the two part.

The history is folded on both graphs in step. Pure nodes are decided afresh, so they may be added,
changed or removed, as long as every attempt is still made at the same visit and in the same order.
"""

from collections.abc import Sequence
from typing import NoReturn

from durable.errors import InvalidInput, NotRetryable, ReplayMismatch
from durable.graph.builtins.fans import children_of
from durable.graph.inputs import compile_inputs
from durable.graph.wording import listed
from durable.machine import compensating, escalating
from durable.machine.commands import DEADLINE
from durable.machine.events import Ended, Event, Started, VisitEvent
from durable.machine.interpreter import Interpreter
from durable.machine.program import Program, Step
from durable.machine.records import Status
from durable.machine.replay import with_halts
from durable.machine.state import Stage, State
from durable.payloads import Json


def for_fork(current: Program, target: Program, history: Sequence[Event]) -> Interpreter:
    """Fold a history that ends in `Forked` on `target`, or raise `ReplayMismatch`."""
    return _in_step(current, target, history, same_vars=False)[1]


def for_upgrade(
    current: Program, target: Program, history: Sequence[Event], *, attempting: bool = False
) -> Interpreter:
    """Fold a history on `target`, to go on there, or raise `ReplayMismatch`.

    With `attempting`, an attempt may be under way that the history has yet to tell of.
    """
    was, would = _in_step(current, target, history, same_vars=True)
    for state in (was.state, would.state) if attempting else ():
        if state.stage is Stage.ATTEMPTING and state.work:
            state.work.begun = True
    if _verdict(was.state) != _verdict(would.state) or _begun(was.state) != _begun(would.state):
        _diverge(was.state, would.state)
    if was.state.begun:
        _check_visit_in_progress(was, would)
    if was.state.stage is not Stage.ENDED:
        _check_undos(was, would)
    return would


def _in_step(
    current: Program, target: Program, history: Sequence[Event], *, same_vars: bool
) -> tuple[Interpreter, Interpreter]:
    was, would = Interpreter(current, State()), Interpreter(target, State())
    old, new = was.state, would.state
    for event in with_halts(history, len(history), was, would):
        if isinstance(event, VisitEvent):
            if _standing(old) != _standing(new):
                _diverge(old, new)
            if same_vars and old.vars != new.vars:
                _check_vars(old, new)
        elif isinstance(event, Ended) and _verdict(old) != _verdict(new):
            _diverge(old, new)
        try:
            would.apply(event)
        except (ReplayMismatch, NotRetryable):
            if isinstance(event, Started):
                raise
            _diverge(old, new)
        was.apply(event)
        if isinstance(event, Started):
            _check_start(event, was.program, would.program)
    return was, would


def _check_start(start: Started, current: Program, target: Program) -> None:
    trigger = target.trigger
    if target.on_behalf and start.by is None:
        _part(trigger.id, "this graph runs on behalf of a user, and none started the instance")
    if trigger.config != current.trigger.config:
        try:
            compile_inputs(trigger.config)(start.input)
        except InvalidInput as error:
            _part(trigger.id, f"this graph refuses its input. {' '.join(str(error).splitlines())}")


def _check_vars(old: State, new: State) -> None:
    """A step may have acted on a variable, and its compensation must then read the same."""
    for name, value in old.vars.items():
        if new.vars.get(name, value) != value:
            _part(old.node, f"it has run with a value of vars.{name} that this graph would change")


def _check_visit_in_progress(was: Interpreter, would: Interpreter) -> None:
    """It keeps its config, its wait and its children, so the new node must be able to take them."""
    node = was.state.node
    old, new = was.program.steps[node], would.program.steps[node]
    for before, after in zip(_types_begun(was), _types_begun(would), strict=False):
        if before != after:
            _part(node, f'it has begun as "{before}", and on this graph it is "{after}"')
    if was.state.ending:
        return
    if _branches(old) != _branches(new):
        names = f" ({listed(_branches(old))})" if old.node.type == "parallel" else ""
        _part(node, f"its children have been planned{names}, and this graph's are not the same")
    if lost := [outcome for outcome in old.edges if outcome not in (*new.edges, "error")]:
        _part(node, f"it has begun, and this graph has no edge for its outcome {listed(lost)}")


def _check_undos(was: Interpreter, would: Interpreter) -> None:
    """A visit may gain a compensation, unless it has been made final. None may lose its own."""
    old, new = _undos(was.state), _undos(would.state)
    for node, visit, _ in sorted(old - new):
        _part(node, f"visit {visit} could be compensated, and on this graph it could not")
    for node in was.state.outputs if new - old else ():
        step = would.program.steps.get(node)
        if was.program.steps[node].node.settle and not (step and step.node.settle):
            _part(node, "it has made earlier visits final, and this graph could compensate them")


def _types_begun(walk: Interpreter) -> list[str]:
    state, step = walk.state, walk.program.steps[walk.state.node]
    works = [state.work, *(state.escalations.actions if state.escalations else ())]
    actions = [work.action for work in works if work and work.begun and work.action]
    own = compensating.task_in_hand(walk.program, state).type
    return [own, *(escalating.action_type(step, action) for action in actions)]


def _branches(step: Step) -> dict[str, tuple[int, bool]]:
    """Map each branch to its position among the children, and whether its graph is inline."""
    children = children_of(step.node.type, step.node.config).items()
    return {name: (position, "graph" in child) for position, (name, child) in enumerate(children)}


def _standing(state: State) -> Json:
    return state.stage, state.node, state.visit, state.work and state.work.label


def _begun(state: State) -> Json:
    return state.begun and (state.node, state.visit, state.cleaning_up, state.undoing is None)


def _verdict(state: State) -> Json:
    """How it is ending, unless that is well: to complete is only one more step ahead."""
    ending = state.ending
    if ending is None or ending.status is Status.COMPLETED:
        return None
    return ending.status, ending.failure and ending.failure.code


def _undos(state: State) -> set[tuple[str, int, bool]]:
    return {
        (undo.node, undo.visit, undo.children) for undo in (*state.undos, state.undoing) if undo
    }


def _diverge(old: State, new: State) -> NoReturn:
    _part(old.node, f"its history goes on to {_next(old)}, and this graph would {_next(new)}")


def _next(state: State) -> str:
    visit = state.visit + (state.stage is Stage.HALTED)
    place = f'"{state.node}"' + (f" (visit {visit})" if visit > 1 else "")
    failure = state.ending.failure if state.ending else None
    if state.stage is Stage.READING:
        what = "the deadline of settings.timeout" if state.unread == DEADLINE else state.unread
        return f"read {what} at {place}"
    if state.undoing:
        return f"compensate {place}"
    if failure:
        return f"fail at {place} with {failure.code} ({failure.message.rstrip('.')})"
    if state.stage in (Stage.ENDING, Stage.ENDED):
        return f"end at {place}"
    if state.cleaning_up:
        return f"abandon {place}"
    if state.work and state.work.action:
        return f"escalate {place}"
    return f"wait at {place}" if state.stage is Stage.PARKED else f"run {place}"


def _part(node: str, how: str) -> NoReturn:
    raise ReplayMismatch(f'They part at node "{node}": {how.rstrip(".")}.') from None
