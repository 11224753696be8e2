"""What there is to draw, whatever the format: a figure for a graph and for each inline graph."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, TypeAlias

from durable.drawing.captions import caption
from durable.errors import InvalidGraph
from durable.graph.builtins.fans import children_of
from durable.graph.model import Edge, GraphSpec, Node
from durable.graph.parsing import salvage
from durable.graph.reading import GraphLike, naming, read_graph
from durable.graph.report import Report
from durable.payloads import Json

Drawable: TypeAlias = "GraphSpec | GraphLike"
Kind: TypeAlias = Literal[
    "trigger", "end", "failure", "restart", "choice", "loop", "data", "wait", "approval",
    "effect", "child", "fan", "step",
]  # fmt: skip

_KINDS: dict[str, Kind] = {
    "trigger": "trigger",
    "end": "end",
    "condition": "choice",
    "branch": "choice",
    "loop": "loop",
    "set": "data",
    "delay": "wait",
    "wait": "wait",
    "approval": "approval",
    "set_field": "effect",
    "notify": "effect",
    "transition": "effect",
    "webhook": "effect",
    "start_workflow": "child",
    "map": "fan",
    "parallel": "fan",
}


@dataclass(frozen=True, slots=True)
class Card:
    """A node. `name` is its id among all figures, and `badges` maps a word to its explanation."""

    name: str
    title: str
    caption: str
    kind: Kind
    badges: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Arrow:
    """An edge between two cards, by their places in the figure."""

    source: int
    target: int
    outcome: str

    @property
    def label(self) -> str:
        """What is written on it. The only way on needs no name."""
        return "" if self.outcome == "next" else self.outcome


@dataclass(frozen=True, slots=True)
class Figure:
    """One graph. An inline graph has a `title`, and the name of the `parent` card that runs it."""

    cards: list[Card]
    arrows: list[Arrow]
    title: str = ""
    parent: str | None = None


def figures_of(graph: Drawable) -> list[Figure]:
    """Return the graph's figure, then those inside it. What cannot be read is left out."""
    if isinstance(graph, GraphSpec):
        return list(_figures(list(graph.nodes), list(graph.edges), (), None))
    with naming(graph):
        document = read_graph(graph)
        bare = document if "nodes" in document else document.get("graph", document)  # A template.
        return list(_figures(*_readable(bare), (), None))


def _readable(document: Json) -> tuple[list[Node], list[Edge]]:
    graph = salvage(document, Report(allowance=0))  # With no guessing at misspelt ids.
    return list(graph.nodes.values()), list(graph.edges.values())


def _figures(
    nodes: list[Node], edges: list[Edge], path: tuple[str, ...], parent: str | None
) -> Iterator[Figure]:
    cards = [_card(node, path) for node in nodes]
    places = {node.id: place for place, node in enumerate(nodes)}
    arrows = [
        Arrow(places[edge.source], places[edge.target], edge.followed_on)
        for edge in edges
        if edge.source in places and edge.target in places
    ]
    yield Figure(cards, arrows, " / ".join(path), parent)
    for node, card in zip(nodes, cards, strict=True):
        for branch, child in children_of(node.type, node.config).items():
            with suppress(InvalidGraph):
                inside = (*path, node.id, branch) if branch else (*path, node.id)
                yield from _figures(*_readable(child.get("graph")), inside, card.name)


def _card(node: Node, path: tuple[str, ...]) -> Card:
    badges = {}
    if levels := len(node.escalations):
        badges["escalates"] = f"Escalates in {levels} level{'s' * (levels > 1)}"
    if node.compensate:
        badges["undo"] = f"Undone by {node.compensate.type}"
    if node.settle:
        badges["settles"] = "Makes earlier visits final"
    return Card(".".join([*path, node.id]), node.id, caption(node), _kind(node), badges)


def _kind(node: Node) -> Kind:
    match node.type, node.config:
        case "end", {"restart": _}:
            return "restart"
        case "end", {"status": "failed"}:
            return "failure"
    return _KINDS.get(node.type, "step")
