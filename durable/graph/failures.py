"""Why an attempt or an instance failed."""

from enum import StrEnum


class FailureCode(StrEnum):
    """The engine's own failure codes. A handler may fail with any other string."""

    EXCEPTION = "exception"
    ENDED_BY_GRAPH = "ended_by_graph"
    INVALID_REFERENCE = "invalid_reference"
    INVALID_CONFIG = "invalid_config"
    INVALID_OUTPUT = "invalid_output"
    TYPE_MISMATCH = "type_mismatch"
    UNKNOWN_OUTCOME = "unknown_outcome"
    STEP_TIMEOUT = "step_timeout"
    INSTANCE_TIMEOUT = "instance_timeout"
    STEP_LIMIT_EXCEEDED = "step_limit_exceeded"
    PAYLOAD_TOO_LARGE = "payload_too_large"
    LEASE_EXPIRED = "lease_expired"
    SUBJECT_MISSING = "subject_missing"
    AUTHORIZATION_DENIED = "authorization_denied"
    NO_APPROVERS = "no_approvers"
    UNKNOWN_DEFINITION = "unknown_definition"
    START_REFUSED = "start_refused"
    DEPTH_EXCEEDED = "depth_exceeded"
    ADAPTER_MISSING = "adapter_missing"
    CHILD_CANCELLED = "child_cancelled"
    COMPENSATION_FAILED = "compensation_failed"


class EvaluationError(Exception):
    """A value or condition could not be evaluated, so its step must fail."""

    def __init__(self, code: FailureCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
