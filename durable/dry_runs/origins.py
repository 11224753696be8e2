"""Where the value at a path comes from: through variables and children, back to the world."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from durable import limits
from durable.dry_runs.library import Library, Sheet
from durable.graph.builtins.catalogue import BUILT_INS
from durable.graph.fields import as_object
from durable.graph.paths import MISSING, Keys, child
from durable.graph.values import form_of
from durable.machine.program import Step
from durable.payloads import Json

EACH = "*"
"""The key that stands for every item of a list."""

_MOST_HOPS = 200  # A variable may be set from a part of itself, which has no end.


class Place(NamedTuple):
    """Somewhere in a sample: the "input", the "subject", the "owner", or a node's output."""

    holder: str
    keys: Keys


ENGINE = Place("", ())
"""The origin of what varies but is no sample, such as the time or a formatted text."""


class _Path(NamedTuple):
    sheet: Sheet
    keys: Keys


_Hops: TypeAlias = Iterator[Place | _Path]


class Origins:
    """Follows references backwards, along every way that an instance might have taken."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._setters: dict[tuple[Sheet, str], list[Json]] = defaultdict(list)
        self._results: dict[Sheet, list[Json]] = defaultdict(list)
        self._callers: dict[Sheet, list[tuple[Sheet, Step, Json]]] = defaultdict(list)
        for sheet in library.sheets():
            for step in sheet.program.steps.values():
                kind, config = step.node.type, step.node.config
                if kind == "set":
                    for name, raw in config.items():
                        self._setters[sheet, name].append(raw)
                elif kind == "end":
                    self._results[sheet].append(config.get("output"))
                for spec, inner in library.children(sheet, step).values():
                    if inner:
                        self._callers[inner].append((sheet, step, spec))

    def of(self, sheet: Sheet, path: str) -> list[Place]:
        """List the places that a path may read. A constant has none."""
        hops: list[Place | _Path] = [_Path(sheet, tuple(path.split(".")))]
        seen = set(hops)
        for hop in hops:
            for earlier in self._back(*hop) if isinstance(hop, _Path) else ():
                if len(hops) > _MOST_HOPS:
                    break
                if earlier not in seen:
                    seen.add(earlier)
                    hops.append(earlier)
        return [h for h in hops if isinstance(h, Place) and len(h.keys) <= limits.PAYLOAD_DEPTH]

    def _back(self, sheet: Sheet, path: Keys) -> _Hops:
        match path:
            case "subject" | "owner" as holder, *keys:
                yield Place(holder, tuple(keys))
            case ("input", *keys) | ("trigger", "payload", *keys):
                yield from self._input(sheet, tuple(keys))
            case "vars", name, *keys:
                for raw in self._setters.get((sheet, name), ()):
                    yield from _through(sheet, raw, tuple(keys))
            case "steps", node, "output", *keys if node in sheet.program.steps:
                yield from self._output(sheet, sheet.program.steps[node], tuple(keys))
            case "steps", _, "error":
                pass  # Whether there is one depends on the path alone.
            case _:
                yield ENGINE

    def _input(self, sheet: Sheet, keys: Keys) -> _Hops:
        if sheet is self._library.root:
            yield Place("input", keys)
        for parent, step, spec in self._callers.get(sheet, ()):
            if step.node.type != "map" or keys[:1] not in (("item",), ("index",)):
                yield from _through(parent, as_object(spec.get("input")), keys)
            elif keys[0] == "index":
                yield ENGINE
            else:
                inside = keys[1:] if spec.get("batch") else (EACH, *keys[1:])
                yield from _through(parent, spec["items"], inside)

    def _output(self, sheet: Sheet, step: Step, keys: Keys) -> _Hops:
        node, branch, own = step.node, "", Place(sheet.holder(step.node.id), keys)
        match node.type, keys:
            case "trigger", (_, *_):
                yield _Path(sheet, keys)
                return
            case "set", (name, *rest):
                yield from _through(sheet, node.config.get(name), tuple(rest))
                return
            case "parallel", ("results", branch, *rest):
                pass
            case ("map", ("results", _, *rest)) | ("start_workflow", ("output", *rest)):
                pass
            case _:
                yield own if node.type == "wait" or node.type not in BUILT_INS else ENGINE
                return
        known = self._library.children(sheet, step).get(branch)
        if known and known.sheet:
            for raw in self._results[known.sheet]:
                yield from _through(known.sheet, raw, tuple(rest))
        else:  # One sample serves for all the items of a map.
            yield own._replace(keys=("results", "0", *rest)) if node.type == "map" else own


def _through(sheet: Sheet, raw: Json, keys: Keys) -> _Hops:
    """Yield what a value, as written, reads for the part of itself under `keys`."""
    match form_of(raw):
        case "ref":
            yield _Path(sheet, (*raw["ref"].split("."), *keys))
            yield from _through(sheet, raw.get("default"), keys)
        case "format" | "relative":
            yield ENGINE
        case None if keys[:1] == (EACH,) and isinstance(raw, list):
            for item in raw:
                yield from _through(sheet, item, keys[1:])
        case None if keys and (inner := child(raw, keys[0])) is not MISSING:
            yield from _through(sheet, inner, keys[1:])
