"""A request for approval, as it is read from the store."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from durable.graph.tally import ApprovalStage
from durable.machine.records import Subject
from durable.payloads import Json


class ApprovalStatus(StrEnum):
    """Where a request stands. Once it has closed, this is the outcome of its step."""

    OPEN = "open"
    APPROVED = "approved"
    REJECTED = "rejected"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


class AuditAction(StrEnum):
    """What can happen to a request."""

    REQUESTED = "requested"
    APPROVED = "approved"
    REJECTED = "rejected"
    REASSIGNED = "reassigned"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    REOPENED = "reopened"


@dataclass(frozen=True, slots=True)
class AuditEntry:
    """One thing that happened to a request: who did it, when and why."""

    at: datetime
    action: AuditAction
    stage: int
    user: str | None
    comment: str | None
    approvers: list[str]
    """Who was asked, if the action is `requested`, `reassigned` or `reopened`."""


@dataclass(frozen=True, slots=True)
class Decision:
    """One approver's answer."""

    user: str
    approved: bool
    comment: str | None
    at: datetime
    stage: int


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    """What one visit to an `approval` asks. `title` and `data` are as they were when it opened."""

    id: str
    instance_id: str
    definition: str
    node: str
    owner: str | None
    subject: Subject | None
    started_by: str | None
    title: str | None
    data: Json
    status: ApprovalStatus
    created_at: datetime
    expires_at: datetime | None
    closed_at: datetime | None
    stage: int
    """The stage that it has reached, from 1."""
    stages: list[ApprovalStage]
    approvers: list[str]
    """The users who may decide now."""
    decisions: list[Decision]
    trail: list[AuditEntry]
    """All that has happened to it, oldest first."""
