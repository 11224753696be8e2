"""The state that a history folds into, and its snapshot."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum

from pydantic import ConfigDict, TypeAdapter

from durable.graph.scope import Scope
from durable.machine.records import (
    Ending,
    Failure,
    Origin,
    Parking,
    Phase,
    Signal,
    Status,
    Subject,
)
from durable.payloads import Json

_NEVER = datetime.min.replace(tzinfo=UTC)
_PLAIN_START = Origin()
_UNDOS_IN_A_SNAPSHOT = 32


class Stage(StrEnum):
    """What the instance needs before it can go on."""

    NEW = "new"
    READING = "reading"
    ATTEMPTING = "attempting"
    PARKED = "parked"
    BACKING_OFF = "backing_off"
    REFOLDING = "refolding"
    HALTED = "halted"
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
    """How often its worker was lost. `kills` counts those while it ran `isolated`."""
    isolated: bool = False
    kills: int = 0
    action: Action | None = None
    skips_hook: bool = False
    """The cancel hook has failed for good. All that is left is to learn of the visit's effects."""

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

    def afresh(self) -> "Work":
        """Return the same work with a new retry budget. A failed resume gets its signal again."""
        return Work(self.phase, self.attempt, True, parking=self.parking, signal=self.signal)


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


@dataclass(frozen=True, slots=True)
class Undo:
    """A visit to compensate, with what its compensation reads, as that was after the visit."""

    node: str
    visit: int
    children: bool = False
    """It is undone by its children's compensations, not by one of its own."""
    outputs: dict[str, Json] = field(default_factory=dict)
    errors: dict[str, Json] = field(default_factory=dict)
    vars: dict[str, Json] | None = None


@dataclass(slots=True)
class State(Scope):
    """All that the interpreter knows of an instance."""

    owner: str | None = None
    subject: Subject | None = None
    by: str | None = None
    origin: Origin = _PLAIN_START
    subject_checked: bool = False
    paused: bool = False
    cancelled: bool = False
    terminated: bool = False
    upgrade_refusal: str | None = None
    stage: Stage = Stage.NEW
    node: str = ""
    unread: str = ""
    """The fact that it needs while it is READING."""
    config: Json = None
    work: Work | None = None
    abandoned: Work | None = None
    """The work that is being cleaned up after, or that a retry would take up again."""
    escalations: Escalations | None = None
    ending: Ending | None = None
    """Set as soon as it is known; clean-up may still come before the instance ends."""
    unfollowed: str | None = None
    """The outcome of a visit that completed as the instance stopped. A retry goes on from it."""
    children_undoable: bool = False
    undos: list[Undo] = field(default_factory=list)
    undos_left_out: bool = False
    """There are earlier ones, which only the history holds."""
    undoing: Undo | None = None
    cause: Ending | None = None
    """The ending that compensation began for. `ending` differs if a compensation has failed."""
    visits: dict[str, int] = field(default_factory=dict)
    entered: dict[str, datetime] = field(default_factory=dict)
    iterations: dict[str, int] = field(default_factory=dict)
    steps: int = 0
    now: datetime = _NEVER
    started_at: datetime = _NEVER
    timed_from: datetime = _NEVER
    """When `settings.timeout` began to count: at the start, or at the latest retry."""
    deadline: datetime | None = None

    @property
    def visit(self) -> int:
        """Which entry into the current node this is, from 1."""
        return self.undoing.visit if self.undoing else self.visits.get(self.node, 0)

    @property
    def hears_since(self) -> datetime:
        """How far back its waits look for events, unless they say otherwise."""
        return self.origin.since or self.started_at

    @property
    def begun(self) -> bool:
        """Whether a handler has been given the current config."""
        work = self.work
        return work is not None and (work.begun or work.action is not None or self.cleaning_up)

    @property
    def winding_down(self) -> bool:
        """Whether it is cleaning up or compensating, which nothing but `terminate` interrupts."""
        return self.cause is not None or self.cleaning_up

    @property
    def cleaning_up(self) -> bool:
        """Whether its work is an abandoned visit's cancel hook."""
        return self.work is not None and self.work.phase is Phase.CANCEL

    @property
    def undoable(self) -> bool:
        """Whether any visit has yet to be compensated."""
        return bool(self.undos or self.undos_left_out or self.undoing)

    @property
    def status(self) -> Status:
        """Where the instance stands."""
        if self.stage is Stage.ENDED and self.ending:
            return self.ending.status
        if self.paused:
            return Status.PAUSED
        return Status.WAITING if self.waiting else Status.RUNNING

    @property
    def waiting(self) -> bool:
        """Whether its work is parked or backing off, paused or not."""
        return self.stage is Stage.PARKED or self.stage is Stage.BACKING_OFF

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
    """Write a snapshot. Until compensation begins, it grows with the graph and not the history."""
    if len(state.undos) > _UNDOS_IN_A_SNAPSHOT and state.cause is None:
        state = replace(state, undos=[], undos_left_out=True)
    return _SNAPSHOT.dump_json([state]).decode()


def decode_state(text: str) -> State:
    """Read what `encode_state` wrote."""
    return _SNAPSHOT.validate_json(text)[0]
