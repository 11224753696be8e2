"""What a graph names that belongs to one place: user ids, calendars and other definitions."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from durable.errors import Finding
from durable.graph.builtins.fans import children_of
from durable.graph.calendars import BUILT_IN_CALENDAR
from durable.graph.durations import calendar_named
from durable.graph.values import form_of
from durable.graph.wording import dotted, show
from durable.payloads import Json

FlagKind: TypeAlias = Literal["user", "calendar", "definition"]
_Path: TypeAlias = tuple[str | int, ...]
_Found: TypeAlias = Iterator[tuple[FlagKind, str, _Path]]


@dataclass(frozen=True, slots=True)
class Flag:
    """A value that may mean something else, or nothing, away from where the graph was written.

    `path` is a dotted JSON path: inside the node where there is one, else from the graph's top.
    """

    kind: FlagKind
    value: str
    node: str | None
    path: str

    def finding(self, how_to_keep: str) -> Finding:
        """Return the finding by which this flag blocks publishing."""
        message = (
            f"the {self.kind} {show(self.value)} came with a template. Change it, or {how_to_keep}."
        )
        return Finding("needs_review", self.node, self.path, message)


def flags_in(graph: dict[str, Json]) -> list[Flag]:
    """Find every such value in a document whose structure is sound.

    It goes by the shape of each value, not by where it stands. So it also finds those in
    escalations, compensations, inline graphs and the configs of custom steps.
    """
    found = [(None, _search(graph | {"nodes": []}, ()))]
    found += [(node["id"], _search(node, ())) for node in graph["nodes"]]
    return [
        Flag(kind, value, node, dotted(at))
        for node, named in found
        for kind, value, at in named
        if (kind, value) != ("calendar", BUILT_IN_CALENDAR)
    ]


def unresolved(flags: Iterable[Flag], startable: Container[str]) -> list[Flag]:
    """Leave out the children that exist: only a missing one needs a look."""
    return [flag for flag in flags if flag.kind != "definition" or flag.value not in startable]


def children_in(graph: dict[str, Json]) -> set[str]:
    """Return the keys of the definitions that a graph starts."""
    return {flag.value for flag in flags_in(graph) if flag.kind == "definition"}


def _search(raw: Json, at: _Path) -> _Found:
    if calendar := calendar_named(raw):
        yield "calendar", calendar, at
    elif isinstance(raw, list):
        for index, item in enumerate(raw):
            yield from _search(item, (*at, index))
    elif isinstance(raw, dict):
        yield from _named_by(raw, at)
        for key, item in raw.items():
            if not (key == "ui" and "type" in raw):
                yield from _search(item, (*at, key))


def _named_by(raw: dict[str, Json], at: _Path) -> _Found:
    match raw:
        case {"kind": "user", "id": ids}:
            yield from _written("user", ids, (*at, "id"))
        case {"nodes": list(), "settings": {"calendar": name}}:
            yield from _written("calendar", name, (*at, "settings", "calendar"))
        case {"type": "start_workflow", "definition": key}:
            yield from _written("definition", key, (*at, "definition"))
        case {"type": "start_workflow", "config": {"definition": key}}:
            yield from _written("definition", key, (*at, "config", "definition"))
        case {"type": kind, "config": config}:
            for name, child in children_of(kind, config).items():
                place = (*at, "config", *(("branches", name) if name else ()), "definition")
                yield from _written("definition", child.get("definition"), place)


def _written(kind: FlagKind, raw: Json, at: _Path) -> _Found:
    """Yield what a value spells out, as opposed to what it reads when it runs."""
    if (form := form_of(raw)) in ("literal", "ref"):
        key = "default" if form == "ref" else "literal"
        yield from _written(kind, raw.get(key), (*at, key))
    elif form == "format" and "{" not in raw["format"]:
        yield kind, raw["format"], (*at, "format")
    elif isinstance(raw, list):
        for index, item in enumerate(raw):
            yield from _written(kind, item, (*at, index))
    elif type(raw) in (str, int) and raw != "":
        yield kind, str(raw), at
