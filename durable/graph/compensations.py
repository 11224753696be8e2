"""The step that undoes a node."""

from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from durable.graph.builtins.shorthands import expand_shorthands
from durable.graph.fields import FixedTimeout, Name, Part, as_object
from durable.graph.retries import RetryPolicy
from durable.payloads import Json


class Compensation(Part):
    """A step that runs for each visit to undo. `config` is as written.

    `on` lists the outcomes to undo, and "error" for a visit that failed. None means the node's
    only outcome.
    """

    type: Name
    config: Annotated[dict[str, Json], BeforeValidator(as_object)] = Field(default_factory=dict)
    on: tuple[Name, ...] | None = None
    retry: RetryPolicy | None = None
    timeout: FixedTimeout | None = None

    @property
    def expanded_config(self) -> Json:
        """The config as `compile_value` should see it."""
        return expand_shorthands(self.type, self.config)

    @field_validator("on")
    @classmethod
    def _undoes_something(cls, on: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if on == ():
            raise ValueError('this lists no outcome to undo. Name one, or remove "compensate".')
        return on
