"""A trigger's JSON Schema, compiled so that it can neither fetch anything nor run for long."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from durable.errors import InvalidInput
from durable.graph.numbers import as_number
from durable.graph.schemas import BOUNDS, bounds_of, follow
from durable.graph.wording import dotted, listed, show
from durable.payloads import Json, storable

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError

AS_NUMBER = "asNumber"
"""A keyword of our own: the bounds that numeric text, such as a `Decimal`'s, must keep."""

_MOST_SUBSCHEMAS = 20_000
_DEEPEST = 128
_MOST_PROBLEMS = 100
_HOLDS_SCHEMAS = frozenset({
    "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "contains",
    "additionalItems", "unevaluatedItems", "additionalProperties", "unevaluatedProperties",
    "propertyNames", "contentSchema",
})  # fmt: skip
_BY_NAME = frozenset({"properties", "patternProperties", "dependentSchemas", "dependencies"})


def compile_schema(schema: Json) -> Callable[[Json], list[str]]:
    """Return a function that lists an input's problems. Raises `InvalidInput` for a bad schema."""
    import jsonschema_rs  # Most programs never need it, and it is slow to import.

    _bound_expansion(schema)
    try:
        validator = jsonschema_rs.validator_for(
            schema,
            offline=True,
            validate_formats=True,
            pattern_options=jsonschema_rs.RegexOptions(),
            keywords={AS_NUMBER: _AsNumber},
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = storable(str(error).partition("\n")[0], 300)
        hint = " Patterns cannot use lookaround or backreferences." if "regex" in cause else ""
        place = dotted(getattr(error, "instance_path", ()))
        raise InvalidInput(
            f"the JSON Schema is not valid{f' at {place}' if place else ''}: {cause}.{hint}"
        ) from None

    def problems(value: Json) -> list[str]:
        return [
            f"{dotted(['input', *error.instance_path])}: {storable(error.message, 300)}."
            for error in map(_cause, islice(validator.iter_errors(value), _MOST_PROBLEMS))
        ]

    return problems


class _AsNumber:
    """JSON Schema's own bounds pass over text, so "-5" would meet a minimum of 0."""

    def __init__(self, parent_schema: Json, value: Json, schema_path: Json) -> None:
        self._bounds = bounds_of(value) if isinstance(value, dict) else {}
        if not self._bounds or self._bounds.keys() != value.keys():
            raise ValueError(f'"{AS_NUMBER}" gives numbers for any of {listed(BOUNDS)}')

    def validate(self, instance: Json) -> None:
        for keyword, bound in self._bounds.items() if isinstance(instance, str) else ():
            if (number := as_number(instance)) is None or not BOUNDS[keyword](number, bound):
                raise ValueError(f"{show(instance)} does not meet the {keyword} of {bound}")


def _cause(error: "ValidationError") -> "ValidationError":
    """Of a single value that fits no alternative, say why it misses the first of its own type."""
    if not isinstance(error.instance, dict | list):
        for first, *_ in filter(None, getattr(error.kind, "context", ())):
            if not hasattr((cause := _cause(first)).kind, "types"):
                return cause
    return error


def _bound_expansion(document: Json) -> None:
    """Refuse a schema that is huge or endless once each `$ref` is replaced by its target."""
    pending = [(document, 0)]
    for _ in range(_MOST_SUBSCHEMAS):
        schema, depth = pending.pop()
        if depth > _DEEPEST:
            raise InvalidInput(
                f'the JSON Schema is recursive, or its "$ref"s nest over {_DEEPEST} deep. '
                "Describe a fixed number of levels."
            )
        pending.extend((inner, depth + 1) for inner in _subschemas(schema, document))
        if not pending:
            return
        if len(pending) > _MOST_SUBSCHEMAS:
            break
    raise InvalidInput(
        f'the JSON Schema has over {_MOST_SUBSCHEMAS:,} parts once each "$ref" is expanded. '
        "Simplify it."
    )


def _subschemas(schema: Json, document: Json) -> Iterator[Json]:
    for keyword, value in schema.items() if isinstance(schema, dict) else ():
        if keyword in ("$dynamicRef", "$recursiveRef") or (
            keyword in ("$id", "id") and schema is not document
        ):
            raise InvalidInput(f'the JSON Schema cannot use "{keyword}" here. Use a plain "$ref".')
        if keyword == "$ref":
            if (target := follow(document, value)) is None:
                raise InvalidInput(
                    f'the "$ref" {show(value)} names no part of this JSON Schema. '
                    'Nothing is fetched: put it under "$defs" and write "#/$defs/<name>".'
                )
            yield target
        elif keyword in _BY_NAME and isinstance(value, dict):
            yield from value.values()
        elif keyword in _HOLDS_SCHEMAS:
            items = value if isinstance(value, list) else [value]
            yield from (item for item in items if isinstance(item, dict))
