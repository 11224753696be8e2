"""The state that a history folds into, and its snapshot."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum

from pydantic import ConfigDict, TypeAdapter

from durable.graph.scope import Scope
from durable.machine.records import Ending, Failure, Parking, Phase, Signal, Status, Subject
from durable.payloads import Json

_NEVER = datetime.min.replace(tzinfo=UTC)


class Stage(StrEnum):
    """What the instance needs before it can go on."""

    NEW = "new"
    READING = "reading"
    ATTEMPTING = "attempting"
    PARKED = "parked"
    BACKING_OFF = "backing_off"
    ENDING = "ending"
    ENDED = "ended"


@dataclass(slots=True)
class Action:
    """One action of an escalation level, both from 1. Number 0 works out when the level is due."""

    level: int
    number: int
    config: Json = None


@dataclass(slots=True)
class Work:
    """The attempts of one phase of the current visit."""

    phase: Phase = Phase.RUN
    attempt: int = 1
    begun: bool = False
    waited: bool = False
    """The current attempt has parked, and stays open until its resume function reports."""
    parking: Parking | None = None
    signal: Signal | None = None
    retry_at: datetime | None = None
    checking: bool = False
    """What is backing off is the check of the parking's condition, not the handler."""
    failures: int = 0
    failing_since: datetime | None = None
    losses: int = 0
    isolated: bool = False
    kills: int = 0
    action: Action | None = None

    @property
    def label(self) -> str:
        """What tells this work from the visit's others."""
        if self.action is None:
            return self.phase
        return f"{self.phase}:{self.action.level}.{self.action.number}"

    def close_attempt(self) -> None:
        """Move on to the next attempt."""
        self.attempt += 1
        self.waited = self.isolated = False


@dataclass(slots=True)
class Escalations:
    """The timers of a visit that do not end it."""

    counted_from: datetime
    fired: int = 0
    due_at: datetime | None = None
    actions: list[Work] = field(default_factory=list)
    """Those that have yet to run, or are backing off."""
    parked: Work | None = None
    """The visit's run phase, set aside while an action is the instance's work."""


@dataclass(slots=True)
class State(Scope):
    """All that the interpreter knows of an instance. It grows with the graph, not the history."""

    owner: str | None = None
    subject: Subject | None = None
    by: str | None = None
    subject_checked: bool = False
    stage: Stage = Stage.NEW
    node: str = ""
    unread: str = ""
    config: Json = None
    work: Work | None = None
    abandoned: Work | None = None
    """The run phase of a visit that is being, or has been, cleaned up."""
    escalations: Escalations | None = None
    ending: Ending | None = None
    """Set as soon as it is known; clean-up may still come before the instance ends."""
    unfollowed: str | None = None
    """The outcome of a visit that completed as the instance stopped. A retry goes on from it."""
    visits: dict[str, int] = field(default_factory=dict)
    entered: dict[str, datetime] = field(default_factory=dict)
    iterations: dict[str, int] = field(default_factory=dict)
    steps: int = 0
    restarts: int = 0
    now: datetime = _NEVER
    started_at: datetime = _NEVER
    timed_from: datetime = _NEVER
    deadline: datetime | None = None

    @property
    def visit(self) -> int:
        """Which entry into the current node this is, from 1."""
        return self.visits.get(self.node, 0)

    @property
    def status(self) -> Status:
        """Where the instance stands."""
        if self.stage is Stage.ENDED and self.ending:
            return self.ending.status
        waiting = self.stage is Stage.PARKED or self.stage is Stage.BACKING_OFF
        return Status.WAITING if waiting else Status.RUNNING

    @property
    def output(self) -> Json:
        """The result, once the instance has ended."""
        return self.ending.output if self.stage is Stage.ENDED and self.ending else None

    @property
    def failure(self) -> Failure | None:
        """Why the instance failed, if it has."""
        return self.ending.failure if self.stage is Stage.ENDED and self.ending else None


_SNAPSHOT = TypeAdapter(list[State], config=ConfigDict(defer_build=True))


def encode_state(state: State) -> str:
    """Write a snapshot."""
    return _SNAPSHOT.dump_json([state]).decode()


def decode_state(text: str) -> State:
    """Read what `encode_state` wrote."""
    return _SNAPSHOT.validate_json(text)[0]
