"""The config of a trigger: how an instance starts."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Literal, TypeAlias

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    RootModel,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from durable.errors import InvalidInput
from durable.graph.fields import (
    INVALID_CRON,
    EventName,
    Filter,
    FixedSpan,
    Name,
    NullIfAbsent,
    Part,
    PathKey,
    ZoneName,
    as_object,
    exactly_one,
    key_rule,
)
from durable.graph.input_schema import compile_schema
from durable.graph.inputs import DeclaredInput
from durable.graph.presets import Preset
from durable.graph.schedules import parse_cron
from durable.graph.values import form_of
from durable.graph.wording import listed, show
from durable.payloads import Json

_REQUEST_PART = re.compile(r"header:[A-Za-z0-9_-]+|payload:[^.]+(?:\.[^.]+)*")


class _Trigger(Part):
    condition: Json = None


class ManualTrigger(_Trigger):
    """A start by a call, with the input that it takes."""

    trigger: Literal["manual"] = "manual"
    inputs: list[DeclaredInput] | None = None
    json_schema: Annotated[dict[str, Json] | None, BeforeValidator(as_object)] = Field(
        None, alias="schema"
    )

    @model_validator(mode="before")
    @classmethod
    def _one_declaration(cls, raw: Json) -> Json:
        if isinstance(raw, dict) and raw.get("inputs") and raw.get("schema"):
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


class EventTrigger(_Trigger):
    """A start on each `event` of that name."""

    trigger: Literal["event"]
    event: EventName
    debounce: FixedSpan | None = None


class ForEach(Part):
    """One instance for each subject `where` a condition holds, up to `limit` in a slot."""

    where: Filter = None
    limit: Annotated[int, Field(strict=True, ge=1)] | None = None


def _cron(text: str) -> str:
    try:
        return parse_cron(text)
    except InvalidInput as error:
        raise PydanticCustomError(INVALID_CRON, "{message}", {"message": str(error)}) from None


class ScheduleTrigger(_Trigger):
    """A start at each slot of a `cron` or a `preset`."""

    trigger: Literal["schedule"]
    cron: NullIfAbsent[Annotated[Name, AfterValidator(_cron)]] = None
    preset: NullIfAbsent[Preset] = None
    timezone: ZoneName | None = None
    catch_up: Literal["latest", "all", "none"] = "latest"
    overlap: Literal["allow", "skip", "queue"] = "allow"
    for_each: ForEach | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_timetable(cls, raw: Json) -> Json:
        if isinstance(raw, dict):
            exactly_one(raw, "a schedule", "cron", "preset")
        return raw


def _request_part(text: str) -> str:
    if not _REQUEST_PART.fullmatch(text):
        raise ValueError(f'write "header:Name" or "payload:path", not {show(text)}.')
    return text.lower() if text.startswith("header:") else text


class Idempotency(Part):
    """Where a request carries the key that tells a repeat."""

    from_: Annotated[Name, AfterValidator(_request_part)] = Field(alias="from")

    @property
    def source(self) -> Literal["header", "payload"]:
        """Which part of the request holds the key."""
        return "header" if self.from_.startswith("header:") else "payload"

    @property
    def name(self) -> str:
        """The header's name in lower case, or the dotted path into the payload."""
        return self.from_.partition(":")[2]


class SubjectLookup(Part):
    """Finds a request's subject: the one whose field `lookup` has `value`."""

    lookup: Annotated[
        PathKey,
        BeforeValidator(lambda raw: raw.removeprefix("subject.") if isinstance(raw, str) else raw),
    ] = "id"
    value: Json

    @property
    def value_template(self) -> Json:
        """A value to resolve with `{"payload", "headers"}` as the trigger, names in lower case."""
        if not isinstance(self.value, str):
            return self.value
        source, _, name = _request_part(self.value).partition(":")
        return {"ref": f"trigger.{'headers' if source == 'header' else source}.{name}"}

    @field_validator("value")
    @classmethod
    def _reads_the_request(cls, value: Json) -> Json:
        if not (_REQUEST_PART.fullmatch(value) if isinstance(value, str) else form_of(value)):
            raise ValueError(
                'write "payload:path", "header:Name" or a value such as '
                f'{{"ref": "trigger.payload.id"}}, not {show(value)}.'
            )
        return value


class WebhookTrigger(_Trigger):
    """A start on each signed request to the definition's address."""

    trigger: Literal["webhook"]
    idempotency: Idempotency | None = None
    subject: SubjectLookup | None = None


Trigger: TypeAlias = ManualTrigger | EventTrigger | ScheduleTrigger | WebhookTrigger


class TriggerConfig(RootModel[Trigger]):
    """How an instance starts."""

    model_config = ConfigDict(defer_build=True)


class _Kind(Part):
    model_config = ConfigDict(extra="ignore")

    trigger: Literal["manual", "event", "schedule", "webhook"] = "manual"


_MODELS: dict[str, type[Trigger]] = {
    "manual": ManualTrigger,
    "event": EventTrigger,
    "schedule": ScheduleTrigger,
    "webhook": WebhookTrigger,
}


def trigger_model(config: Mapping[str, Json]) -> type[Part]:
    """Return the model to check a config with. For an unknown kind, it refuses only that."""
    return _MODELS.get(str(config.get("trigger", "manual")), _Kind)


def parse_trigger(config: Mapping[str, Json]) -> Trigger:
    """Read the config of a validated graph's trigger."""
    return _MODELS[_Kind.model_validate(config).trigger].model_validate(config)
