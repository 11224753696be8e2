"""The edges that follow from the order and the blocks in which nodes are added.

The flow keeps the loose ends: the exits that lead to whatever is added next. A block takes some of
a node's outcomes aside, and what is loose at its end rejoins the flow. The one outcome that no
block takes goes straight on, and which that is can be told only once the graph is whole.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from durable.graph.builder.expressions import refuse
from durable.graph.builder.nodes import Choice, Exit, Node
from durable.payloads import Json


class Flow:
    """The nodes and edges of one `graph`."""

    def __init__(self, graph: object) -> None:
        self.graph = graph
        self.nodes: dict[str, Node] = {}
        self.order: list[Node] = []
        self.loose: list[Exit] = []
        self.just_chosen: Choice | None = None
        self.set_aside: list[dict[str, Json]] | None = None
        self._edges: list[tuple[Exit, Node | str]] = []
        self._uses = Counter[str]()
        self._unfinished: list[Node] = []

    def free_id(self, wish: str) -> str:
        """Return an id that no node has, as near to `wish` as can be."""
        id = stem = re.sub(r"[^\w-]+", "_", wish)[:100] or "step"
        while id in self.nodes:
            id = f"{stem}_{self._uses[stem] + 2}"
            self._uses[stem] += id in self.nodes
        return id

    def add(self, node: Node) -> None:
        """Put a node after the loose ends."""
        if self.set_aside is not None:
            self.set_aside.append(node._keys)
            return
        if self.nodes and not self.loose:
            message = "nothing leads here: every path before it has ended or gone elsewhere."
            refuse(message, node._id, "unreachable_node")
        self.nodes[node._id] = node
        self.order.append(node)
        self.lead_to(node)
        self.loose = [] if node._outcomes == [] else [(node, None)]

    def take_loose(self) -> list[Exit]:
        """Return the loose ends, which the caller ties."""
        loose, self.loose, self.just_chosen = self.loose, [], None
        return loose

    def lead_to(self, target: Node | str) -> None:
        """Tie the loose ends to a node, or to an id."""
        self._edges += [(exit, target) for exit in self.take_loose()]

    @contextmanager
    def block(self, exits: list[Exit]) -> Iterator[None]:
        """Make these exits the loose ends for a while."""
        around = self.take_loose()
        self.loose = exits
        yield
        around += self.take_loose()
        self.loose = around

    @contextmanager
    def aside(self) -> Iterator[list[dict[str, Json]]]:
        """Collect the steps of a block, which do not become nodes."""
        self.set_aside = []
        yield self.set_aside
        self.set_aside = None

    def opening(
        self, node: Node, block: AbstractContextManager[None]
    ) -> AbstractContextManager[None]:
        """Return a node's block, and remember it until it is done: it may lack its `with`."""
        if self.set_aside is not None:
            refuse("a compensation or an escalation holds plain steps, and no blocks.")
        self._unfinished.append(node)

        @contextmanager
        def tracked() -> Iterator[None]:
            with block:
                yield
            self._unfinished.remove(node)

        return tracked()

    def to_json(self) -> dict[str, Json]:
        """Write the nodes and edges, with an end for whatever is still loose."""
        for node in self._unfinished:
            refuse("on(), compensate() and escalate() each need a finished `with` block.", node._id)
        nodes = [{"id": node._id} | node._keys for node in self.order]
        end = self.free_id("done")
        edges, ending = self._write(self._edges), self._write([(e, end) for e in self.loose])
        return {
            "nodes": [*nodes, {"id": end, "type": "end"}] if ending else nodes,
            "edges": edges + ending,
        }

    def _write(self, edges: Sequence[tuple[Exit, Node | str]]) -> list[Json]:
        return [
            {"from": source._id, "to": target if isinstance(target, str) else target._id}
            | ({} if outcome == "next" else {"outcome": outcome})
            for (source, written), target in edges
            if (outcome := source._resolve(written))
        ]
