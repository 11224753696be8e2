"""Which visits an instance would undo, and taking them up in reverse.

A compensation is the instance's work like any other, and goes through the same stages. Nothing
runs forward again once one has begun, so the state's outputs can be wound back for it.
"""

from dataclasses import replace

from durable.graph.failures import FailureCode
from durable.machine.program import Program, Step, Task
from durable.machine.records import Ending, Failure, Phase, Status
from durable.machine.state import State, Undo, Work
from durable.payloads import Json

UNDO_CHILDREN = Task("undo_children", lambda scope: None)

_UNDONE_NOTHING = ("denied", "failed", "cancelled")


def remember(state: State, step: Step, outcome: str, *, effects: bool = False) -> None:
    """Note a visit that has just ended, if it would need undoing. An abandoned one is "error"."""
    compensation = step.compensation
    if compensation and (effects or outcome in compensation.on):
        outputs = {n: state.outputs[n] for n in compensation.reads if n in state.outputs}
        errors = {n: state.errors[n] for n in compensation.reads if n in state.errors}
        if outcome == "error":
            outputs.pop(state.node, None)  # That is an earlier visit's.
        vars = state.vars if compensation.reads_vars else None
        state.undos.append(Undo(state.node, state.visit, False, outputs, errors, vars))
    elif state.children_undoable:
        state.undos.append(Undo(state.node, state.visit, children=True))
    state.children_undoable = False


def settle(state: State) -> None:
    """Make every visit so far final."""
    state.undos, state.undos_left_out = [], False


def take_up_undo(program: Program, state: State) -> None:
    """Make the latest visit that has not been undone the instance's work."""
    undo = state.undoing = state.undos.pop()
    state.node, state.work = undo.node, Work(Phase.COMPENSATE)
    state.abandoned = state.escalations = state.config = None
    state.facts.clear()
    if (compensation := program.steps[undo.node].compensation) and not undo.children:
        for latest, then in ((state.outputs, undo.outputs), (state.errors, undo.errors)):
            for node in compensation.reads:
                latest.pop(node, None)
            latest.update(then)


def task_in_hand(program: Program, state: State) -> Task:
    """Return what the current visit runs, forward or backward."""
    step = program.steps[state.node]
    if state.undoing is None:
        return step.task
    if step.compensation is None or state.undoing.children:
        return UNDO_CHILDREN
    return step.compensation.task


def resolve_config(program: Program, state: State) -> Json:
    """Resolve the config of the compensation in hand."""
    vars = state.undoing.vars if state.undoing else None
    return task_in_hand(program, state).config(state if vars is None else replace(state, vars=vars))


def refusal(task: Task, outcome: str) -> Failure | None:
    """Return a failure if a built-in step's outcome says that it did not do its work."""
    if "." not in task.type and outcome in _UNDONE_NOTHING:
        return Failure(outcome, f'The {task.type} step ended with the outcome "{outcome}".')
    return None


def failed_ending(state: State, failure: Failure) -> Ending:
    """Return the ending of an instance whose compensation in hand has failed for good."""
    assert state.cause is not None
    cause = state.cause.failure
    message = (
        f'Undoing "{state.node}" failed with {failure.code}: {failure.message.rstrip(".")}. '
        "Retrying the instance goes on from this compensation."
    )
    details = {
        "error": failure.as_json(),
        "cause": cause.as_json() if cause else {"code": "cancelled", "message": state.cause.reason},
    }
    undoing = Failure(FailureCode.COMPENSATION_FAILED, message, details)
    return Ending(Status.FAILED, state.node, failure=undoing)
