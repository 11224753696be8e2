"""The graphs that are written inside a `map` or a `parallel`."""

from durable.graph.builtins.fans import children_of
from durable.graph.model import GraphSpec, Node, Settings
from durable.graph.parsing import parse_graph

_INHERITED = frozenset({"timezone", "calendar", "retry", "actor", "limits"})


def inline_graphs(node: Node, settings: Settings) -> dict[str, GraphSpec]:
    """Return a node's inline graphs by branch name, which is "" for a map's.

    Each inherits from `settings`, those of the graph around it, what it does not set itself.
    """
    return {
        name: _inheriting(parse_graph(child["graph"]), settings)
        for name, child in children_of(node.type, node.config).items()
        if "graph" in child
    }


def _inheriting(graph: GraphSpec, outer: Settings) -> GraphSpec:
    inherited = {key: getattr(outer, key) for key in _INHERITED - graph.settings.model_fields_set}
    return graph.model_copy(update={"settings": graph.settings.model_copy(update=inherited)})
