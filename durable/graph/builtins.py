"""The configs of the built-in steps.

`DelayConfig` and `WaitConfig` describe a config once its references are resolved.
"""

from collections import Counter
from typing import Annotated, Literal, TypeVar
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    RootModel,
    field_validator,
    model_validator,
)

from durable import limits
from durable.graph import unsupported
from durable.graph.durations import Duration, parse_duration
from durable.graph.fields import Name, Part, PathKey, Span, as_object, key_rule
from durable.graph.input_schema import compile_schema
from durable.graph.inputs import DeclaredInput
from durable.graph.instants import parse_instant
from durable.graph.model import Node
from durable.graph.values import form_of
from durable.graph.wording import listed, show
from durable.payloads import Json, check_name

_T = TypeVar("_T")


def _present(raw: Json) -> Json:
    if raw is None:
        raise ValueError("this is null. Give it a value, or leave the key out.")
    return raw


def _instant(raw: Json) -> Json:
    parse_instant(raw, ZoneInfo("UTC"))
    return raw


def _outcome(name: str) -> str:
    if name == "error":
        raise ValueError('"error" is the edge of a step that failed. Choose another outcome.')
    return name


def _at_most_one(raw: dict[str, Json], *keys: str) -> list[str]:
    given = [key for key in keys if key in raw]
    if len(given) > 1:
        raise key_rule(f"only one of {listed(given)} can be given.")
    return given


# A reference that resolves to null must not turn into a wait without an end or an address.
_NullIfAbsent = Annotated[_T | None, BeforeValidator(_present)]
_Instant = Annotated[str, BeforeValidator(_instant)]
_Outcome = Annotated[Name, AfterValidator(_outcome)]


class TriggerConfig(Part):
    """How an instance starts, and what input it takes."""

    trigger: Literal["manual"] = "manual"
    inputs: list[DeclaredInput] | None = None
    json_schema: Annotated[dict[str, Json] | None, BeforeValidator(as_object)] = Field(
        None, alias="schema"
    )
    condition: Json = None

    @model_validator(mode="before")
    @classmethod
    def _one_manual_declaration(cls, raw: Json) -> Json:
        if isinstance(raw, dict):
            if (kind := raw.get("trigger")) in unsupported.TRIGGERS:
                raise key_rule(unsupported.refusal(f'the trigger "{kind}"', 'Use "manual".'))
            if raw.get("inputs") and raw.get("schema"):
                raise key_rule('only one of "inputs", "schema" can be given.')
        return raw

    @field_validator("inputs")
    @classmethod
    def _distinct(cls, inputs: list[DeclaredInput] | None) -> list[DeclaredInput] | None:
        counts = Counter(declared.name for declared in inputs or ())
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"each input is declared once, but these repeat: {listed(repeated)}.")
        return inputs

    @field_validator("json_schema")
    @classmethod
    def _compiles(cls, schema: Json) -> Json:
        if schema:
            compile_schema(schema)
        return schema


class EndConfig(Part):
    """How an instance ends, and with what result."""

    status: Literal["completed", "failed"] = "completed"
    reason: str | None = None
    output: Json = None


class SetConfig(RootModel[dict[PathKey, Json]]):
    """The variables to write, by name."""


class ConditionConfig(Part):
    """A choice between `true` and `false`."""

    when: Json


class Case(Part):
    """One way out of a branch."""

    outcome: _Outcome
    when: Json


class BranchConfig(Part):
    """A choice of the first case that holds, else of `default`."""

    cases: list[Case]
    default: _Outcome


class LoopConfig(Part):
    """A counter that gives `continue` up to `max` times, then `exhausted`."""

    max: Annotated[int, Field(strict=True, ge=1)]
    reset_on: tuple[Name, ...] = ()


class DelayConfig(Part):
    """A pause `for` a duration, or `until` an instant moved by `offset`."""

    for_: _NullIfAbsent[Span] = Field(None, alias="for")
    until: _NullIfAbsent[_Instant] = None
    offset: _NullIfAbsent[Duration] = None

    @model_validator(mode="before")
    @classmethod
    def _one_deadline(cls, raw: Json) -> Json:
        if isinstance(raw, dict):
            if not _at_most_one(raw, "for", "until", "until_field"):
                found = f" It has {listed(raw)}." if raw else ""
                raise key_rule(f'a delay needs "for", "until" or "until_field".{found}')
            if "until_field" in raw:
                raise key_rule('"until_field" is a path, such as "input.due_on".')
            _at_most_one(raw, "for", "offset")
        return raw


