"""What a fork inherits of a history, and whether any of that has been undone."""

from collections.abc import Sequence

from durable.errors import NotForkable, did_you_mean
from durable.machine.events import Event, VisitEvent
from durable.machine.interpreter import Interpreter
from durable.machine.program import Program
from durable.machine.records import Status
from durable.machine.replay import with_halts
from durable.machine.state import State

Visit = tuple[str, int]


def cut(program: Program, history: Sequence[Event], node: str, visit: int) -> int:
    """Count the events that lead up to a visit, or raise `NotForkable` if none does."""
    walk = Interpreter(program, State())
    for count, event in enumerate(with_halts(history, len(history), walk), 1):
        walk.apply(event)
        if walk.state.visits.get(node, 0) >= visit:
            return count
    if node not in walk.program.steps:
        raise NotForkable(
            f'Its graph has no node "{node}".{did_you_mean(node, walk.program.steps)}'
        )
    made = walk.state.visits.get(node, 0)
    known = f'Its latest visit to "{node}" is {made}' if made else f'It has not reached "{node}"'
    raise NotForkable(f"{known}. Choose a visit that `steps()` lists.")


def visits_from(program: Program, history: Sequence[Event], start: int) -> set[Visit]:
    """Return the visits with handlers that a history tells of, from one place on."""
    return {visit for visit, place in _read(program, history)[0].items() if place >= start}


def first_undone(
    program: Program, history: Sequence[Event], shared: int, *, cancelling: bool
) -> Visit | None:
    """Return the earliest visit in the first `shared` events that is, or will be, compensated."""
    places, undone, state = _read(program, history)
    if cancelling or (state.ending and state.ending.status is not Status.COMPLETED):
        undone.update((undo.node, undo.visit) for undo in state.undos)
    inherited = [visit for visit in undone if places[visit] < shared]
    return min(inherited, key=places.__getitem__, default=None)


def _read(program: Program, history: Sequence[Event]) -> tuple[dict[Visit, int], set[Visit], State]:
    """Return where each visit began, those that were taken up for undoing, and the last state."""
    walk = Interpreter(program, state := State())
    places: dict[Visit, int] = {}
    undone: set[Visit] = set()
    for place, event in enumerate(with_halts(history, len(history), walk)):
        if isinstance(event, VisitEvent):
            places.setdefault((state.node, state.visit), place)
        walk.apply(event)
        if state.undoing:
            undone.add((state.undoing.node, state.undoing.visit))
    return places, undone, state
