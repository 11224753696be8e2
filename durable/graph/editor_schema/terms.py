"""The schemas that the others point to: paths, values, durations and conditions."""

import re

from durable.graph.durations import PATTERNS, UNITS
from durable.graph.operators import OPERATORS
from durable.payloads import Json, encode


def term(name: str) -> dict[str, Json]:
    """Point to one of the `$defs`."""
    return {"$ref": f"#/$defs/{name}"}


def closed(properties: dict[str, Json], *required: str) -> dict[str, Json]:
    """Describe an object with no keys but these."""
    keys = {"properties": properties, "required": list(required), "additionalProperties": False}
    return {"type": "object"} | keys


def _text(pattern: str) -> dict[str, Json]:
    # Python's way of naming a group is no other language's.
    return {"type": "string", "pattern": f"^(?:{re.sub(r'[?]P<[a-z]+>', '?:', pattern)})$"}


def _only(key: str, schema: Json = True) -> dict[str, Json]:
    return closed({key: schema}, key)


_ROOT = r"input|trigger|vars|subject|owner|steps\.[^.]+\.(?:output|error)"
_KEY = r"\.[^.]+"
_NUMBER = r"[+-]?[0-9]*\.?[0-9]+"
_CONDITIONS = {"type": "array", "items": term("Condition")}

TERMS: dict[str, Json] = {
    "Path": _text(rf"(?:{_ROOT})(?:{_KEY})*|instance\.id|now")
    | {"description": 'A path such as "input.amount" or "steps.charge.output.entry".'},
    "Reference": {
        "description": "A value that is worked out when the step runs.",
        "anyOf": [
            closed({"ref": term("Path"), "default": term("Value")}, "ref"),
            _only("format", {"type": "string"}),
            _only("relative", {"anyOf": [term("Duration"), term("Reference")]}),
            _only("literal"),
        ],
    },
    "Value": {
        "if": {
            "anyOf": [
                closed({"ref": {"type": "string"}, "default": True}, "ref"),
                closed({"ref": _text(f"(?:{_ROOT})(?:{_KEY})+")}, "ref")
                | {"additionalProperties": True},
                _only("relative"),
                _only("literal"),
            ]
        },
        "then": term("Reference"),
        "else": {"items": term("Value"), "additionalProperties": term("Value")},
    },
    "Duration": {
        "description": 'Seconds, "90s", "1h30m", "P3D", "5 business_days", or {amount, unit}.',
        "anyOf": [
            {"type": "number"},
            _text("|".join([_NUMBER, *PATTERNS])),
            closed(
                {
                    "amount": {"anyOf": [{"type": ["number", "string"]}, term("Reference")]},
                    "unit": {"anyOf": [{"enum": UNITS}, term("Reference")]},
                    "calendar": {"anyOf": [{"type": ["string", "null"]}, term("Reference")]},
                },
                "amount",
                "unit",
            ),
        ],
    },
    "Condition": {
        "description": "A comparison, or all, any or not of other conditions.",
        "anyOf": [
            closed(
                {
                    "field": term("Path"),
                    "op": {"enum": list(OPERATORS)},
                    "value": term("Value"),
                    "case": {"enum": ["sensitive", "insensitive"]},
                },
                "field",
                "op",
            )
            | {"if": {"properties": {"op": {"const": "empty"}}}, "else": {"required": ["value"]}},
            _only("all", _CONDITIONS),
            _only("any", _CONDITIONS),
            _only("not", term("Condition")),
        ],
    },
}


def with_terms(schema: dict[str, Json]) -> dict[str, Json]:
    """Make a schema whole, if it points to any of the terms."""
    return schema | {"$defs": TERMS} if '"$ref"' in encode(schema) else schema
