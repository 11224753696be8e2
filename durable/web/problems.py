"""The status, code and message with which every error is answered."""

import html
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from durable import errors, payloads
from durable.errors import DurableError, Finding, InstanceFailed, InvalidGraph
from durable.machine.records import Failure
from durable.web.headers import HEADERS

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
_MOST_MISTAKES = 5
# For a browser that has not been let in, and so cannot fetch the dashboard's stylesheet either.
_PAGE = """<!doctype html><html lang="en" style="color-scheme: light dark"><title>{0}</title>
<meta name="viewport" content="width=device-width">
<body style="font: 16px/1.5 system-ui; margin: 20vh auto; max-width: 32em; padding: 1em">
<h1>{0}</h1><p>{1}</p>"""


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


class Refusal(HTTPException):
    """A refusal that is about HTTP itself, and so has no `DurableError`."""

    def __init__(
        self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status, message, headers)
        self.code = code


def problem_of(error: Exception) -> Problem:
    """Return what a caller is told of an error. A fault of the server's is only logged."""
    status, code, message = _describe(error)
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


async def answer(request: Request, error: Exception) -> Response:
    """Answer a request with an error."""
    problem = problem_of(error)
    # An unforeseen error is answered outside all middleware, so the headers are added here too.
    headers = {**HEADERS, **((isinstance(error, HTTPException) and error.headers) or {})}
    if "text/html" in request.headers.get("accept", "") and "/api/" not in request.scope["path"]:
        page = _PAGE.format(HTTPStatus(problem.status).phrase, html.escape(problem.message))
        return Response(page, problem.status, headers, "text/html")
    return Response(to_json(ErrorBody(problem)), problem.status, headers, "application/json")


def _describe(error: Exception) -> tuple[int, str, str]:
    match error:
        case DurableError():
            known = (_STATUSES[base] for base in type(error).__mro__ if base in _STATUSES)
            code = re.sub(r"(?<=.)(?=[A-Z])", "_", type(error).__name__).lower()
            return next(known, _CONFLICT), code, str(error)
        case RequestValidationError():
            mistakes = (
                f"{'.'.join(f'{part!s:.60}' for part in mistake['loc'])}: {mistake['msg']}."
                for mistake in error.errors()[:_MOST_MISTAKES]
            )
            return 422, "invalid_input", " ".join(mistakes)
        case Refusal():
            return error.status_code, error.code, error.detail
        case HTTPException(status_code=404, detail="Not Found"):
            return 404, "not_found", "Nothing is at this address. /api/v1/openapi.json lists them."
        case HTTPException(status_code=405):
            return 405, "method_not_allowed", "Read with GET, and make changes with POST."
        case HTTPException():
            return error.status_code, HTTPStatus(error.status_code).name.lower(), str(error.detail)
    return 500, "internal_error", ""
