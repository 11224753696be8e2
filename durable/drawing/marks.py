"""What a drawing shows besides the graph: a run, live counts, a diff or findings."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from durable.errors import InvalidInput
from durable.graph.wording import listed, show

NodeState: TypeAlias = Literal[
    "visited", "current", "waiting", "failed", "added", "removed", "changed", "finding"
]

_WEB_ADDRESS = re.compile(r"https?://|[^:]*(?:[/?#]|\Z)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Counter:
    """A number on a node's corner, such as `Counter(3, "waiting")`. `label` says what it counts.

    It has the colour of `state`, or else of a label that is a state. A click leads to `link`.
    """

    count: int
    label: str
    state: NodeState | None = None
    link: str | None = None

    def __post_init__(self) -> None:
        _check_state(self.state)
        _check_link(self.link)


@dataclass(frozen=True, slots=True)
class NodeMark:
    """How one node stands out. `link` is where a click leads, and `note` joins its tooltip."""

    state: NodeState | None = None
    counters: Sequence[Counter] = ()
    link: str | None = None
    note: str | None = None

    def __post_init__(self) -> None:
        _check_state(self.state)
        _check_link(self.link)


@dataclass(frozen=True, slots=True)
class Marks:
    """Marks by node id, and the edges that were `taken`, as pairs of node id and outcome.

    A node of an inline graph is "<map>.<node>" or "<parallel>.<branch>.<node>". Once any edge was
    taken, whatever has no mark fades. An edge that is `added` or `removed` is a source, an outcome
    and a target.
    """

    nodes: Mapping[str, NodeMark] = field(default_factory=dict)
    taken: Collection[tuple[str, str]] = frozenset()
    added: Collection[tuple[str, str, str]] = frozenset()
    removed: Collection[tuple[str, str, str]] = frozenset()


def _check_link(link: str | None) -> None:
    # Any other scheme could run a script in the page that shows the drawing.
    if link is not None and not _WEB_ADDRESS.match(link):
        raise InvalidInput(f"A link is relative, or http or https, not {show(link)}.")


def _check_state(state: str | None) -> None:
    if state is not None and state not in get_args(NodeState):
        raise InvalidInput(f"A state is one of {listed(get_args(NodeState))}, not {show(state)}.")
