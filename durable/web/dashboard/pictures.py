"""Graphs as the pages draw them: with a run, live counts, a diff or findings."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import astuple, dataclass

from markupsafe import Markup

from durable.drawing import Counter, Marks, NodeMark, NodeState, svg
from durable.drawing.figures import figures_of
from durable.errors import Finding
from durable.graph.diff import Diff
from durable.machine.records import Status
from durable.payloads import Json
from durable.store.overlays import NodeCounts

_STATES: dict[str, NodeState] = {
    Status.RUNNING: "current",
    Status.WAITING: "waiting",
    Status.PAUSED: "waiting",
    Status.FAILED: "failed",
}


@dataclass(frozen=True, slots=True)
class Picture:
    """A drawing that is made only if a template asks for it."""

    graph: dict[str, Json]
    marks: Marks

    def size(self) -> int:
        """Count the nodes, those of inline graphs too."""
        return sum(len(figure.cards) for figure in figures_of(self.graph))

    def svg(self) -> Markup:
        """Draw it. The drawing has escaped all of its text."""
        return Markup(svg(self.graph, self.marks))


def of_run(
    graph: dict[str, Json],
    visits: Mapping[str, int],
    taken: Collection[tuple[str, str]],
    standing: tuple[str, Status],
    link: Callable[[str], str | None],
    branch: tuple[str, ...] = (),
) -> Picture:
    """Light the way that an instance has come, and the node where it stands."""
    prefix, (current, status) = "".join(f"{name}." for name in branch), standing
    nodes = {
        prefix + node: NodeMark(
            _STATES.get(status, "visited") if node == current else "visited",
            [Counter(count, "visits", "visited")] * (count > 1),
            link(node),
        )
        for node, count in visits.items()
    }
    return Picture(graph, Marks(nodes, {(prefix + node, outcome) for node, outcome in taken}))


def of_counts(
    graph: dict[str, Json], overlay: Mapping[str, NodeCounts], link: Callable[[str, str], str]
) -> Picture:
    """Put counts on the nodes. Each leads to its instances, and the node to the gravest."""
    nodes = {}
    for node, counts in overlay.items():
        counters = [
            Counter(count, status, _STATES[status], link(node, status))
            for status in ("running", "waiting", "failed")
            if (count := getattr(counts, status))
        ]
        nodes[node] = NodeMark(counters=counters, link=counters[-1].link)
    return Picture(graph, Marks(nodes))


def of_findings(graph: dict[str, Json], findings: Iterable[Finding]) -> Picture:
    """Mark the nodes that have findings. Each leads to its first in the list."""
    found = defaultdict(list)
    for number, finding in enumerate(findings):
        if finding.node is not None:
            found[finding.node].append((number, finding.message))
    nodes = {
        node: NodeMark("finding", link=f"#finding-{each[0][0]}", note=each[0][1])
        for node, each in found.items()
    }
    return Picture(graph, Marks(nodes))


def of_diff(old: dict[str, Json], new: dict[str, Json], diff: Diff) -> Picture:
    """Draw the new graph, together with what only the old one has."""
    gone = set(diff.nodes_removed)
    lost = [{"from": e.source, "outcome": e.outcome, "to": e.target} for e in diff.edges_removed]
    both = {
        "nodes": [*new["nodes"], *(node for node in old["nodes"] if node["id"] in gone)],
        "edges": [*new.get("edges", ()), *lost],
    }
    nodes = (
        dict.fromkeys(diff.nodes_added, NodeMark("added"))
        | dict.fromkeys(gone, NodeMark("removed"))
        | dict.fromkeys(diff.nodes_changed, NodeMark("changed"))
    )
    added, removed = (set(map(astuple, links)) for links in (diff.edges_added, diff.edges_removed))
    return Picture(both, Marks(nodes, added=added, removed=removed))
