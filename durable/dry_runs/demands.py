"""What the graphs will ask of each sample: the keys that they read, and what they do with them."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from durable.dry_runs.library import Library, Sheet
from durable.dry_runs.origins import ENGINE, Origins, Place
from durable.dry_runs.schemas import input_schema
from durable.dry_runs.wants import Want
from durable.graph.builtins.catalogue import ACTIONS, BUILT_INS
from durable.graph.builtins.shorthands import PARTY_KEYS, expand_shorthands
from durable.graph.conditions import Comparison, comparisons
from durable.graph.failures import EvaluationError, FailureCode
from durable.graph.operators import ORDERING, Collation
from durable.graph.schemas import Known, adapter_of, known_config, record
from durable.graph.scope import Scope
from durable.graph.values import compile_value, form_of, paths_in
from durable.machine.program import Step
from durable.payloads import Json
from durable.runtime.facts import FactSource
from durable.steps.results import Fail, Retry

_MOST_WANTS = 50
_ANYTHING = Known()
_NUMBER = Known({"type": "number"})
_DURATION = Known({"type": "string", "format": "duration"})
_INSTANT = Known({"type": "string", "format": "date-time"})
_DURATION_IN_PARTS = record(amount={"type": "integer"}, unit={"const": "days"})
_PARTIES = Known({"type": "array", "items": record(kind={"const": "user"}, id=True).schema})
# The built-in configs read these with validators of their own, which no schema shows.
_BY_KEY = {
    **dict.fromkeys(["for", "offset", "timeout", "poll", "since", "expires_in"], _DURATION),
    **{key: _PARTIES for keys in PARTY_KEYS.values() for key in keys},
    "until": _INSTANT,
    "id": _ANYTHING,
}


@dataclass(slots=True)
class Demand:
    """What is asked of one value: `keys` beneath it, `fits` for its type, and comparisons."""

    keys: dict[str, "Demand"] = field(default_factory=dict)
    fits: Known | None = None
    wants: list[Want] = field(default_factory=list)


class Demands:
    """The demands on every sample, gathered from all the graphs that can be walked."""

    def __init__(self, library: Library, start: datetime) -> None:
        self.origins = Origins(library)
        self.on: dict[str, Demand] = defaultdict(Demand)
        self._library = library
        self._start = start

    async def gather(self) -> None:
        """Read the graphs. A trigger goes first, since an instance that it refuses never runs."""
        for sheet in self._library.sheets():
            steps = sheet.program.steps.values()
            for step in sorted(steps, key=lambda step: step.node.type != "trigger"):
                node = step.node
                await self._config(sheet, step, node.type, node.config)
                if undo := node.compensate:
                    await self._config(sheet, step, undo.type, undo.config)
                for level in node.escalations:
                    self._value(sheet, level.after, _DURATION)
                    for action in level.actions:
                        await self._config(sheet, step, action.type, action.config)

    def at(self, place: Place) -> Demand:
        """Return the demand on a place, which is from then on expected to have a value."""
        demand = self.on[place.holder]
        for key in place.keys:
            demand = demand.keys.setdefault(key, Demand())
        return demand

    async def _config(self, sheet: Sheet, step: Step, kind: str, config: dict[str, Json]) -> None:
        expanded = expand_shorthands(kind, config)
        if (built_in := BUILT_INS.get(kind) or ACTIONS.get(kind)) is None:
            shape = self._library.shapes.get(kind)
            self._value(sheet, expanded, known_config(shape.config if shape else None))
            return
        for site in built_in.sites(expanded):
            if site.kind in ("condition", "filter"):
                on_events = site.kind == "filter"
                for comparison, truth in comparisons(site.raw):
                    await self._compare(sheet, step, comparison, truth, on_events=on_events)
            elif site.kind == "value":
                self._value(sheet, site.raw, self._expected(sheet, step, kind, site.at))

    def _expected(self, sheet: Sheet, step: Step, kind: str, at: tuple[str | int, ...]) -> Known:
        if kind in ("set", "end"):
            return _ANYTHING
        if at[-1] == "input":
            children = self._library.children(sheet, step)
            child = children.get(str(at[1]) if kind == "parallel" else "")
            if child and child.sheet:
                return input_schema(child.sheet.program.trigger.config)
        known = known_config(adapter_of((BUILT_INS | ACTIONS)[kind].config))
        for key in at:
            known = known.child(str(key)) or _ANYTHING
        return _BY_KEY.get(str(at[-1]), known)

    def _value(self, sheet: Sheet, raw: Json, expected: Known) -> None:
        match form_of(raw):
            case "ref" if "default" in raw:
                self._value(sheet, raw["default"], expected)
            case "ref":
                telling = expected.kinds() or expected.choices()
                for demand in self._read(sheet, raw["ref"]):
                    demand.fits = demand.fits or (expected if telling else None)
            case "format":
                for path in paths_in(raw):
                    self._value(sheet, {"ref": path.text}, _ANYTHING)
            case "relative":
                self._value(sheet, raw["relative"], _DURATION)
            case None if isinstance(raw, dict | list):
                expected = _DURATION_IN_PARTS if expected is _DURATION else expected
                for key, item in raw.items() if isinstance(raw, dict) else enumerate(raw):
                    if isinstance(item, dict | list):
                        self._value(sheet, item, expected.child(str(key)) or _ANYTHING)

    async def _compare(
        self, sheet: Sheet, step: Step, comparison: Comparison, truth: bool, *, on_events: bool
    ) -> None:
        path, op = comparison.field, comparison.op
        if on_events and path.partition(".")[0] == "trigger":
            path = f"steps.{step.node.id}.output.payload{path.removeprefix('trigger')}"
        timed = op in ("before", "after") or path == "now"
        ordered = (_INSTANT if timed else _NUMBER) if op in ORDERING else _ANYTHING
        several = Known({"type": "array", "items": ordered.schema, "minItems": 2})
        self._value(sheet, comparison.value, several if op in ("in", "between") else ordered)
        if any(read.root != "now" for read in paths_in(comparison.value)):
            self._value(sheet, {"ref": path}, ordered)
            return
        registry = self._library.app.registry
        source = FactSource(registry, sheet.program, no_database, self._start, None, None)
        want = await want_of(comparison, truth, source, Scope())
        for demand in self._read(sheet, path):
            if want and len(demand.wants) < _MOST_WANTS:
                demand.wants.append(want)

    def _read(self, sheet: Sheet, path: str) -> Iterator[Demand]:
        return (self.at(place) for place in self.origins.of(sheet, path) if place != ENGINE)


async def want_of(
    comparison: Comparison, truth: bool, source: FactSource, scope: Scope
) -> Want | None:
    """Resolve a comparison's value. None means that this would fail the step."""
    with suppress(EvaluationError, Fail, Retry):
        operand = await source.evaluate(compile_value(comparison.value), scope)
        collation = Collation(source.program.zone, comparison.ignore_case)
        return Want(comparison.op, operand, collation, truth)
    return None


def no_database() -> Any:
    """Stands where a live run would take a connection."""
    raise Fail(FailureCode.INVALID_CONFIG, "A dry run has no database, no client and no deps.")
