# Written by `make stubs` from the async classes. Change those, not this file.

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack, overload

from durable.client.approvals import UserId
from durable.client.arguments import SubjectLike
from durable.client.bulk import BulkResult, Verdict
from durable.client.definitions import Definition, Side, VersionName
from durable.client.description import Description
from durable.client.doctor import Checkup
from durable.client.drafting import Draft
from durable.client.folder_sync import SyncedFile
from durable.client.overview import Overview
from durable.client.paging import Page
from durable.client.publishing import Version
from durable.client.searching import Filters
from durable.client.timeline import Timeline
from durable.dry_runs.results import DryRun, Exploration
from durable.dry_runs.scenario import Given
from durable.errors import Finding
from durable.graph.diff import Diff
from durable.graph.reading import GraphLike
from durable.machine.events import Event
from durable.machine.step_runs import StepRun
from durable.payloads import Json
from durable.runtime.operations.interventions import Upgrade
from durable.runtime.operations.pruning import Pruned
from durable.runtime.operations.retention import AgesLike
from durable.runtime.triggers.webhooks import HookReceipt
from durable.steps.app import App
from durable.steps.results import Correlation, DurationLike
from durable.store.approval_requests import ApprovalRequest
from durable.store.database import Connection
from durable.store.definitions import DefinitionStatus, DefinitionSummary
from durable.store.instances import InstanceSummary
from durable.store.overlays import NodeCounts
from durable.store.triggers.hooks import Hook
from durable.store.triggers.refusals import Refusal
from durable.store.triggers.schedules import Schedule
from durable.store.versions import VersionSummary

_T = TypeVar("_T")

