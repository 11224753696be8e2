"""What the interpreter asks for next. An instance runs one step at a time, so there is one."""

from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

from durable.machine.records import Ending, Parking, SignalKind

DEADLINE = "deadline"
"""The fact that holds the whole instance's deadline, and the key of the alarm for it."""

SUBJECT_OWNER = "subject_owner"
"""What an instance reads first: that its subject exists and may be its own, and whose it is."""


@dataclass(frozen=True, slots=True)
class Read:
    """Read a fact from the world, and answer with `FactRead` or `StepFailed`."""

    fact: str


@dataclass(frozen=True, slots=True)
class Refold:
    """The snapshot left out the visits that must now be undone. Fold the whole history instead."""


@dataclass(frozen=True, slots=True)
class Execute:
    """Run the attempt that `state.work` describes, and answer with its report.

    With `alone`, first record `StepIsolated` and run nothing else in the process.
    """

    alone: bool = False


@dataclass(frozen=True, slots=True)
class Alarm:
    """A moment at which a sleeping instance must be looked at again."""

    due_at: datetime
    kind: SignalKind
    key: str | None = None
    """`DEADLINE`, an escalation's level, or the label of an action that is to be retried."""


@dataclass(frozen=True, slots=True)
class Sleep:
    """Wait for the parking's events or the first alarm, and answer with what `wake` gives."""

    parking: Parking | None
    alarms: tuple[Alarm, ...]


@dataclass(frozen=True, slots=True)
class Finish:
    """Commit this ending, with the event `Ended`; or restart, or answer with `StepFailed`."""

    ending: Ending


Command: TypeAlias = Read | Refold | Execute | Sleep | Finish
