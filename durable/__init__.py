"""Durable functions for Python, written as JSON graphs, on PostgreSQL alone."""

from importlib import import_module
from typing import TYPE_CHECKING

# A name is imported when it is first used, so that a command loads only what it needs. A public
# name has two lines: one here for type checkers, and one in the table below.
if TYPE_CHECKING:
    from durable.bridges.holidays import public_holidays as public_holidays
    from durable.client.bulk import BulkResult as BulkResult
    from durable.client.bulk import Verdict as Verdict
    from durable.client.client import Client as Client
    from durable.client.definitions import Definition as Definition
    from durable.client.description import Description as Description
    from durable.client.description import WaitingFor as WaitingFor
    from durable.client.doctor import Checkup as Checkup
    from durable.client.doctor import Diagnosis as Diagnosis
    from durable.client.drafting import Draft as Draft
    from durable.client.instance import Instance as Instance
    from durable.client.overview import Overview as Overview
    from durable.client.publishing import Version as Version
    from durable.client.searching import Page as Page
    from durable.client.sync import SyncClient as SyncClient
    from durable.client.sync import SyncInstance as SyncInstance
    from durable.client.syncing import SyncedFile as SyncedFile
    from durable.client.timeline import Timeline as Timeline
    from durable.client.validating import validate as validate
    from durable.errors import AlreadyDecided as AlreadyDecided
    from durable.errors import ApprovalClosed as ApprovalClosed
    from durable.errors import CodecError as CodecError
    from durable.errors import ConfigurationError as ConfigurationError
    from durable.errors import DatabaseUnavailable as DatabaseUnavailable
    from durable.errors import DefinitionConflict as DefinitionConflict
    from durable.errors import DurableError as DurableError
    from durable.errors import Finding as Finding
    from durable.errors import IdempotencyConflict as IdempotencyConflict
    from durable.errors import InstanceCancelled as InstanceCancelled
    from durable.errors import InstanceEnded as InstanceEnded
    from durable.errors import InstanceFailed as InstanceFailed
    from durable.errors import InvalidGraph as InvalidGraph
    from durable.errors import InvalidInput as InvalidInput
    from durable.errors import InvalidSignature as InvalidSignature
    from durable.errors import LeaseLost as LeaseLost
    from durable.errors import LimitExceeded as LimitExceeded
    from durable.errors import NotAllowed as NotAllowed
    from durable.errors import NotAnApprover as NotAnApprover
    from durable.errors import NotForkable as NotForkable
    from durable.errors import NotRetryable as NotRetryable
    from durable.errors import ReplayMismatch as ReplayMismatch
    from durable.errors import ResultMismatch as ResultMismatch
    from durable.errors import ResultTimeout as ResultTimeout
    from durable.errors import SchemaMismatch as SchemaMismatch
    from durable.errors import UnknownApproval as UnknownApproval
    from durable.errors import UnknownDefinition as UnknownDefinition
    from durable.errors import UnknownHook as UnknownHook
    from durable.errors import UnknownInstance as UnknownInstance
    from durable.errors import UnknownSubject as UnknownSubject
    from durable.errors import UnknownVersion as UnknownVersion
    from durable.graph.builder import Graph as Graph
    from durable.graph.calendars import Calendar as Calendar
    from durable.graph.diff import Diff as Diff
    from durable.graph.failures import FailureCode as FailureCode
    from durable.graph.flags import Flag as Flag
    from durable.graph.retries import RetryPolicy as RetryPolicy
    from durable.graph.tally import ApprovalStage as ApprovalStage
    from durable.graph.tally import Approver as Approver
    from durable.machine.exports import verify as verify
    from durable.machine.records import Failure as Failure
    from durable.machine.records import Signal as Signal
    from durable.machine.records import SignalKind as SignalKind
    from durable.machine.records import Status as Status
    from durable.machine.records import Subject as Subject
    from durable.machine.replay import replay as replay
    from durable.machine.step_runs import StepRun as StepRun
    from durable.machine.step_runs import StepStatus as StepStatus
    from durable.rehearsal.assumptions import Assume as Assume
    from durable.rehearsal.calls import dry_run as dry_run
    from durable.rehearsal.calls import explore as explore
    from durable.rehearsal.results import Assumption as Assumption
    from durable.rehearsal.results import DryInstance as DryInstance
    from durable.rehearsal.results import DryRun as DryRun
    from durable.rehearsal.results import DryStep as DryStep
    from durable.rehearsal.results import EdgeName as EdgeName
    from durable.rehearsal.results import Exploration as Exploration
    from durable.rehearsal.results import Fault as Fault
    from durable.runtime.interventions import Upgrade as Upgrade
    from durable.runtime.pruning import Pruned as Pruned
    from durable.runtime.telemetry.logs import add_log_fields as add_log_fields
    from durable.runtime.triggers.webhooks import HookReceipt as HookReceipt
    from durable.steps.announcements import LifecycleEvent as LifecycleEvent
    from durable.steps.app import App as App
    from durable.steps.context import Context as Context
    from durable.steps.notifications import Notification as Notification
    from durable.steps.quotas import Rate as Rate
    from durable.steps.results import Done as Done
    from durable.steps.results import Fail as Fail
    from durable.steps.results import Listen as Listen
    from durable.steps.results import Retry as Retry
    from durable.steps.results import Wait as Wait
    from durable.steps.step_types import StepType as StepType
    from durable.store.approval_requests import ApprovalRequest as ApprovalRequest
    from durable.store.approval_requests import ApprovalStatus as ApprovalStatus
    from durable.store.approval_requests import AuditAction as AuditAction
    from durable.store.approval_requests import AuditEntry as AuditEntry
    from durable.store.approval_requests import Decision as Decision
    from durable.store.definitions import DefinitionSummary as DefinitionSummary
    from durable.store.instances import InstanceSummary as InstanceSummary
    from durable.store.overview import Bucket as Bucket
    from durable.store.overview import Cause as Cause
    from durable.store.overview import Lane as Lane
    from durable.store.overview import LiveCounts as LiveCounts
    from durable.store.overview import WorkerSummary as WorkerSummary
    from durable.store.sealing import Codec as Codec
    from durable.store.triggers.hooks import Hook as Hook
    from durable.store.triggers.schedules import Schedule as Schedule
    from durable.store.versions import NodeCounts as NodeCounts
    from durable.store.versions import VersionSummary as VersionSummary

