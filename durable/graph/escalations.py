"""What happens when a step has waited too long."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from durable.graph.builtins.templates import template_of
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
    def template(self) -> Json:
        """The config as `compile_value` should see it."""
        return template_of(self.type, self.config)


class Escalation(Part):
    """One level. `after` is a value, as written, that resolves to a duration."""

    after: Json
    actions: Annotated[tuple[Action, ...], Field(min_length=1)]