class SinceNode(Part):
    """Reaches back to when the latest visit of `node` began."""

    node: Name


def _since(raw: Json) -> Json:
    if raw is None or raw == "wait" or isinstance(raw, SinceNode):
        return raw
    if isinstance(raw, dict) and raw.keys() == {"node"}:
        return SinceNode(node=check_name(raw["node"], "the node"))
    try:
        duration = parse_duration(raw)
    except ValueError as error:
        raise ValueError(f'"since" is "wait", {{"node": id}} or a duration: {error}') from None
    if not 0 <= duration.seconds <= limits.EVENT_RETENTION.total_seconds():
        raise ValueError(
            f'"since" reaches back between 0 and {limits.EVENT_RETENTION.days} days, '
            f"which is how long events are kept, not {duration}."
        )
    return duration


def _correlation(raw: Json) -> str:
    if type(raw) in (int, float):
        raw = str(raw)
    if not isinstance(raw, str) or not raw:
        raise ValueError(f"a correlation is non-empty text or a number, not {show(raw)}.")
    return check_name(raw, "the correlation")


class _Address(Part):
    correlation: Annotated[str | None, BeforeValidator(_correlation)] = None
    match: Literal["subject", "any"] | None = None
    where: Annotated[Json, BeforeValidator(lambda raw: None if as_object(raw) == {} else raw)] = (
        None
    )
    since: Annotated[Literal["wait"] | SinceNode | Duration | None, PlainValidator(_since)] = None


class ListenConfig(_Address):
    """Which events a wait takes for one of its outcomes."""

    event: Name


class WaitConfig(_Address):
    """A wait for one `event`, or for the first of several `events`, with an optional deadline."""

    event: _NullIfAbsent[Name] = None
    events: _NullIfAbsent[Annotated[dict[_Outcome, ListenConfig], Field(min_length=1)]] = None
    timeout: _NullIfAbsent[Span] = None
    until: _NullIfAbsent[_Instant] = None

    def listeners(self) -> dict[str, ListenConfig]:
        """Return what to listen for by outcome. The single form's outcome is `received`."""
        if self.events is not None:
            return self.events
        fields = {name: getattr(self, name) for name in ListenConfig.model_fields}
        return {"received": ListenConfig.model_construct(**fields)}

    @model_validator(mode="before")
    @classmethod
    def _one_form(cls, raw: Json) -> Json:
        if not isinstance(raw, dict):
            return raw
        if "condition" in raw:
            instead = 'Wait for an "event", or poll with a "delay" and a "condition" node.'
            raise key_rule(unsupported.refusal('a wait on a "condition"', instead))
        if not _at_most_one(raw, "event", "events"):
            found = f" It has {listed(raw)}." if raw else ""
            raise key_rule(f'a wait needs "event" or "events".{found}')
        _at_most_one(raw, "timeout", "until")
        if isinstance(events := raw.get("events"), dict):
            if form_of(events):
                raise key_rule('the keys of "events" are outcomes, so it cannot be a reference.')
            if stray := [key for key in _Address.model_fields if key in raw]:
                raise key_rule(f'put {listed(stray)} inside each entry of "events".')
            if "timed_out" in events:
                raise key_rule('"timed_out" is the outcome of the deadline. Rename that event.')
        return raw


def config_template(node: Node) -> Json:
    """Return a node's config as `compile_value` should see it."""
    config = node.config
    if node.type == "delay" and isinstance(config.get("until_field"), str):
        rest = {key: value for key, value in config.items() if key != "until_field"}
        return config if "until" in rest else {**rest, "until": {"ref": config["until_field"]}}
    if form_of(config) == "format":
        # A config is never text, so this is a step's own "format" key, as in {"format": "pdf"}.
        return {"format": {"literal": config["format"]}}
    return config
