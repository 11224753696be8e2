"""The configs of the steps that steer an instance."""

from typing import Annotated, Literal

from pydantic import Field, RootModel, model_validator

from durable.graph.fields import Name, NullIfAbsent, Outcome, Part, PathKey, key_rule
from durable.graph.wording import listed
from durable.payloads import Json


class Restart(Part):
    """A fresh start of the same instance."""

    input: Json = None


class EndConfig(Part):
    """How an instance ends and with what result, or that it starts over."""

    status: Literal["completed", "failed"] = "completed"
    reason: str | None = None
    output: Json = None
    restart: NullIfAbsent[Restart] = None

    @model_validator(mode="before")
    @classmethod
    def _ends_or_restarts(cls, raw: Json) -> Json:
        restarts = isinstance(raw, dict) and "restart" in raw
        if restarts and (stray := [key for key in ("status", "reason", "output") if key in raw]):
            raise key_rule(f"an end that restarts has no result. Remove {listed(stray)}.")
        return raw


class SetConfig(RootModel[dict[PathKey, Json]]):
    """The variables to write, by name."""


class ConditionConfig(Part):
    """A choice between `true` and `false`."""

    when: Json


class Case(Part):
    """One way out of a branch."""

    outcome: Outcome
    when: Json


class BranchConfig(Part):
    """A choice of the first case that holds, else of `default`."""

    cases: list[Case]
    default: Outcome


class LoopConfig(Part):
    """A counter that gives `continue` up to `max` times, then `exhausted`."""

    max: Annotated[int, Field(strict=True, ge=1)]
    reset_on: tuple[Name, ...] = ()
