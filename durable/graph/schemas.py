"""What a JSON Schema says for certain about the data at a path."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Context, Decimal
from functools import cache, lru_cache
from typing import Any, Literal
from urllib.parse import unquote

from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import DecimalSchema

from durable.graph.numbers import as_number
from durable.graph.paths import MISSING, as_index, child
from durable.payloads import Json

_MOST_ALTERNATIVES = 200
_EXACT = Context(prec=1_000, traps=[])  # The default would give up on a quotient of 29 digits.

BOUNDS: dict[str, Callable[[Decimal, Decimal], bool]] = {
    "minimum": operator.ge,
    "exclusiveMinimum": operator.gt,
    "maximum": operator.le,
    "exclusiveMaximum": operator.lt,
    "multipleOf": lambda number, step: _EXACT.remainder(number, step).is_zero(),
}
"""The keywords about numbers, each with whether a number meets its value."""


class _KeepingDecimals(GenerateJsonSchema):
    def decimal_schema(self, schema: DecimalSchema) -> JsonSchemaValue:
        # No JSON type, but it tells numeric text from any other.
        return {"type": "decimal"}


@dataclass(frozen=True, slots=True)
class Known:
    """A place in a JSON Schema. Whatever is not understood reads as "could be anything".

    With `closed`, an object that lists its properties has no others unless it says so, which is
    how pydantic describes a model.
    """

    schema: Json = True
    document: Json = None
    closed: bool = True

    @classmethod
    def of(
        cls,
        adapter: TypeAdapter[Any] | None,
        mode: Literal["validation", "serialization"],
        generator: type[GenerateJsonSchema] = GenerateJsonSchema,
    ) -> "Known":
        """Describe the type behind an adapter."""
        try:
            schema = (
                True
                if adapter is None
                else adapter.json_schema(mode=mode, by_alias=True, schema_generator=generator)
            )
        except Exception:  # A user's type may have no JSON Schema, and may raise anything.
            return cls()
        return cls(schema, schema)

    @classmethod
    def of_record(cls, adapter: TypeAdapter[Any] | None) -> "Known":
        """Describe a subject or an owner, whose decimals have the kind "decimal"."""
        return cls.of(adapter, "serialization", _KeepingDecimals)

    def is_moment(self) -> bool:
        """Whether the data is certain to be a date or an instant when it is not null."""
        options = self._not_null()
        return bool(options) and all(o.get("format") in ("date", "date-time") for o in options)

    def choices(self) -> list[Json] | None:
        """Return every value but null that the data can have, or None if they are not listed."""
        lists = [choices_of(option) for option in self._not_null()]
        return [value for values in lists for value in values] if lists and all(lists) else None

    def kinds(self) -> frozenset[str] | None:
        """Return the JSON types of the data when it is not null, or None if they are unknown."""
        kinds: set[str] = set()
        for option in self.alternatives():
            if not (types := types_of(option)):
                return None
            kinds.update("number" if name == "integer" else name for name in types)
        return frozenset(kinds - {"null"}) or None

    def keys(self) -> list[str]:
        """Return the names of the properties that are listed."""
        return [key for option in self.alternatives() for key in option.get("properties", ())]

    def child(self, key: str) -> "Known | None":
        """Return what is under `key`, or None if nothing can be."""
        found = [schema for option in self.alternatives() for schema in self._under(option, key)]
        if not found:
            return None
        return replace(self, schema=found[0] if len(found) == 1 else {"anyOf": found})

    def _not_null(self) -> list[dict[str, Json]]:
        return [option for option in self.alternatives() if option.get("type") != "null"]

    def _under(self, option: dict[str, Json], key: str) -> list[Json]:
        types = types_of(option) or ["object", "array"]
        found = []
        if "array" in types and as_index(key) is not None:
            found.append(True if "prefixItems" in option else option.get("items", True))
        if "object" in types:
            properties = option.get("properties", {})
            if key in properties:
                found.append(properties[key])
            elif "patternProperties" in option or "allOf" in option:
                found.append(True)
            else:
                is_open = not (self.closed and "properties" in option)
                found.append(option.get("additionalProperties", is_open))
        return [schema for schema in found if schema is not False]

    def alternatives(self) -> list[dict[str, Json]]:
        """Return the schemas, one of which the data fits, with unions and `$ref`s undone."""
        pending, options = [self.schema], list[dict[str, Json]]()
        for _ in range(_MOST_ALTERNATIVES):
            schema = pending.pop()
            if not isinstance(schema, dict):
                options.append({})
            elif "$ref" in schema:
                pending.append(follow(self.document, schema["$ref"]))
            elif "type" not in schema and (union := schema.get("anyOf") or schema.get("oneOf")):
                pending.extend(reversed(union))
            else:
                options.append(schema)
            if not pending:
                return options
        return [{}]


def record(**properties: Json) -> Known:
    """Describe an object with exactly these keys."""
    return Known({"type": "object", "properties": properties})


@lru_cache(maxsize=256)
def known_config(adapter: TypeAdapter[Any] | None) -> Known:
    """Describe what an adapter validates. Making a schema is slow, so it is remembered."""
    return Known.of(adapter, "validation")


@cache
def adapter_of(model: type[BaseModel]) -> TypeAdapter[Any]:
    """Return the one adapter of a model of the format."""
    return TypeAdapter(model)


def follow(document: Json, reference: Json) -> Json:
    """Return what a `$ref` such as "#/$defs/Item" points at, or None."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    for part in unquote(reference).split("/")[1:]:
        key = part.replace("~1", "/").replace("~0", "~")
        if (document := child(document, key)) is MISSING:
            return None
    return document


def types_of(option: dict[str, Json]) -> list[str]:
    """List the types that a schema names."""
    types = option.get("type", [])
    return [types] if isinstance(types, str) else list(types)


def bounds_of(option: dict[str, Json]) -> dict[str, Decimal]:
    """Return the `BOUNDS` that a schema sets."""
    return {key: bound for key in BOUNDS if (bound := as_number(option.get(key))) is not None}


def choices_of(option: dict[str, Json]) -> list[Json]:
    """List the values that a schema names."""
    return [option["const"]] if "const" in option else list(option.get("enum", ()))
