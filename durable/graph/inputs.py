"""A manual trigger's declared inputs, and the check of an input against them."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from durable.errors import InvalidInput, did_you_mean
from durable.graph.fields import Part, PathKey, as_object
from durable.graph.input_schema import compile_schema
from durable.graph.instants import as_moment
from durable.graph.numbers import as_number
from durable.graph.schemas import Known
from durable.graph.wording import dotted, listed, show
from durable.payloads import Json

_MOST_UNDECLARED = 20
_PATTERNS = {
    "email": ("an email address", re.compile(r"[^@\s]+@[^@\s.]+(?:\.[^@\s.]+)+")),
    "url": ("a URL", re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*://[^\s/?#]+(?:[/?#]\S*)?")),
}


@dataclass(frozen=True, slots=True)
class _Type:
    description: str
    kinds: tuple[str, ...]
    accepts: Callable[[Json], bool]


def _is_whole(value: Json) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


_TEXT = _Type("text", ("string",), lambda value: isinstance(value, str))
# "decimal" is no JSON type: it is a number or numeric text, which is how a Decimal is stored.
_NUMBER = _Type("a number", ("decimal",), lambda value: as_number(value) is not None)
_INTEGER = _Type("a whole number", ("integer",), _is_whole)
_BOOLEAN = _Type("true or false", ("boolean",), lambda value: isinstance(value, bool))
_DATE = _Type(
    'a date such as "2030-01-31"',
    ("string",),
    lambda value: not isinstance(as_moment(value), datetime | None),
)
_DATETIME = _Type(
    'an instant such as "2030-01-31T09:00:00Z"',
    ("string",),
    lambda value: as_moment(value) is not None,
)
_LIST = _Type("a list", ("array",), lambda value: isinstance(value, list))
_OBJECT = _Type("an object", ("object",), lambda value: isinstance(as_object(value), dict))
_ANY = _Type("anything", (), lambda value: True)
_TYPES = {
    **dict.fromkeys(["text", "textarea", "string", "email", "url"], _TEXT),
    **dict.fromkeys(["number", "decimal", "float", "numeric", "money"], _NUMBER),
    **dict.fromkeys(["integer", "int"], _INTEGER),
    **dict.fromkeys(["boolean", "bool", "checkbox"], _BOOLEAN),
    "date": _DATE,
    "datetime": _DATETIME,
    **dict.fromkeys(["list", "array", "multiselect"], _LIST),
    **dict.fromkeys(["object", "dict"], _OBJECT),
    **dict.fromkeys(["select", "enum", "any", "json"], _ANY),
}
TYPE_NAMES = tuple(_TYPES)


def _known_type(name: str) -> str:
    if name not in _TYPES:
        hint = did_you_mean(name, _TYPES) or f" Use one of {listed(_TYPES)}."
        raise ValueError(f"{show(name)} is not a type of input.{hint}")
    return name


def _known_rule(rule: str) -> str:
    name, _, bound = rule.partition(":")
    if rule not in _PATTERNS and (name not in ("min", "max") or as_number(bound) is None):
        raise ValueError(f'{show(rule)} is not a rule. Use "min:N", "max:N", "email" or "url".')
    return rule


def _option_values(raw: Json) -> Json:
    """Drop the labels from `{value: label}` or `[{"value", "label"}]`."""
    if not isinstance(raw, dict | list):
        return raw
    return [item.get("value", item) if isinstance(item, dict) else item for item in raw]


class DeclaredInput(Part):
    """One named field of an instance's input."""

    name: PathKey
    type: Annotated[str, AfterValidator(_known_type)] = "any"
    label: str | None = None
    required: StrictBool = False
    options: Annotated[list[Json] | None, BeforeValidator(_option_values)] = None
    rules: list[Annotated[str, AfterValidator(_known_rule)]] = Field(default_factory=list)

    @model_validator(mode="after")
    def _select_has_options(self) -> Self:
        if self.type in ("select", "enum") and not self.options:
            raise ValueError(f'an input of type "{self.type}" needs "options".')
        return self

    def problems(self, value: Json) -> Iterator[str]:
        """Yield what is wrong with a value for this input."""
        kind = _TYPES[self.type]
        if value is None:
            if self.required:
                yield "is required."
            return
        if not kind.accepts(value):
            yield f"must be {kind.description}, not {show(value)}."
            return
        if self.options:
            for item in value if kind is _LIST else [value]:
                if not any(_same(item, option) for option in self.options):
                    yield f"must be one of {listed(self.options)}, not {show(item)}."
                    break
        for rule in dict.fromkeys([*self.rules, *_PATTERNS.keys() & {self.type}]):
            if problem := _problem_with(rule, value, numeric=kind is _NUMBER):
                yield problem


