"""What happens when a step has waited too long."""

from typing import Literal

from pydantic import ConfigDict, field_validator

from durable.graph.builtins.shorthands import expand_shorthands
from durable.graph.fields import Part
from durable.payloads import Json


class Action(Part):
    """One thing that an escalation does. Its other keys are its config."""

    model_config = ConfigDict(extra="allow")

    type: Literal["notify", "reassign", "start_workflow"]

    @property
    def config(self) -> dict[str, Json]:
        """The keys other than `type`, as written."""
        return self.model_extra or {}

    @property
    def expanded_config(self) -> Json:
        """The config as `compile_value` should see it."""
        return expand_shorthands(self.type, self.config)


class Escalation(Part):
    """One level. `after` is a value, as written, that resolves to a duration."""

    after: Json
    actions: tuple[Action, ...]

    @field_validator("actions")
    @classmethod
    def _does_something(cls, actions: tuple[Action, ...]) -> tuple[Action, ...]:
        if not actions:
            raise ValueError("an escalation needs at least one action.")
        return actions
