"""Why an attempt or an instance failed."""

from enum import StrEnum


class FailureCode(StrEnum):
    """The engine's own failure codes. A handler may fail with any other string."""

    EXCEPTION = "exception"
    """A handler raised. It is retried."""
    ENDED_BY_GRAPH = "ended_by_graph"
    """The instance reached an `end` whose `status` is `failed`."""
    INVALID_REFERENCE = "invalid_reference"
    """A path has no value, and its reference has no default."""
    INVALID_CONFIG = "invalid_config"
    """The resolved config does not fit the step type, or a handler misused its context."""
    INVALID_OUTPUT = "invalid_output"
    """What a handler or a `once` returned cannot be stored, or does not fit its type."""
    TYPE_MISMATCH = "type_mismatch"
    """A value cannot be ordered, read as a duration, or written to its field."""
    UNKNOWN_OUTCOME = "unknown_outcome"
    """The step's outcome has no edge."""
    STEP_TIMEOUT = "step_timeout"
    """An attempt outlasted its `timeout`. It is retried."""
    INSTANCE_TIMEOUT = "instance_timeout"
    """`settings.timeout` has passed."""
    STEP_LIMIT_EXCEEDED = "step_limit_exceeded"
    """The instance went past `settings.limits.max_steps`, or its pure nodes read too much."""
    PAYLOAD_TOO_LARGE = "payload_too_large"
    """A value is past its size limit."""
    LEASE_EXPIRED = "lease_expired"
    """The worker died or froze. The step runs again, unless it keeps killing its process."""
    SUBJECT_MISSING = "subject_missing"
    """The instance has no subject, or its record has gone."""
    AUTHORIZATION_DENIED = "authorization_denied"
    """The authorizer refused the step."""
    NO_APPROVERS = "no_approvers"
    """An approval or a reassignment has too few people to ask."""
    UNKNOWN_DEFINITION = "unknown_definition"
    """A child's definition does not exist."""
    START_REFUSED = "start_refused"
    """A child or a restart was refused, as for bad input."""
    DEPTH_EXCEEDED = "depth_exceeded"
    """Children nest more than 16 deep."""
    ADAPTER_MISSING = "adapter_missing"
    """The worker's app lacks what the step needs, such as a notifier or calendar. It is retried."""
    CHILD_CANCELLED = "child_cancelled"
    """A child that the step waited for was cancelled."""
    COMPENSATION_FAILED = "compensation_failed"
    """A compensation failed, so the instance stopped half undone."""


class EvaluationError(Exception):
    """A value or condition could not be evaluated, so its step must fail."""

    def __init__(self, code: FailureCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
