"""Changing samples so that a `condition` or a `branch` takes another way."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from durable.dry_runs.demands import want_of
from durable.dry_runs.library import Sheet
from durable.dry_runs.origins import EACH, ENGINE, Place
from durable.dry_runs.samples import best
from durable.dry_runs.scenario import Scenario
from durable.dry_runs.wants import Want, Way, ways
from durable.graph.model import Node
from durable.graph.paths import MISSING, parse_path
from durable.graph.schemas import Known
from durable.graph.scope import Scope
from durable.graph.values import paths_in
from durable.payloads import Json
from durable.runtime.facts import FactSource
from durable.steps.results import Fail, Retry


class Turns(NamedTuple):
    """Values to try. With `opaque`, the outcome also depends on what no sample decides."""

    pins: list[dict[Place, Json]]
    opaque: bool


async def turns(
    scenario: Scenario, sheet: Sheet, node: Node, outcome: str, source: FactSource, scope: Scope
) -> Turns:
    """Look for values under which a node that was decided in `scope` gives this outcome."""
    found, opaque = [], False
    for way in ways(_condition_for(node, outcome), True):
        wants = await _by_field(way, source, scope)
        pins: dict[Place, Json] = {}
        for field, wanted in wants.items():
            places = scenario.demands.origins.of(sheet, field)
            value = await _value(field, source, scope)
            if all(want.met_by(value) for want in wanted):
                continue
            opaque = opaque or ENGINE in places
            for place in places:
                new = MISSING if place == ENGINE else _choose(scenario, place, value, wanted)
                if new is not MISSING:
                    pins[place] = new
        opaque = opaque or any(_reads(comparison.value) for comparison, _ in way)
        if pins and pins not in found:
            found.append(pins)
    return Turns(found, opaque)


def _reads(operand: Json) -> bool:
    return any(True for _ in paths_in(operand))


def _condition_for(node: Node, outcome: str) -> Json:
    if node.type == "condition":
        return node.config["when"] if outcome == "true" else {"not": node.config["when"]}
    failed: list[Json] = []
    options = []
    for case in node.config["cases"]:
        if case["outcome"] == outcome:
            options.append({"all": [case["when"], *failed]})
        failed.append({"not": case["when"]})
    return {"any": [*options, {"all": failed}] if node.config["default"] == outcome else options}


async def _by_field(way: Way, source: FactSource, scope: Scope) -> dict[str, list[Want]]:
    wants = defaultdict(list)
    for comparison, truth in way:
        if want := await want_of(comparison, truth, source, scope):
            wants[comparison.field].append(want)
    return wants


async def _value(field: str, source: FactSource, scope: Scope) -> Json:
    try:
        value = await source.evaluate(parse_path(field).read, scope)
    except (Fail, Retry):
        return None
    return None if value is MISSING else value


def _choose(scenario: Scenario, place: Place, value: Json, wants: list[Want]) -> Json:
    """Prefer a value that leaves the graph's other comparisons of this place as they were."""
    known = scenario.known(place.holder)
    for key in place.keys:
        known = known.child("0" if key == EACH else key) or Known()
    others = scenario.demands.at(place).wants
    kept = [want if want.met_by(value) else replace(want, truth=not want.truth) for want in others]
    ranked = best(known, [], [*wants, *kept])
    return ranked[0] if ranked and all(want.met_by(ranked[0]) for want in wants) else MISSING
