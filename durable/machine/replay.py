"""Folding a history, with no database and no application.

An instance moves to another graph, by an upgrade or a fork, only if all its history replays there.
Its state is then what that replay gives. So the graph that it runs now folds the whole history,
and the earlier ones are needed only to show what was sent at the time.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from durable import payloads
from durable.errors import InvalidGraph, NotRetryable, ReplayMismatch
from durable.graph.parsing import parse_graph
from durable.graph.reading import GraphLike, read_graph
from durable.graph.validation import validate_graph
from durable.machine.events import Event, Forked, Upgraded, parse_events
from durable.machine.interpreter import Interpreter
from durable.machine.program import Program, compile_graph
from durable.machine.state import State
from durable.payloads import Json

# The other findings need the application's catalogue, or do not stop a graph from being walked.
_UNRUNNABLE = {"duplicate_node", "dangling_edge", "trigger_count", "invalid_config"}


def replay(graph: GraphLike, history: Iterable[Event | Mapping[str, Json]]) -> State:
    """Fold a history on the graph that it ran on, and return the state that the live run had.

    The state has `.status`, `.output`, `.failure`, `.node` and `.vars`. No handler is called.
    After an upgrade or a fork, `graph` may be the first graph or the latest. Raises
    `ReplayMismatch`, saying where they part, if the history does not fit the graph.
    """
    events = parse_events(history)
    return fold_stretches(program_of(read_graph(graph)), events).state


def fold(program: Program, events: Sequence[Event], state: State | None = None) -> Interpreter:
    """Apply events to a snapshot, or to nothing, on the graph that the instance runs now."""
    state = state or State()
    interpreter = Interpreter(program.at(state.origin.branch), state)
    for event in with_halts(events, len(events), interpreter):
        interpreter.apply(event)
    return interpreter


def fold_stretches(first: Program, history: Sequence[Event]) -> Interpreter:
    """Check a whole history on each graph that it ran on, and return the fold on the last."""
    if not history:
        raise ReplayMismatch("The history is empty. Pass what `instance.history()` returned.")
    for program, stretch in stretches(first, history):
        interpreter = Interpreter(program, State())
        try:
            for event in with_halts(history, stretch.stop, interpreter):
                interpreter.apply(event)
        except NotRetryable:
            raise ReplayMismatch(
                "The history has a retry, but on this graph there is nothing to run again at node "
                f'"{interpreter.state.node}".'
            ) from None
        except (TypeError, ValueError) as error:  # Such as a deadline that is not an instant.
            raise ReplayMismatch(
                f"The history's {event.type} at {event.at.isoformat()} is malformed: {error}."
            ) from None
    return interpreter


def with_halts(history: Sequence[Event], count: int, *walks: Interpreter) -> Iterator[Event]:
    """Yield the first events, having told the interpreters where to halt if a fork comes next.

    Pure nodes leave no events, so the last one that a fork inherits may lead beyond its visit.
    """
    for index in range(count):
        following = history[index + 1] if index + 1 < len(history) else None
        for walk in walks:
            walk.halt = (following.node, following.visit) if type(following) is Forked else None
        yield history[index]


def moves(history: Iterable[Event]) -> list[Forked | Upgraded]:
    """List the events that say which version an instance went on with."""
    return [event for event in history if isinstance(event, Forked | Upgraded)]


def stretches(first: Program, history: Sequence[Event]) -> Iterator[tuple[Program, range]]:
    """Yield each graph that a history ran on, with the places of its events."""
    program, start = first, 0
    for index, event in enumerate(history):
        if isinstance(event, Forked | Upgraded) and event.graph is not None:
            yield program, range(start, index)
            program, start = program_of(event.graph), index
    yield program, range(start, len(history))


def program_of(document: Json) -> Program:
    """Compile a graph that may not have been validated. Raises `InvalidGraph` if it cannot run."""
    return _compile(payloads.encode(document))


@lru_cache(maxsize=16)  # Histories come by the thousand, and their graphs are few.
def _compile(text: str) -> Program:
    document = payloads.decode(text)
    try:
        validate_graph(document, {})
    except InvalidGraph as error:
        if findings := [finding for finding in error.findings if finding.code in _UNRUNNABLE]:
            raise InvalidGraph(findings) from None
    return compile_graph(parse_graph(document))
