"""Folding a history, with no database and no application."""

from collections.abc import Iterable, Mapping

from durable.errors import InvalidGraph, ReplayMismatch
from durable.graph.model import parse_graph
from durable.graph.reading import GraphLike, read_graph
from durable.graph.validation import validate_graph
from durable.machine.events import Event, parse_events
from durable.machine.interpreter import Interpreter
from durable.machine.program import Program, compile_graph
from durable.machine.state import State
from durable.payloads import Json

# The other findings need the application's catalogue, or do not stop a graph from being walked.
_UNRUNNABLE = {"duplicate_node", "dangling_edge", "trigger_count", "invalid_config"}


def replay(graph: GraphLike, history: Iterable[Event | Mapping[str, Json]]) -> State:
    """Fold a history on the graph that it ran on, and return the state that the live run had.

    The state has `.status`, `.output`, `.failure`, `.node` and `.vars`. No handler is called.
    Raises `ReplayMismatch`, saying where they part, if the history does not fit the graph.
    """
    events = parse_events(history)
    if not events:
        raise ReplayMismatch("The history is empty. Pass what `instance.history()` returned.")
    return fold(_compile(read_graph(graph)), events).state


def fold(program: Program, events: Iterable[Event], state: State | None = None) -> Interpreter:
    """Apply events to a snapshot, or to nothing."""
    state = state or State()
    interpreter = Interpreter(program.at(state.origin.branch), state)
    for event in events:
        interpreter.apply(event)
    return interpreter


def _compile(document: Json) -> Program:
    try:
        validate_graph(document, {})
    except InvalidGraph as error:
        if findings := [finding for finding in error.findings if finding.code in _UNRUNNABLE]:
            raise InvalidGraph(findings) from None
    return compile_graph(parse_graph(document))
