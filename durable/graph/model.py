"""The structure of a graph: its settings, nodes and edges."""

from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, StrictBool

from durable import limits
from durable.graph.builtins.shorthands import expand_shorthands
from durable.graph.compensations import Compensation
from durable.graph.escalations import Escalation
from durable.graph.fields import FixedTimeout, Name, Part, PathKey, Timeout, ZoneName, as_object
from durable.graph.retries import RetryPolicy
from durable.payloads import Json


class Limits(Part):
    """The limits that a graph may raise."""

    max_steps: Annotated[int, Field(strict=True, ge=1, le=limits.MOST_STEPS)] = limits.DEFAULT_STEPS


class Concurrency(Part):
    """At most `max` live instances for each `key`, a value as written. Null is one key for all."""

    key: Json = None
    max: Annotated[int, Field(strict=True, ge=1, lt=2**31)] = 1
    on_conflict: Literal["queue", "skip", "replace"] = "queue"


class Settings(Part):
    """What holds for a whole graph. `timeout` covers an instance from start to end."""

    actor: Literal["system", "on_behalf_of"] = "system"
    timezone: ZoneName = "UTC"
    calendar: Name | None = None
    retry: RetryPolicy | None = None
    timeout: Timeout | None = None
    limits: Limits = Field(default_factory=Limits)
    concurrency: Concurrency | None = None

    @property
    def zone(self) -> ZoneInfo:
        """The zone whose wall clock days and months follow."""
        return ZoneInfo(self.timezone)


class Node(Part):
    """A vertex with a step type. `config` is as written, and `ui` is never read by the engine."""

    id: PathKey
    type: Name
    config: Annotated[dict[str, Json], BeforeValidator(as_object)] = Field(default_factory=dict)
    retry: RetryPolicy | None = None
    timeout: FixedTimeout | None = None
    escalations: tuple[Escalation, ...] = ()
    compensate: Compensation | None = None
    settle: StrictBool = False
    ui: Json = None

    @property
    def expanded_config(self) -> Json:
        """The config as `compile_value` should see it."""
        return expand_shorthands(self.type, self.config)


class Edge(Part):
    """A link that is followed on the source's `outcome`. None means `next`."""

    source: Name = Field(alias="from")
    target: Name = Field(alias="to")
    outcome: Name | None = None

    @property
    def followed_on(self) -> str:
        """Its outcome, whether that is written or left out."""
        return self.outcome or "next"


class GraphSpec(Part):
    """A graph whose structure is sound."""

    settings: Settings
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]


class Document(Part):
    """A workflow of nodes and edges."""

    tag: Literal["durable.graph/v1", "roundly.workflows.graph/v1"] | None = Field(
        None, alias="schema"
    )
    editor_schema: str | None = Field(None, alias="$schema")
    settings: Json = Field(default_factory=dict)
    nodes: list[Json]
    edges: list[Json] = Field(default_factory=list)
