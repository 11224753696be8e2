"""Reachability and cycles, in linear passes with no recursion."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

Links: TypeAlias = Mapping[str, Sequence[str]]


def reach(starts: Iterable[str], links: Links, seen: set[str]) -> list[str]:
    """Return the nodes that `starts` lead to without passing through `seen`, and add them to it."""
    found = [start for start in starts if start not in seen]
    seen.update(found)
    for node in found:
        for target in links[node]:
            if target not in seen:
                seen.add(target)
                found.append(target)
    return found


def components(links: Links) -> list[list[str]]:
    """Return the strongly connected components, each before those that it leads to (Kosaraju)."""
    backwards: dict[str, list[str]] = {node: [] for node in links}
    for source, targets in links.items():
        for target in targets:
            backwards[target].append(source)
    seen: set[str] = set()
    return [
        reach([node], backwards, seen)
        for node in reversed(_finishing_order(links))
        if node not in seen
    ]


def gather(marks: Mapping[str, Sequence[tuple[str, int]]]) -> dict[str, int]:
    """Given each node's `(target, bits)` edges, return the bits of all edges that lead to each."""
    gathered = dict.fromkeys(marks, 0)
    for members in components({node: [edge[0] for edge in marks[node]] for node in marks}):
        inside, bits = set(members), 0
        edges = [edge for member in members for edge in marks[member]]
        for member in members:
            bits |= gathered[member]
        for target, mark in edges:
            if target in inside:
                bits |= mark
        gathered.update(dict.fromkeys(members, bits))
        for target, mark in edges:
            if target not in inside:
                gathered[target] |= bits | mark
    return gathered


def _finishing_order(links: Links) -> list[str]:
    order: list[str] = []
    seen: set[str] = set()
    roots = iter(links)
    stack = [("", roots)]
    while stack:
        node, targets = stack[-1]
        target = next((target for target in targets if target not in seen), None)
        if target is not None:
            seen.add(target)
            stack.append((target, iter(links[target])))
        elif stack.pop()[1] is not roots:
            order.append(node)
    return order
