"""The entries of a history: everything that the interpreter learns from outside.

What can be derived is not recorded. A pure node leaves no event, and neither does a resolved
config, because folding the same events gives the same ones again.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal, TypeAlias

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from durable import payloads
from durable.errors import ReplayMismatch
from durable.graph.retries import Policy
from durable.machine.records import Failure, Origin, Parking, SignalKind, Subject
from durable.payloads import Json

SEMANTICS = 1
"""The version of the interpreter's rules. An instance keeps the one that it started with."""


@dataclass(frozen=True, slots=True)
class Started:
    """The instance began."""

    at: datetime
    instance_id: str
    input: Json
    trigger: Json
    semantics: int = SEMANTICS
    owner: str | None = None
    subject: Subject | None = None
    by: str | None = None
    origin: Origin | None = None
    type: Literal["started"] = "started"


@dataclass(frozen=True, slots=True)
class FactRead:
    """The answer to a `Read` command."""

    at: datetime
    fact: str
    value: Json
    type: Literal["fact_read"] = "fact_read"


@dataclass(frozen=True, slots=True)
class StepCompleted:
    """An attempt gave an outcome."""

    at: datetime
    node: str
    began: datetime
    outcome: str
    output: Json
    type: Literal["step_completed"] = "step_completed"


@dataclass(frozen=True, slots=True)
class StepParked:
    """An attempt asked to wait."""

    at: datetime
    node: str
    began: datetime
    parking: Parking
    type: Literal["step_parked"] = "step_parked"


@dataclass(frozen=True, slots=True)
class Backoff:
    """The terms on which a failure may be retried, if the policy has room for it."""

    policy: Policy
    due_at: datetime
    counts: bool = True


@dataclass(frozen=True, slots=True)
class StepFailed:
    """An attempt, a read, a condition's check or a restart failed; with no `backoff`, for good."""

    at: datetime
    node: str
    began: datetime
    failure: Failure
    backoff: Backoff | None = None
    traceback: str | None = None
    type: Literal["step_failed"] = "step_failed"


class Interruption(StrEnum):
    """Why an attempt gave no result."""

    LEASE_LOST = "lease_lost"
    SHUTDOWN = "shutdown"
    ABANDONED = "abandoned"


@dataclass(frozen=True, slots=True)
class StepInterrupted:
    """An attempt gave no result, through no fault that its retry policy should pay for."""

    at: datetime
    node: str
    began: datetime
    cause: Interruption
    type: Literal["step_interrupted"] = "step_interrupted"


@dataclass(frozen=True, slots=True)
class StepIsolated:
    """The next attempt has a process to itself, so if that process dies, this step killed it."""

    at: datetime
    node: str
    type: Literal["step_isolated"] = "step_isolated"


@dataclass(frozen=True, slots=True)
class Signalled:
    """A wait or a backoff ended. `event_id` names the event that it took, and `by` its sender."""

    at: datetime
    node: str
    kind: SignalKind
    key: str | None = None
    payload: Json = None
    event_id: int | None = None
    by: str | None = None
    type: Literal["signalled"] = "signalled"


@dataclass(frozen=True, slots=True)
class Escalated:
    """A level of a parked visit's escalations fell due. Its actions follow as attempts."""

    at: datetime
    node: str
    level: int
    type: Literal["escalated"] = "escalated"


@dataclass(frozen=True, slots=True)
class CleanedUp:
    """An abandoned visit was cleaned up. `began` is None where the step type has no hook.

    `effects` says whether the visit had committed a `once` effect.
    """

    at: datetime
    node: str
    began: datetime | None
    effects: bool
    type: Literal["cleaned_up"] = "cleaned_up"


@dataclass(frozen=True, slots=True)
class ChildrenUndoable:
    """Children of the current visit have ended with effects that they could compensate."""

    at: datetime
    node: str
    type: Literal["children_undoable"] = "children_undoable"


@dataclass(frozen=True, slots=True)
class CancelRequested:
    """Someone cancelled the instance. With `mid_attempt`, that attempt's report comes next."""

    at: datetime
    reason: str | None
    mid_attempt: bool = False
    by: str | None = None
    type: Literal["cancel_requested"] = "cancel_requested"