_HOMES = {
    "AlreadyDecided": "durable.errors",
    "App": "durable.steps.app",
    "ApprovalClosed": "durable.errors",
    "ApprovalRequest": "durable.store.approval_requests",
    "ApprovalStage": "durable.graph.tally",
    "ApprovalStatus": "durable.store.approval_requests",
    "Approver": "durable.graph.tally",
    "Assume": "durable.rehearsal.assumptions",
    "Assumption": "durable.rehearsal.results",
    "AuditAction": "durable.store.approval_requests",
    "AuditEntry": "durable.store.approval_requests",
    "Bucket": "durable.store.overview",
    "BulkResult": "durable.client.bulk",
    "Calendar": "durable.graph.calendars",
    "Cause": "durable.store.overview",
    "Checkup": "durable.client.doctor",
    "Client": "durable.client.client",
    "Codec": "durable.store.sealing",
    "CodecError": "durable.errors",
    "ConfigurationError": "durable.errors",
    "Context": "durable.steps.context",
    "DatabaseUnavailable": "durable.errors",
    "Decision": "durable.store.approval_requests",
    "Definition": "durable.client.definitions",
    "DefinitionConflict": "durable.errors",
    "DefinitionSummary": "durable.store.definitions",
    "Description": "durable.client.description",
    "Diagnosis": "durable.client.doctor",
    "Diff": "durable.graph.diff",
    "Done": "durable.steps.results",
    "Draft": "durable.client.drafting",
    "DryInstance": "durable.rehearsal.results",
    "DryRun": "durable.rehearsal.results",
    "DryStep": "durable.rehearsal.results",
    "DurableError": "durable.errors",
    "EdgeName": "durable.rehearsal.results",
    "Exploration": "durable.rehearsal.results",
    "Fail": "durable.steps.results",
    "Failure": "durable.machine.records",
    "FailureCode": "durable.graph.failures",
    "Fault": "durable.rehearsal.results",
    "Finding": "durable.errors",
    "Flag": "durable.graph.flags",
    "Graph": "durable.graph.builder",
    "Hook": "durable.store.triggers.hooks",
    "HookReceipt": "durable.runtime.triggers.webhooks",
    "IdempotencyConflict": "durable.errors",
    "Instance": "durable.client.instance",
    "InstanceCancelled": "durable.errors",
    "InstanceEnded": "durable.errors",
    "InstanceFailed": "durable.errors",
    "InstanceSummary": "durable.store.instances",
    "InvalidGraph": "durable.errors",
    "InvalidInput": "durable.errors",
    "InvalidSignature": "durable.errors",
    "Lane": "durable.store.overview",
    "LeaseLost": "durable.errors",
    "LifecycleEvent": "durable.steps.announcements",
    "LimitExceeded": "durable.errors",
    "Listen": "durable.steps.results",
    "LiveCounts": "durable.store.overview",
    "NodeCounts": "durable.store.versions",
    "NotAllowed": "durable.errors",
    "NotAnApprover": "durable.errors",
    "NotForkable": "durable.errors",
    "NotRetryable": "durable.errors",
    "Notification": "durable.steps.notifications",
    "Overview": "durable.client.overview",
    "Page": "durable.client.searching",
    "Pruned": "durable.runtime.pruning",
    "Rate": "durable.steps.quotas",
    "ReplayMismatch": "durable.errors",
    "ResultMismatch": "durable.errors",
    "ResultTimeout": "durable.errors",
    "Retry": "durable.steps.results",
    "RetryPolicy": "durable.graph.retries",
    "Schedule": "durable.store.triggers.schedules",
    "SchemaMismatch": "durable.errors",
    "Signal": "durable.machine.records",
    "SignalKind": "durable.machine.records",
    "Status": "durable.machine.records",
    "StepRun": "durable.machine.step_runs",
    "StepStatus": "durable.machine.step_runs",
    "StepType": "durable.steps.step_types",
    "Subject": "durable.machine.records",
    "SyncClient": "durable.client.sync",
    "SyncInstance": "durable.client.sync",
    "SyncedFile": "durable.client.syncing",
    "Timeline": "durable.client.timeline",
    "UnknownApproval": "durable.errors",
    "UnknownDefinition": "durable.errors",
    "UnknownHook": "durable.errors",
    "UnknownInstance": "durable.errors",
    "UnknownSubject": "durable.errors",
    "UnknownVersion": "durable.errors",
    "Upgrade": "durable.runtime.interventions",
    "Verdict": "durable.client.bulk",
    "Version": "durable.client.publishing",
    "VersionSummary": "durable.store.versions",
    "Wait": "durable.steps.results",
    "WaitingFor": "durable.client.description",
    "WorkerSummary": "durable.store.overview",
    "add_log_fields": "durable.runtime.telemetry.logs",
    "dry_run": "durable.rehearsal.calls",
    "explore": "durable.rehearsal.calls",
    "public_holidays": "durable.bridges.holidays",
    "replay": "durable.machine.replay",
    "validate": "durable.client.validating",
    "verify": "durable.machine.exports",
}

if not TYPE_CHECKING:  # A type checker that saw `__getattr__` would accept any misspelt name.
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_HOMES[name]), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
