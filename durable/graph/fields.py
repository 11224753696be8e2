"""The base model and the field types that the format's pydantic models share."""

from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from durable.graph.durations import Duration, without_calendar
from durable.graph.wall_clock import check_zone
from durable.graph.wording import listed, show
from durable.payloads import Json, check_name

_T = TypeVar("_T")

RESERVED_EVENTS = "durable."
"""The prefix of the events that the engine sends itself."""

INVALID_CRON = "invalid_cron"
"""The type of the pydantic error, and the code of the finding, about a cron."""

KEY_RULE = "key_rule"
"""The type of a pydantic error about which keys are present, whatever their values resolve to."""


def key_rule(message: str) -> PydanticCustomError:
    """Return an error that holds even where references stand in for the values."""
    return PydanticCustomError(KEY_RULE, "{message}", {"message": message})


def at_most_one(raw: dict[str, Json], *keys: str) -> None:
    """Refuse more than one of `keys`."""
    if len(given := [key for key in keys if key in raw]) > 1:
        raise key_rule(f"only one of {listed(given)} can be given.")


def exactly_one(raw: dict[str, Json], what: str, *keys: str) -> None:
    """Refuse an object, such as "a delay", that has none of `keys`, or several."""
    at_most_one(raw, *keys)
    if raw.keys().isdisjoint(keys):
        found = f" It has {listed(raw)}." if raw else ""
        raise key_rule(f"{what} needs {listed(keys[:-1])} or {show(keys[-1])}.{found}")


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


def _present(raw: Json) -> Json:
    if raw is None:
        raise ValueError("this is null. Give it a value, or leave the key out.")
    return raw


def _outcome(name: str) -> str:
    if name == "error":
        raise ValueError('"error" is the edge of a step that failed. Choose another outcome.')
    return name


def _event(name: str) -> str:
    if name.startswith(RESERVED_EVENTS):
        raise ValueError(
            f'names that start with "{RESERVED_EVENTS}" are reserved. Rename {show(name)}.'
        )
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
FixedSpan = Annotated[Span, AfterValidator(without_calendar)]
FixedTimeout = Annotated[Timeout, AfterValidator(without_calendar)]
Outcome = Annotated[Name, AfterValidator(_outcome)]
EventName = Annotated[Name, AfterValidator(_event)]
ZoneName = Annotated[str, AfterValidator(check_zone)]
Filter = Annotated[Json, BeforeValidator(lambda raw: None if as_object(raw) == {} else raw)]
# A reference that resolves to null must not turn into a wait without an end or an address.
NullIfAbsent = Annotated[_T | None, BeforeValidator(_present)]
