"""The status, code and message with which every error is answered. It needs no web framework."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from durable import errors, payloads
from durable.errors import DurableError, Finding, InstanceFailed, InvalidGraph
from durable.machine.records import Failure

log = logging.getLogger("durable.web")

# An error takes the status of its nearest base. Any other is one that the state of things refuses.
_STATUSES: dict[type, int] = {
    errors.InvalidSignature: 401,
    errors.NotAllowed: 403,
    errors.NotAnApprover: 403,
    LookupError: 404,
    errors.InvalidGraph: 422,
    errors.InvalidInput: 422,
    errors.ConfigurationError: 500,
    errors.DatabaseUnavailable: 503,
    errors.SchemaMismatch: 503,
}
_CONFLICT = 409


@dataclass(frozen=True, slots=True)
class Problem:
    """Why a request was refused. Programs go by `code`.

    `findings` are for `invalid_graph`, and `failure` is for `instance_failed`.
    """

    status: int
    code: str
    message: str
    findings: list[Finding] = field(default_factory=list)
    failure: Failure | None = None


@dataclass(frozen=True, slots=True)
class ErrorBody:
    """The body of every answer with a status of 400 or more."""

    error: Problem


class Refusal(Exception):
    """A refusal that is about HTTP itself, and so has no `DurableError`."""

    def __init__(
        self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.headers = headers or {}


def problem_of(error: Exception) -> Problem:
    """Return what a caller is told of an error. A fault of the server's is only logged."""
    (status, code), message = _describe(error), str(error)
    if status >= 500:
        log.error("A request could not be answered.", exc_info=error)
        # Its own message may name hosts, users and files, which are no business of a tenant's.
        message = "The server could not answer. Its log has the cause."
    problem = Problem(status, code, payloads.storable(message))
    if isinstance(error, InvalidGraph):
        return replace(problem, findings=error.findings)
    if isinstance(error, InstanceFailed):
        return replace(problem, failure=Failure(error.code, error.message, error.details))
    return problem


def _describe(error: Exception) -> tuple[int, str]:
    if isinstance(error, Refusal):
        return error.status, error.code
    if isinstance(error, DurableError):
        known = (_STATUSES[base] for base in type(error).__mro__ if base in _STATUSES)
        return next(known, _CONFLICT), re.sub(r"(?<=.)(?=[A-Z])", "_", type(error).__name__).lower()
    return 500, "internal_error"
