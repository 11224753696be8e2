"""The base model and the field types that the format's pydantic models share."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from durable.graph.durations import Duration
from durable.payloads import Json, check_name

KEY_RULE = "key_rule"
"""The type of a pydantic error about which keys are present, whatever their values resolve to."""


def key_rule(message: str) -> PydanticCustomError:
    """Return an error that holds even where references stand in for the values."""
    return PydanticCustomError(KEY_RULE, "{message}", {"message": message})


def as_object(raw: Json) -> Json:
    """Read `[]` as `{}`, which is how PHP writes an empty object."""
    return {} if isinstance(raw, list) and not raw else raw


class Part(BaseModel):
    """A part of a graph: immutable, and with no keys but its own."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _accept_php_objects(cls, raw: Json) -> Json:
        return as_object(raw)


def _name(raw: object) -> str:
    return check_name(raw, "the name")


def _path_key(name: str) -> str:
    if any(character in name for character in ".{}") or name != name.strip():
        raise ValueError("paths use this name, so it cannot hold dots, braces or outer spaces.")
    return name


def _not_negative(duration: Duration) -> Duration:
    if duration.negative:
        raise ValueError(f"the duration must not be negative, but is {duration}.")
    return duration


def _positive(duration: Duration) -> Duration:
    if duration.seconds <= 0:
        raise ValueError(f"the duration must be longer than zero, but is {duration}.")
    return duration


Name = Annotated[str, BeforeValidator(_name)]
PathKey = Annotated[Name, AfterValidator(_path_key)]
Span = Annotated[Duration, AfterValidator(_not_negative)]
Timeout = Annotated[Duration, AfterValidator(_positive)]
