"""What differs between two graphs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from durable.graph.fields import as_object
from durable.graph.wording import dotted
from durable.payloads import Json

_ABSENT = object()


@dataclass(frozen=True, slots=True)
class Change:
    """One value that differs, at a dotted JSON path inside a node or the settings.

    For `reordered`, `old` and `new` are the keys of an object whose order has a meaning.
    """

    kind: Literal["added", "removed", "changed", "reordered"]
    path: str
    old: Json
    new: Json


@dataclass(frozen=True, slots=True)
class Link:
    """An edge. One that is led elsewhere is removed and added."""

    source: str
    outcome: str
    target: str


@dataclass(frozen=True, slots=True)
class Diff:
    """The way from one graph to another. It is false if there is no difference.

    Nodes are matched by id. One that differs only in its `ui` has been moved, not changed.
    """

    nodes_added: list[str]
    nodes_removed: list[str]
    nodes_changed: dict[str, list[Change]]
    nodes_moved: list[str]
    edges_added: list[Link]
    edges_removed: list[Link]
    settings: list[Change]

    def __bool__(self) -> bool:
        return any(getattr(self, name) for name in self.__slots__)


def diff_graphs(old: dict[str, Json], new: dict[str, Json]) -> Diff:
    """Compare two documents whose structure is sound. The order of nodes and edges is ignored."""
    before, after = ({node["id"]: node for node in graph["nodes"]} for graph in (old, new))
    kept = [id for id in after if id in before]
    compared = {id: list(_changes(_meaning(before[id]), _meaning(after[id]), ())) for id in kept}
    changed = {id: changes for id, changes in compared.items() if changes}
    had, has = _links(old), _links(new)
    return Diff(
        nodes_added=[id for id in after if id not in before],
        nodes_removed=[id for id in before if id not in after],
        nodes_changed=changed,
        nodes_moved=[
            id for id in kept if id not in changed and before[id].get("ui") != after[id].get("ui")
        ],
        edges_added=[link for link in has if link not in had],
        edges_removed=[link for link in had if link not in has],
        settings=list(_changes(_part(old, "settings"), _part(new, "settings"), ())),
    )


def ordered_keys(node: dict[str, Json]) -> dict[str, list[str]]:
    """Return the names in a node's config whose order has a meaning, by the key that holds them.

    Of a wait's `events`, the first wins when one event matches several. A parallel's `branches`
    are undone from the last to the first.
    """
    match node:
        case {"type": "wait", "config": {"events": dict(events)}}:
            return {"events": list(events)}
        case {"type": "parallel", "config": {"branches": dict(branches)}}:
            return {"branches": list(branches)}
    return {}


def _links(graph: dict[str, Json]) -> dict[Link, None]:
    return dict.fromkeys(
        Link(edge["from"], edge.get("outcome") or "next", edge["to"])
        for edge in graph.get("edges", ())
    )


def _meaning(node: dict[str, Json]) -> dict[str, Json]:
    return node | {"ui": None, "config": _part(node, "config")}


def _part(holder: dict[str, Json], key: str) -> Json:
    return as_object(holder.get(key, {}))


def _changes(old: Json, new: Json, at: tuple[str | int, ...]) -> Iterator[Change]:
    if old is _ABSENT:
        yield Change("added", dotted(at), None, new)
    elif new is _ABSENT:
        yield Change("removed", dotted(at), old, None)
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _changes(old.get(key, _ABSENT), new.get(key, _ABSENT), (*at, key))
        for key, now in ordered_keys(new).items():
            was = ordered_keys(old).get(key, [])
            both = set(was) & set(now)
            if [name for name in was if name in both] != [name for name in now if name in both]:
                yield Change("reordered", dotted((*at, "config", key)), was, now)
    elif isinstance(old, list) and isinstance(new, list):
        for index, (first, second) in enumerate(zip_longest(old, new, fillvalue=_ABSENT)):
            yield from _changes(first, second, (*at, index))
    elif type(old) is not type(new) or old != new:  # To Python, True == 1.
        yield Change("changed", dotted(at), old, new)
