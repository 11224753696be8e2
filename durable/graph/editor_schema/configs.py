"""The schema of a config: plain for a form, or with references allowed wherever a value is."""

from collections.abc import Callable
from urllib.parse import quote

from durable.graph.builtins.catalogue import BuiltIn
from durable.graph.builtins.shorthands import expand_shorthands
from durable.graph.editor_schema.terms import term
from durable.graph.editor_schema.written import written_schema
from durable.graph.schemas import follow
from durable.payloads import Json

_PROBE = {"ref": "input"}
_NOTES = ("title", "description", "default")


def built_in_config(key: str, built_in: BuiltIn, *, references: bool) -> Json:
    """Describe the config of a built-in step or of an escalation's action.

    What each place holds is learnt from the validator's own sites, by putting a probe there.
    """

    def describe(schema: Json, config_with: Callable[[Json], Json]) -> Json:
        config = config_with(_PROBE)
        sites = () if config is _PROBE else built_in.sites(expand_shorthands(key, config))
        match next((site.kind for site in sites if site.raw is _PROBE), None):
            case "condition" | "filter":
                return {"anyOf": [term("Condition"), {"enum": [None, {}, []]}]}
            case "value" | "request" if references:
                return as_value(schema)
        return inside(schema, config_with)

    def inside(schema: Json, config_with: Callable[[Json], Json]) -> Json:
        if not isinstance(schema, dict):
            return schema
        schema, properties = dict(schema), schema.get("properties", {})
        fixed = {name: part["const"] for name, part in properties.items() if "const" in part}

        def under(name: str) -> Callable[[Json], Json]:
            return lambda value: config_with(fixed | {name: value})

        if "anyOf" in schema:
            schema["anyOf"] = [inside(option, config_with) for option in schema["anyOf"]]
        if properties:
            schema["properties"] = {n: describe(part, under(n)) for n, part in properties.items()}
        if references and "graph" in properties:
            schema["properties"]["graph"] = {"$ref": "#"}
        if schema.get("additionalProperties"):
            schema["additionalProperties"] = describe(schema["additionalProperties"], under("any"))
        if "items" in schema:
            schema["items"] = describe(schema["items"], lambda value: config_with([value]))
        return schema

    return inside(written_schema(built_in.config), lambda config: config)


def custom_config(key: str, schema: Json) -> tuple[Json, dict[str, Json]]:
    """Allow references in a step type's own schema. Its `$defs` come back apart, under its key."""
    schema = dict(schema) if isinstance(schema, dict) else {}
    schema |= follow(schema, schema.pop("$ref", None)) or {}  # As for a recursive model.
    parts = schema.pop("$defs", {})
    prefix = f"{quote(key)}."
    return as_value(schema, prefix), {f"{key}.{n}": _opened(p, prefix) for n, p in parts.items()}


def as_value(schema: Json, prefix: str = "") -> Json:
    """Allow a reference in place of the value, and of each part of it."""
    return _or_reference(schema, prefix) | {"allOf": [term("Value")]}


def _or_reference(schema: Json, prefix: str) -> dict[str, Json]:
    notes = {k: v for k, v in schema.items() if k in _NOTES} if isinstance(schema, dict) else {}
    return notes | {"anyOf": [_opened(schema, prefix), term("Reference")]}


def _opened(schema: Json, prefix: str) -> Json:
    if not isinstance(schema, dict):
        return schema
    opened: dict[str, Json] = {}
    for keyword, inner in schema.items():
        match keyword:
            case "$ref":
                opened[keyword] = inner.replace("#/$defs/", f"#/$defs/{prefix}")
            case "properties" | "patternProperties":
                opened[keyword] = {n: _or_reference(part, prefix) for n, part in inner.items()}
            case "items" | "additionalProperties" if isinstance(inner, dict):
                opened[keyword] = _or_reference(inner, prefix)
            case "prefixItems":
                opened[keyword] = [_or_reference(part, prefix) for part in inner]
            case "anyOf" | "oneOf" | "allOf":
                # With a reference as its discriminator, a value fits several options.
                joined = "allOf" if keyword == "allOf" else "anyOf"
                opened[joined] = [_opened(option, prefix) for option in inner]
            case "propertyNames":
                opened[keyword] = _opened(inner, prefix)
            case _ if keyword != "discriminator":
                opened[keyword] = inner
    return opened
