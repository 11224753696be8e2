"""Single values that fit a JSON Schema."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta

from durable.dry_runs.wants import plain
from durable.graph.inputs import DeclaredInput, known_input
from durable.graph.instants import as_moment
from durable.graph.numbers import as_number
from durable.graph.paths import MISSING
from durable.graph.schemas import BOUNDS, Known, bounds_of, choices_of, types_of
from durable.payloads import Json

_AHEAD = timedelta(days=30)  # Far enough that a reminder some weeks before it is still to come.
_LONGEST_TEXT = 1_000
_TEXTS = {
    "duration": "PT1H",
    "time": "09:00:00Z",
    "email": "sample@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "uuid4": "00000000-0000-4000-8000-000000000000",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
}
_FORMATS = {"date": "date", "datetime": "date-time", "email": "email", "url": "uri"}
_KINDS = {type(None): "null", bool: "boolean", str: "string", list: "array", dict: "object"}


def input_schema(trigger_config: Mapping[str, Json]) -> Known:
    """Describe a trigger's input, with the options and rules of declared inputs too."""
    known = known_input(trigger_config)
    for declared in map(DeclaredInput.model_validate, trigger_config.get("inputs") or ()):
        typed = known.schema["properties"][declared.name]
        schema = known.schema["properties"][declared.name] = {} if typed is True else typed
        if declared.options and schema.get("type") == ["array"]:
            schema["items"] = {"enum": declared.options}
        elif declared.options:
            schema["enum"] = declared.options
        if "type" in schema and not declared.required:
            schema["type"].append("null")
        for rule in [declared.type, *declared.rules]:
            end, _, bound = rule.partition(":")
            if rule in _FORMATS:
                schema["format"] = _FORMATS[rule]
            elif (number := as_number(bound)) is not None:
                schema |= dict.fromkeys(
                    [f"{end}imum", f"{end}Length", f"{end}Items"], plain(number)
                )
    return known


def scalar(option: dict[str, Json], label: str, start: datetime) -> Json:
    """Make up a value that is no list or object. Text is its own `label`, in angle brackets."""
    if named := choices_of(option) or option.get("examples"):
        return named[0]
    if option.get("default") not in (None, ""):
        return option["default"]
    match [kind for kind in types_of(option) if kind != "null"] or types_of(option):
        case ["null"]:
            return None
        case ["boolean", *_]:
            return True
        case ["integer" | "number" | "decimal", *_]:
            return _number(option)
    match option.get("format"):
        case "date":
            return (start + _AHEAD).date().isoformat()
        case "date-time":
            return (start + _AHEAD).isoformat()
        case form if form in _TEXTS:
            return _TEXTS[form]
    shortest = min(int(option.get("minLength", 0)), _LONGEST_TEXT)
    return f"<{label}>".ljust(shortest, "_")[: int(option.get("maxLength", _LONGEST_TEXT))]


def fit(known: Known, value: Json) -> Json:
    """Return a value in the form that the schema has for it, or `MISSING` if it has none."""
    fitted = (_fit(option, value) for option in known.alternatives())
    return next((each for each in fitted if each is not MISSING), MISSING)


def _number(option: dict[str, Json]) -> Json:
    bounds = [plain(bound) for bound in bounds_of(option).values()]
    near = [math.floor(bound) + step for bound in bounds for step in (0, 1, -1)]
    fitted = (_fit(option, each) for each in [1, *near, sum(bounds) / (len(bounds) or 1)])
    return next((each for each in fitted if each is not MISSING), 1)


def _fit(option: dict[str, Json], value: Json) -> Json:
    types, number = types_of(option), as_number(value)
    if choices := choices_of(option):
        return value if value in choices else MISSING
    if option.get("format") in ("date", "date-time") and value is not None:
        if (moment := as_moment(value)) is None:
            return MISSING
        return moment.isoformat()[:10] if option["format"] == "date" else value
    if not types or _KINDS.get(type(value)) in types:
        return value
    bounds = bounds_of(option).items()
    if number is None or not all(BOUNDS[key](number, bound) for key, bound in bounds):
        return MISSING
    if "decimal" in types:
        return str(number)
    whole = number == number.to_integral_value()
    return plain(number) if "number" in types or ("integer" in types and whole) else MISSING
