"""Limits on a step type that hold across all workers."""

from dataclasses import dataclass

from durable import payloads
from durable.errors import ConfigurationError, InvalidInput
from durable.graph.durations import to_seconds
from durable.steps.results import DurationLike


@dataclass(frozen=True, slots=True, init=False)
class Rate:
    """At most `limit` attempts in any period of length `per`, across all workers.

    Step types whose rates have the same `key` share them. Without one, each has its own.
    """

    limit: int
    per: float
    key: str | None

    def __init__(self, limit: int, per: DurationLike = "1s", key: str | None = None) -> None:
        try:
            seconds = to_seconds(per, "per")
            if not seconds:
                raise InvalidInput("per must be longer than zero.")
            values = check_count(limit, "The limit"), seconds, payloads.check_id(key, "key")
        except InvalidInput as error:
            raise ConfigurationError(f"Rate: {error}") from None
        for name, value in zip(("limit", "per", "key"), values, strict=True):
            object.__setattr__(self, name, value)


def check_count(count: object, what: str) -> int:
    """Raise `InvalidInput` unless it is a whole number from 1."""
    if type(count) is not int or not 1 <= count < 2**31:
        raise InvalidInput(f"{what} must be a whole number from 1, not {count!r:.60}.")
    return count
