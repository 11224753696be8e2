"""Which loops lie inside which."""

from collections.abc import Collection, Mapping

from durable.graph.traversal import finishing_order


def inner_loops(
    entry: str, edges: Mapping[str, Mapping[str, str]], loops: Collection[str]
) -> dict[str, list[str]]:
    """Map each loop to the nearest loops that can be reached only through its `continue` edge.

    Deeper ones need no listing: they are reset by the loop just outside them, on the way in.
    """
    inner: dict[str, list[str]] = {loop: [] for loop in loops}
    if len(loops) < 2:
        return inner

    # A vertex in the middle of each `continue` edge turns the question into plain dominance.
    # Node ids hold no dot, so these names are free.
    passes = {f"{loop}.continue": loop for loop in loops if "continue" in edges[loop]}
    successors = {node: list(targets.values()) for node, targets in edges.items()}
    for middle, loop in passes.items():
        successors[middle] = [edges[loop]["continue"]]
        successors[loop] = [middle if o == "continue" else to for o, to in edges[loop].items()]

    enclosing: dict[str, str | None] = {entry: None}
    for node, dominator in _immediate_dominators(entry, successors).items():
        if node != entry:
            outer = enclosing[node] = passes.get(dominator) or enclosing[dominator]
            if outer is not None and node in inner:
                inner[outer].append(node)
    return inner


def _immediate_dominators(entry: str, successors: Mapping[str, list[str]]) -> dict[str, str]:
    """Solve by iteration in reverse postorder. A node is listed after its dominator."""
    order = finishing_order(successors, [entry])
    rank = {node: index for index, node in enumerate(order)}
    predecessors: dict[str, list[str]] = {node: [] for node in order}
    for node in order:
        for successor in successors[node]:
            predecessors[successor].append(node)

    dominators = {entry: entry}
    changed = True
    while changed:
        changed = False
        for node in reversed(order[:-1]):
            common, *others = (p for p in predecessors[node] if p in dominators)
            for other in others:
                while common != other:
                    if rank[common] < rank[other]:
                        common = dominators[common]
                    else:
                        other = dominators[other]
            if dominators.get(node) != common:
                dominators[node] = common
                changed = True
    return dominators
