"""The lifecycle events that `app.on` listens to."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from durable.machine.records import Subject
from durable.payloads import Json


class Occasion(StrEnum):
    """The names that `app.on` takes."""

    INSTANCE_STARTED = "instance.started"
    INSTANCE_COMPLETED = "instance.completed"
    INSTANCE_FAILED = "instance.failed"
    INSTANCE_CANCELLED = "instance.cancelled"
    STEP_COMPLETED = "step.completed"
    STEP_WAITING = "step.waiting"
    STEP_FAILED = "step.failed"
    ESCALATION_FIRED = "escalation.fired"
    APPROVAL_REQUESTED = "approval.requested"
    APPROVAL_DECIDED = "approval.decided"
    APPROVAL_CLOSED = "approval.closed"


@dataclass(frozen=True, slots=True)
class LifecycleEvent:
    """What a listener is called with. If it is called twice for one event, `id` is the same."""

    id: str
    name: Occasion
    at: datetime
    instance_id: str
    definition: str
    owner: str | None
    subject: Subject | None
    node: str | None
    data: dict[str, Json]
