"""The configs of the steps that steer an instance."""

from typing import Annotated, Literal

from pydantic import Field, RootModel

from durable.graph.fields import Name, Outcome, Part, PathKey
from durable.payloads import Json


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
