"""Reachability and cycles, in linear passes with no recursion."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias, TypeVar

Links: TypeAlias = Mapping[str, Sequence[str]]
_N = TypeVar("_N")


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
        for node in reversed(finishing_order(links, links))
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


def finishing_order(links: Mapping[_N, Sequence[_N]], starts: Iterable[_N]) -> list[_N]:
    """List what `starts` reach, each after those it leads to, but for edges that close a cycle."""
    order: list[_N] = []
    seen: set[_N] = set()
    stack: list[tuple[_N | None, Iterator[_N]]] = [(None, iter(starts))]
    while stack:
        node, targets = stack[-1]
        target = next((target for target in targets if target not in seen), None)
        if target is not None:
            seen.add(target)
            stack.append((target, iter(links[target])))
        else:
            stack.pop()
            if node is not None:
                order.append(node)
    return order
