# Written by `make stubs` from the async classes. Change those, not this file.

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Self, TypeVar, overload

from durable.client.approvals import UserId
from durable.client.arguments import SubjectLike
from durable.client.description import Description
from durable.client.searching import Page
from durable.graph.reading import GraphLike
from durable.machine.events import Event
from durable.machine.step_runs import StepRun
from durable.steps.app import App
from durable.steps.results import Correlation, DurationLike
from durable.store.approval_requests import ApprovalRequest
from durable.store.database import Connection
from durable.store.definitions import Version
from durable.store.instances import InstanceSummary

_T = TypeVar("_T")

class SyncClient:
    app: App | None
    def __init__(
        self,
        url: str | None = None,
        *,
        app: App | None = None,
        owner: str | None = None,
        schema: str = "durable",
    ) -> None: ...
    @property
    def owner(self) -> str | None: ...
    @property
    def approvals(self) -> SyncApprovals: ...
    def for_owner(self, owner: str) -> SyncClient: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_: object) -> None: ...
    def close(self) -> None: ...
    def migrate(self) -> list[int]: ...
    def publish(
        self, key: str, graph: GraphLike, *, subject_type: str | None = None
    ) -> Version: ...
    def start(
        self,
        key: str,
        input: object = None,
        *,
        idempotency_key: str | None = None,
        subject: SubjectLike | None = None,
        by: str | None = None,
        priority: int = 0,
        conn: Connection | None = None,
    ) -> SyncInstance: ...
    def start_many(
        self,
        key: str,
        inputs: Iterable[object],
        *,
        by: str | None = None,
        priority: int = 0,
        conn: Connection | None = None,
    ) -> list[SyncInstance]: ...
    @overload
    def run(
        self,
        key: str,
        input: object = None,
        *,
        returns: type[_T],
        timeout: DurationLike | None = None,
        inline: bool = False,
        idempotency_key: str | None = None,
        subject: SubjectLike | None = None,
        by: str | None = None,
        priority: int = 0,
    ) -> _T: ...
    @overload
    def run(
        self,
        key: str,
        input: object = None,
        *,
        returns: Any = None,
        timeout: DurationLike | None = None,
        inline: bool = False,
        idempotency_key: str | None = None,
        subject: SubjectLike | None = None,
        by: str | None = None,
        priority: int = 0,
    ) -> Any: ...
    def start_inline(
        self,
        key: str,
        input: object = None,
        *,
        idempotency_key: str | None = None,
        subject: SubjectLike | None = None,
        by: str | None = None,
        priority: int = 0,
    ) -> SyncInstance: ...
    def emit(
        self,
        event: str,
        payload: object = None,
        *,
        correlation: Correlation | None = None,
        subject: SubjectLike | None = None,
        idempotency_key: str | None = None,
        by: str | None = None,
        conn: Connection | None = None,
    ) -> bool: ...
    def emit_many(
        self, events: Iterable[Mapping[str, Any]], *, conn: Connection | None = None
    ) -> int: ...
    def touch(self, subject: SubjectLike, *, conn: Connection | None = None) -> None: ...
    def instance(self, id: str) -> SyncInstance: ...
    def instances(
        self,
        *,
        definition: str | None = None,
        status: str | None = None,
        subject: SubjectLike | None = None,
        parent: str | None = None,
        failure_code: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> Page[InstanceSummary]: ...

class SyncApprovals:
    def pending(
        self, *, user: UserId, limit: int = 100, cursor: str | None = None
    ) -> Page[ApprovalRequest]: ...
    def get(self, id: str) -> ApprovalRequest: ...
    def for_instance(
        self, instance_id: str, *, limit: int = 100, cursor: str | None = None
    ) -> Page[ApprovalRequest]: ...
    def decide(
        self,
        id: str,
        *,
        user: UserId,
        approve: bool,
        comment: str | None = None,
        stage: int | None = None,
    ) -> ApprovalRequest: ...
    def cancel(self, id: str, *, by: UserId | None = None, reason: str | None = None) -> bool: ...

class SyncInstance:
    id: str
    @overload
    def result(self, timeout: DurationLike | None = None, *, returns: type[_T]) -> _T: ...
    @overload
    def result(self, timeout: DurationLike | None = None, *, returns: Any = None) -> Any: ...
    def describe(self) -> Description: ...
    def steps(self) -> list[StepRun]: ...
    def history(self) -> list[Event]: ...
    def signal(
        self,
        event: str,
        payload: object = None,
        *,
        idempotency_key: str | None = None,
        conn: Connection | None = None,
    ) -> None: ...
    def cancel(self, reason: str | None = None) -> bool: ...
    def terminate(self) -> bool: ...
    def retry(self) -> None: ...
