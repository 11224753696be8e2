"""The values that events, commands and state share."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from durable.payloads import Json


class Status(StrEnum):
    """Where an instance stands."""

    RUNNING = "running"
    WAITING = "waiting"
    PAUSED = "paused"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Phase(StrEnum):
    """Which of a visit's functions runs. Each phase has its own key and its own `once` names."""

    RUN = "run"
    CANCEL = "cancel"
    COMPENSATE = "compensate"
    ESCALATION = "escalation"


class SignalKind(StrEnum):
    """What resumed a wait."""

    TIMER = "timer"
    EVENT = "event"
    CONDITION = "condition"
    PROBE = "probe"
    RETRY = "retry"
    TIMEOUT = "timeout"
    ESCALATION = "escalation"
    """Never given to a resume function: an escalation's time does not end the wait."""


class Subject(NamedTuple):
    """The record that an instance is about."""

    type: str
    id: str

    @property
    def key(self) -> str:
        """The one text that it is stored and addressed by. A type holds no colon."""
        return f"{self.type}:{self.id}"

    @classmethod
    def from_key(cls, key: str | None) -> "Subject | None":
        """Read what `key` wrote."""
        return None if key is None else cls(*key.split(":", 1))


@dataclass(frozen=True, slots=True)
class Signal:
    """What a resume function is called with.

    For an event, `key` is its key in `Wait(events=)`, or else its name, and `payload` is its
    payload. For a condition, `payload` holds the values that met it, by path.
    `state` is whatever was given to `Wait`.
    """

    kind: SignalKind
    key: str | None = None
    payload: Json = None
    state: Json = None


@dataclass(frozen=True, slots=True)
class Failure:
    """Why an attempt or an instance failed. `code` is a `FailureCode` or a handler's own."""

    code: str
    message: str = ""
    details: Json = None

    def as_json(self) -> dict[str, Json]:
        """Return it as `steps.<node>.error` reads."""
        return {"code": str(self.code), "message": self.message, "details": self.details}


@dataclass(frozen=True, slots=True)
class Ending:
    """How an instance ends. `node` is where it stood."""

    status: Status
    node: str
    output: Json = None
    failure: Failure | None = None
    reason: str | None = None
    restart: bool = False
    """The instance starts over instead, with `output` as its input."""


@dataclass(frozen=True, slots=True)
class Origin:
    """How a history begins, where that is more than a plain start."""

    at: datetime | None = None
    """When it begins, after a delay or a restart."""
    since: datetime | None = None
    """From when its waits hear events."""
    restarts: int = 0
    ancestors: tuple[str, ...] = ()
    """The instances that it is a branch of, outermost first. It hears their signals."""
    branch: tuple[str, ...] = ()
    """The way from its version's graph to the inline graph that it runs."""
    forked_from: str | None = None


@dataclass(frozen=True, slots=True)
class Listener:
    """The part of a wait that listens for one event. With no address, it hears them all."""

    key: str
    event: str
    since: datetime
    correlation: str | None = None
    subject: str | None = None
    where: Json = None


@dataclass(frozen=True, slots=True)
class Parking:
    """What a parked visit waits for. Its deadlines are computed once and never again."""

    opened_at: datetime
    listeners: tuple[Listener, ...] = ()
    until: datetime | None = None
    timeout: datetime | None = None
    probe: bool = False
    state: Json = None
    condition: Json = None
    poll: float | None = None
    """Seconds between checks of the condition."""

    @property
    def looks_after_commit(self) -> bool:
        """Whether it has anything to look for once its rows are stored."""
        return bool(self.listeners) or self.probe or self.condition is not None
