"""Durable functions for Python, written as JSON graphs, on PostgreSQL alone."""

from durable.client.client import Client
from durable.client.description import Description, WaitingFor
from durable.client.instance import Instance
from durable.client.searching import Page
from durable.client.validating import validate
from durable.errors import (
    ConfigurationError,
    DatabaseUnavailable,
    DurableError,
    Finding,
    IdempotencyConflict,
    InstanceCancelled,
    InstanceEnded,
    InstanceFailed,
    InvalidGraph,
    InvalidInput,
    LeaseLost,
    LimitExceeded,
    NotRetryable,
    ReplayMismatch,
    ResultMismatch,
    ResultTimeout,
    SchemaMismatch,
    UnknownDefinition,
    UnknownInstance,
    UnknownSubject,
)
from durable.graph.calendars import Calendar
from durable.graph.failures import FailureCode
from durable.graph.retries import RetryPolicy
from durable.machine.records import Failure, Signal, SignalKind, Status, Subject
from durable.machine.replay import replay
from durable.machine.step_runs import StepRun, StepStatus
from durable.steps.announcements import LifecycleEvent
from durable.steps.app import App
from durable.steps.context import Context
from durable.steps.results import Done, Fail, Listen, Retry, Wait
from durable.steps.step_types import StepType
from durable.store.definitions import Version
from durable.store.instances import InstanceSummary

__all__ = [
    "App",
    "Calendar",
    "Client",
    "ConfigurationError",
    "Context",
    "DatabaseUnavailable",
    "Description",
    "Done",
    "DurableError",
    "Fail",
    "Failure",
    "FailureCode",
    "Finding",
    "IdempotencyConflict",
    "Instance",
    "InstanceCancelled",
    "InstanceEnded",
    "InstanceFailed",
    "InstanceSummary",
    "InvalidGraph",
    "InvalidInput",
    "LeaseLost",
    "LifecycleEvent",
    "LimitExceeded",
    "Listen",
    "NotRetryable",
    "Page",
    "ReplayMismatch",
    "ResultMismatch",
    "ResultTimeout",
    "Retry",
    "RetryPolicy",
    "SchemaMismatch",
    "Signal",
    "SignalKind",
    "Status",
    "StepRun",
    "StepStatus",
    "StepType",
    "Subject",
    "UnknownDefinition",
    "UnknownInstance",
    "UnknownSubject",
    "Version",
    "Wait",
    "WaitingFor",
    "replay",
    "validate",
]