@dataclass(frozen=True, slots=True)
class TimedOut:
    """The instance's deadline passed. With `mid_attempt`, that attempt's report comes next."""

    at: datetime
    mid_attempt: bool = False
    type: Literal["timed_out"] = "timed_out"


@dataclass(frozen=True, slots=True)
class Ended:
    """The answer to a `Finish` command. Until this is committed, a cancel still wins."""

    at: datetime
    type: Literal["ended"] = "ended"


@dataclass(frozen=True, slots=True)
class Terminated:
    """Someone stopped the instance where it stood, with no clean-up."""

    at: datetime
    by: str | None = None
    type: Literal["terminated"] = "terminated"


@dataclass(frozen=True, slots=True)
class Retried:
    """Someone asked for the failed visit to run again."""

    at: datetime
    by: str | None = None
    type: Literal["retried"] = "retried"


@dataclass(frozen=True, slots=True)
class Recalled:
    """Its parent wants an ended child to compensate, or else to go on from where it stopped.

    A child that can do neither ends again as it did.
    """

    at: datetime
    undo: bool
    type: Literal["recalled"] = "recalled"


@dataclass(frozen=True, slots=True)
class Paused:
    """Someone asked for no more steps to run."""

    at: datetime
    by: str | None = None
    type: Literal["paused"] = "paused"


@dataclass(frozen=True, slots=True)
class Resumed:
    """Someone ended a pause."""

    at: datetime
    by: str | None = None
    type: Literal["resumed"] = "resumed"


@dataclass(frozen=True, slots=True)
class Forked:
    """What came before is inherited from `original`. The instance's own life begins at this visit.

    `graph` is that of `version`, given if what came before ran on another: `from_version`.
    """

    at: datetime
    instance_id: str
    original: str
    node: str
    visit: int
    version: int
    from_version: int
    graph: Json = None
    by: str | None = None
    type: Literal["forked"] = "forked"


@dataclass(frozen=True, slots=True)
class Upgraded:
    """The instance moved to `version`, whose `graph` the history so far also replays on.

    A visit that had begun keeps its `config`, as it does its idempotency key.
    """

    at: datetime
    version: int
    from_version: int
    graph: Json = None
    config: Json = None
    by: str | None = None
    type: Literal["upgraded"] = "upgraded"


@dataclass(frozen=True, slots=True)
class UpgradeRefused:
    """An upgrade that had to wait for an attempt to end no longer fitted when it did."""

    at: datetime
    version: int
    reason: str
    by: str | None = None
    type: Literal["upgrade_refused"] = "upgrade_refused"


Event: TypeAlias = (
    Started
    | FactRead
    | StepCompleted
    | StepParked
    | StepFailed
    | StepInterrupted
    | StepIsolated
    | Signalled
    | Escalated
    | CleanedUp
    | ChildrenUndoable
    | CancelRequested
    | TimedOut
    | Ended
    | Terminated
    | Retried
    | Recalled
    | Paused
    | Resumed
    | Forked
    | Upgraded
    | UpgradeRefused
)

VisitEvent: TypeAlias = (
    StepCompleted
    | StepParked
    | StepFailed
    | StepInterrupted
    | StepIsolated
    | Signalled
    | Escalated
    | CleanedUp
    | ChildrenUndoable
)
"""What happens within a visit that has begun."""

_EVENTS: TypeAdapter[list[Event]] = TypeAdapter(
    list[Annotated[Event, Field(discriminator="type")]], config=ConfigDict(defer_build=True)
)


def encode_events(events: list[Event]) -> str:
    """Write events as a JSON array."""
    return payloads.encode(events)


def decode_events(text: str) -> list[Event]:
    """Read what `encode_events` wrote."""
    return _EVENTS.validate_json(text)


def parse_events(history: Iterable[Event | Mapping[str, Json]]) -> list[Event]:
    """Take a history whose entries are events, or the JSON objects that they were exported as."""
    try:
        return _EVENTS.validate_python(history)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ReplayMismatch(f"This is not a history. At {place}: {first['msg']}.") from None