class SyncClient:
    def instances(
        self, *, limit: int = 100, cursor: str | None = None, **filters: Unpack[Filters]
    ) -> Page[InstanceSummary]: ...
    def retry_many(self, *, by: str | None = None, **filters: Unpack[Filters]) -> BulkResult: ...
    def cancel_many(
        self, reason: str | None = None, *, by: str | None = None, **filters: Unpack[Filters]
    ) -> BulkResult: ...
    def upgrade_many(
        self, to: int | Version, *, by: str | None = None, **filters: Unpack[Filters]
    ) -> BulkResult: ...
    def verify_many(
        self, *, against: GraphLike | None = None, **filters: Unpack[Filters]
    ) -> Iterator[Verdict]: ...
    def prune(self, older_than: AgesLike, *, dry_run: bool = False) -> Pruned: ...
    def doctor(self, *, patience: DurationLike = "1m") -> Checkup: ...
    def schedules(self) -> list[Schedule]: ...
    def refusals(self, definition: str | None = None, *, limit: int = 100) -> list[Refusal]: ...
    def unsubscribe(self, topic: str) -> int: ...
    def overview(self, window: DurationLike = "24h") -> Overview: ...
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
    @property
    def definitions(self) -> SyncDefinitions: ...
    @property
    def hooks(self) -> SyncWebhooks: ...
    @property
    def owners(self) -> SyncOwners: ...
    def for_owner(self, owner: str) -> SyncClient: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_: object) -> None: ...
    def close(self) -> None: ...
    def migrate(self) -> list[int]: ...
    def publish(
        self, key: str, graph: GraphLike, *, subject_type: str | None = None, by: str | None = None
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
        delay: DurationLike | datetime | None = None,
        conn: Connection | None = None,
    ) -> SyncInstance: ...
    def start_many(
        self,
        key: str,
        inputs: Iterable[object],
        *,
        by: str | None = None,
        priority: int = 0,
        delay: DurationLike | datetime | None = None,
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

class SyncDefinitions:
    def create(
        self,
        key: str,
        graph: GraphLike,
        *,
        name: str | None = None,
        description: str | None = None,
        subject_type: str | None = None,
    ) -> Draft: ...
    def save_draft(
        self,
        key: str,
        graph: GraphLike,
        *,
        checksum: str | None = None,
        name: str | None = None,
        description: str | None = None,
    ) -> Draft: ...
    def discard_draft(self, key: str, *, checksum: str | None = None) -> bool: ...
    def import_(
        self, template: Mapping[str, Any] | Path, *, key: str | None = None, replace: bool = False
    ) -> Draft: ...
    def resolve(self, key: str, values: Iterable[str]) -> Draft: ...
    def validate(self, key: str) -> list[Finding]: ...
    def publish(
        self, key: str, *, checksum: str | None = None, by: str | None = None
    ) -> Version: ...
    def get(self, key: str) -> Definition: ...
    def versions(self, key: str) -> list[VersionSummary]: ...
    def retire(self, key: str) -> bool: ...
    def activate(self, key: str) -> bool: ...
    def diff(self, key: str, old: Side | None = None, new: Side | None = None) -> Diff: ...
    def export(self, key: str, version: VersionName | None = None) -> dict[str, Json]: ...
    def overlay(self, key: str, version: int | None = None) -> dict[str, NodeCounts]: ...
    def dry_run(
        self,
        key: str,
        input: object = None,
        *,
        version: VersionName | None = None,
        timeout: DurationLike = ...,
        **given: Unpack[Given],
    ) -> DryRun: ...
    def explore(
        self,
        key: str,
        input: object = None,
        *,
        version: VersionName | None = None,
        timeout: DurationLike = ...,
        **given: Unpack[Given],
    ) -> Exploration: ...
    def sync(self, folder: Path) -> list[SyncedFile]: ...
    def list(
        self, *, status: DefinitionStatus | None = None, limit: int = 100, cursor: str | None = None
    ) -> Page[DefinitionSummary]: ...

class SyncWebhooks:
    def get(self, key: str) -> Hook: ...
    def rotate_id(self, key: str) -> Hook: ...
    def rotate_secret(self, key: str, secret: str | None = None) -> Hook: ...
    def receive(self, id: str, body: bytes, headers: Mapping[str, str]) -> HookReceipt: ...

class SyncOwners:
    def pause(self, owner: str) -> bool: ...
    def resume(self, owner: str) -> bool: ...
    def paused(self) -> list[str]: ...
    def export(self, owner: str) -> Iterator[dict[str, Json]]: ...
    def erase(self, owner: str) -> int: ...

class SyncInstance:
    id: str
    @overload
    def result(self, timeout: DurationLike | None = None, *, returns: type[_T]) -> _T: ...
    @overload
    def result(self, timeout: DurationLike | None = None, *, returns: Any = None) -> Any: ...
    def describe(self) -> Description: ...
    def steps(self, *, limit: int | None = None, cursor: str | None = None) -> Page[StepRun]: ...
    def timeline(self, *, whole: bool = False) -> Timeline: ...
    def history(self, *, limit: int | None = None, cursor: str | None = None) -> Page[Event]: ...
    def graph(self) -> dict[str, Json]: ...
    def export(self) -> dict[str, Json]: ...
    def verify(self, *, against: GraphLike | None = None) -> None: ...
    def signal(
        self,
        event: str,
        payload: object = None,
        *,
        idempotency_key: str | None = None,
        by: str | None = None,
        conn: Connection | None = None,
    ) -> None: ...
    def cancel(self, reason: str | None = None, *, by: str | None = None) -> bool: ...
    def terminate(self, *, by: str | None = None) -> bool: ...
    def pause(self, *, by: str | None = None) -> bool: ...
    def resume(self, *, by: str | None = None) -> bool: ...
    def retry(self, *, by: str | None = None) -> None: ...
    def fork(
        self,
        node: str,
        *,
        visit: int = 1,
        version: int | Version | None = None,
        by: str | None = None,
    ) -> SyncInstance: ...
    def upgrade(self, version: int | Version, *, by: str | None = None) -> Upgrade: ...
