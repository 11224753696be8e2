"""What a dry run and an exploration report. All of it can be written as JSON."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from durable.machine.records import Failure, Status
from durable.machine.step_runs import StepRun
from durable.payloads import Json


class Basis(StrEnum):
    """Where a step's result came from."""

    COMPUTED = "computed"
    """The engine worked it out, as in a live run."""
    SIMULATED = "simulated"
    """The step type's `simulate` function gave it."""
    ASSUMED = "assumed"
    """The caller gave it, or the dry run made it up. `DryRun.assumed` says which."""


@dataclass(frozen=True, slots=True)
class Assumption:
    """A value that a live run would have got from the world.

    `name` is a path such as "subject.total" or "steps.charge.outcome". With `made_up`, the dry
    run chose the value, and otherwise the caller did.
    """

    name: str
    value: Json
    made_up: bool


@dataclass(frozen=True, slots=True)
class Fault:
    """A failure that nobody assumed, such as a reference with no value."""

    node: str
    failure: Failure


@dataclass(slots=True)
class DryStep(StepRun):
    """An attempt in a dry run."""

    basis: Basis = Basis.COMPUTED
    deadline: datetime | None = None
    """When its wait would have timed out."""
    children: list["DryInstance"] = field(default_factory=list)
    unwalked: int = 0
    """How many more children it started, which were taken to end well or as a walked one did."""


@dataclass(frozen=True, slots=True)
class DryInstance:
    """What one instance would do. A child's `name` is like "each.0" or "both.left".

    `path` lists the nodes that it enters, and `steps` every attempt, compensations and
    escalations included. If the dry run stopped first, `status` is `running` or `waiting`.
    """

    name: str
    input: Json
    status: Status
    node: str
    output: Json
    failure: Failure | None
    reason: str | None
    vars: dict[str, Json]
    restarts: int
    started_at: datetime
    ended_at: datetime | None
    path: list[str]
    steps: list[DryStep]


@dataclass(frozen=True, slots=True)
class DryRun(DryInstance):
    """What `dry_run` returns: the instance, with what was assumed and what went wrong in it."""

    timezone: str
    assumed: list[Assumption]
    faults: list[Fault]
    stopped: str | None
    """Why the walk did not reach an ending."""


@dataclass(frozen=True, slots=True)
class EdgeName:
    """An edge. The nodes of an inline graph are named like "each.charge" or "both.left.charge"."""

    source: str
    outcome: str
    target: str


@dataclass(frozen=True, slots=True)
class PathFault(Fault):
    """A fault, with the index in `Exploration.paths` of a path that has it."""

    path: int


@dataclass(frozen=True, slots=True)
class Exploration:
    """What `explore` returns: dry runs that together take every edge that could be reached."""

    paths: list[DryRun]
    faults: list[PathFault]
    edges: int
    """How many the graph has, with its inline graphs."""
    unreached: list[EdgeName]
    forced: list[EdgeName]
    """Those taken only by overruling a step, such as a condition on the time of day."""
    stopped: str | None
    """The limit that cut the search short. More of `unreached` may then be reachable."""
