"""From a JSON document to the models, with a finding for each part that does not fit."""

from dataclasses import dataclass, field
from typing import TypeVar

from pydantic import ValidationError

from durable import limits
from durable.errors import InvalidGraph
from durable.graph.builtins.fans import children_of
from durable.graph.fields import Part
from durable.graph.model import Document, Edge, GraphSpec, Node, Settings
from durable.graph.pydantic_errors import explain
from durable.graph.report import Report
from durable.graph.schemas import adapter_of, known_config
from durable.graph.wording import show
from durable.payloads import Json


@dataclass(slots=True)
class Salvage:
    """As much of a graph as could be read, so that one mistake does not hide the others.

    A node whose type or config could not be read has the type "". `unsure` names the nodes whose
    outgoing edges may not all be here, and `whole` is False if a node or an edge is lost.
    """

    settings: Settings
    nodes: dict[str, Node] = field(default_factory=dict)
    edges: dict[int, Edge] = field(default_factory=dict)
    unsure: set[str] = field(default_factory=set)
    whole: bool = True

    def spec(self) -> GraphSpec:
        """Return the graph. Call this only if nothing was reported."""
        nodes, edges = tuple(self.nodes.values()), tuple(self.edges.values())
        return GraphSpec.model_construct(settings=self.settings, nodes=nodes, edges=edges)


def parse_graph(document: Json) -> GraphSpec:
    """Check a document's structure only. Raises `InvalidGraph` with every finding about it."""
    report = Report()
    graph = salvage(document, report)
    report.raise_findings()
    return graph.spec()


def salvage(document: Json, report: Report) -> Salvage:
    """Read what can be read, and report the rest. Raises `InvalidGraph` if that is nothing."""
    top = read_part(Document, document, report, None, ())
    if top is None:
        raise InvalidGraph(report.findings)
    if (size := _count_nodes(top.nodes)) > limits.GRAPH_NODES:
        message = (
            f"the graph has {size:,} nodes; the limit is {limits.GRAPH_NODES:,}. "
            "Split it, or repeat steps with a loop."
        )
        report.add("graph_too_large", None, ("nodes",), message)
        raise InvalidGraph(report.findings)
    graph = Salvage(read_part(Settings, top.settings, report, None, ("settings",)) or Settings())
    for index, raw in enumerate(top.nodes):
        _add_node(graph, index, raw, report)
    for index, raw in enumerate(top.edges):
        _add_edge(graph, index, raw, report)
    if report.findings and not top.edges:
        # The edges may be under a misspelt key, so their absence proves nothing.
        graph.whole = False
        graph.unsure.update(graph.nodes)
    return graph


def _count_nodes(nodes: list[Json]) -> int:
    """Count those of the inline graphs too."""
    count = len(nodes)
    for raw in nodes:
        if isinstance(raw, dict):
            for child in children_of(raw.get("type"), raw.get("config")).values():
                match child:
                    case {"graph": {"nodes": list(inner)}}:
                        count += _count_nodes(inner)
    return count


def _add_node(graph: Salvage, index: int, raw: Json, report: Report) -> None:
    name = _text(raw, "id")
    node = read_part(Node, raw, report, name, ("nodes", index) if name is None else ())
    if name is None:
        graph.whole = False
    elif name in graph.nodes:
        report.add("duplicate_node", name, ("id",), "another node has this id. Rename one of them.")
        graph.unsure.add(name)
    elif node is None or ("config" in raw and "config" not in node.model_fields_set):
        graph.nodes[name] = Node.model_construct(id=name, type="")
    else:
        graph.nodes[name] = node


def _add_edge(graph: Salvage, index: int, raw: Json, report: Report) -> None:
    reported = len(report.findings)
    edge = read_part(Edge, raw, report, None, ("edges", index))
    if len(report.findings) > reported:
        graph.unsure.update([source] if (source := _text(raw, "from")) else graph.nodes)
    if edge is None:
        graph.whole = False
        return
    ends = {}
    for end, key, name in (("source", "from", edge.source), ("target", "to", edge.target)):
        if name not in graph.nodes:
            # The later checks go on as if the likely typo were mended, to avoid repeating it.
            nearest = report.nearest(name, graph.nodes)
            hint = f' Did you mean "{nearest}"?' if nearest else " Add it, or remove the edge."
            message = f"there is no node {show(name)}.{hint}"
            report.add("dangling_edge", None, ("edges", index, key), message)
            if nearest:
                ends[end] = nearest
                graph.unsure.update([nearest] if end == "source" else [])
    graph.edges[index] = edge.model_copy(update=ends) if ends else edge


_P = TypeVar("_P", bound=Part)


def read_part(
    model: type[_P], raw: Json, report: Report, node: str | None, at: tuple[str | int, ...]
) -> _P | None:
    """Validate `raw`. If that fails, report why and try again without the keys at fault."""
    try:
        return model.model_validate(raw)
    except ValidationError as failure:
        errors = failure.errors(include_url=False)
    schema = known_config(adapter_of(model))
    for error in errors:
        message = explain(error, schema, refused={}, suggest=report.suggest)
        if model is Document and not error["loc"]:
            message = f'a graph is an object with "nodes" and "edges", not {show(raw)}.'
        report.add("invalid_structure", node, (*at, *error["loc"]), message)
    if not isinstance(raw, dict):
        return None
    faulty = {error["loc"][0] for error in errors if error["loc"]}
    try:
        return model.model_validate({key: raw[key] for key in raw if key not in faulty})
    except ValidationError:
        return None


def _text(raw: Json, key: str) -> str | None:
    value = raw.get(key) if isinstance(raw, dict) else None
    return value if isinstance(value, str) and value else None