def compile_inputs(trigger_config: Mapping[str, Json]) -> Callable[[Json], None]:
    """Return a check that raises `InvalidInput`, naming every bad field. None reads as `{}`.

    The config must come from a validated graph.
    """
    if schema := trigger_config.get("schema"):
        problems = compile_schema(schema)
    elif declared := _declared(trigger_config):
        problems = lambda value: list(_problems(declared, as_object(value)))  # noqa: E731
    else:
        return lambda value: None

    def check(value: Json) -> None:
        if found := problems({} if value is None else value):
            raise InvalidInput("\n".join(found))

    return check


def declared_names(trigger_config: Mapping[str, Json]) -> tuple[str, ...]:
    """Return the names of the declared inputs, or of a schema's top-level properties."""
    if trigger_config.get("schema"):
        return tuple(dict.fromkeys(known_input(trigger_config).keys()))
    return tuple(_declared(trigger_config))


def known_input(trigger_config: Mapping[str, Json]) -> Known:
    """Return what is certain about any input that passes this trigger's check."""
    if schema := trigger_config.get("schema"):
        return Known(schema, schema, closed=False)
    properties = {
        name: {"type": list(kinds)} if (kinds := _TYPES[declared.type].kinds) else True
        for name, declared in _declared(trigger_config).items()
    }
    return Known({"type": "object", "properties": properties}) if properties else Known()


def _declared(trigger_config: Mapping[str, Json]) -> dict[str, DeclaredInput]:
    inputs = map(DeclaredInput.model_validate, trigger_config.get("inputs") or ())
    return {declared.name: declared for declared in inputs}


def _problems(declared: dict[str, DeclaredInput], value: Json) -> Iterator[str]:
    if not isinstance(value, dict):
        yield f"input must be an object with the keys {listed(declared)}, not {show(value)}."
        return
    for name, field in declared.items():
        for problem in field.problems(value.get(name)):
            yield f"input.{name} {problem}"
    for key in [key for key in value if key not in declared][:_MOST_UNDECLARED]:
        hint = did_you_mean(key, declared) or f" The inputs are {listed(declared)}."
        yield f"{dotted(['input', key])} is not a declared input.{hint}"


def _same(value: Json, option: Json) -> bool:
    return bool(value == option) and isinstance(value, bool) == isinstance(option, bool)


def _problem_with(rule: str, value: Json, *, numeric: bool) -> str | None:
    if rule in _PATTERNS:
        description, pattern = _PATTERNS[rule]
        matches = isinstance(value, str) and pattern.fullmatch(value)
        return None if matches else f"must be {description}, not {show(value)}."
    name, _, bound = rule.partition(":")
    sized = isinstance(value, str | list | dict) and not numeric
    size = len(value) if sized else as_number(value)
    if size is None or (size >= Decimal(bound) if name == "min" else size <= Decimal(bound)):
        return None
    limit = f"{'at least' if name == 'min' else 'at most'} {bound}"
    if not sized:
        return f"must be {limit}, not {show(value)}."
    return f"must have {limit} {'characters' if isinstance(value, str) else 'items'}, not {size}."
