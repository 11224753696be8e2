"""How the app answers an error, whether it is the library's, FastAPI's or the host's."""

import html
from http.client import responses

from fastapi.exceptions import RequestValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from durable.errors import DurableError
from durable.web.headers import HEADERS
from durable.web.problems import ErrorBody, Refusal, problem_of

FORESEEN = (DurableError, Refusal, HTTPException, RequestValidationError, ClientDisconnect)
"""Starlette answers any other error too, but then raises it again for the server to log."""

_MOST_MISTAKES = 5
# For a browser that has not been let in, and so cannot fetch the dashboard's stylesheet either.
_PAGE = """<!doctype html><html lang="en" style="color-scheme: light dark"><title>{0}</title>
<meta name="viewport" content="width=device-width">
<body style="font: 16px/1.5 system-ui; margin: 20vh auto; max-width: 32em; padding: 1em">
<h1>{0}</h1><p>{1}</p>"""


async def answer(request: Request, error: Exception) -> Response:
    """Answer a request with an error: as a page for a browser, and otherwise as JSON."""
    error = as_ours(error)
    problem = problem_of(error)
    # An unforeseen error is answered outside all middleware, so the headers are added here too.
    headers = {**HEADERS, **(error.headers if isinstance(error, Refusal) else {})}
    path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    if "text/html" in request.headers.get("accept", "") and not path.startswith("/api/"):
        page = _PAGE.format(_phrase(problem.status), html.escape(problem.message))
        return Response(page, problem.status, headers, "text/html")
    return Response(to_json(ErrorBody(problem)), problem.status, headers, "application/json")


def as_ours(error: Exception) -> Exception:
    """Return an error of the framework's as a `Refusal`, and any other as it is."""
    match error:
        case RequestValidationError():
            mistakes = (
                f"{'.'.join(f'{part!s:.60}' for part in mistake['loc'])}: {mistake['msg']}."
                for mistake in error.errors()[:_MOST_MISTAKES]
            )
            return Refusal(422, "invalid_input", " ".join(mistakes))
        case ClientDisconnect():
            return Refusal(400, "bad_request", "The sender left before the end of the body.")
        case HTTPException(status_code=404, detail="Not Found"):
            code = "not_found"
            message = "Nothing is at this address. /api/v1/openapi.json lists them."
        case HTTPException(status_code=405):
            code, message = "method_not_allowed", "Read with GET, and make changes with POST."
        case HTTPException(status_code=413):  # The host's own limit.
            code, message = "limit_exceeded", error.detail
        case HTTPException():
            code, message = _phrase(error.status_code).lower().replace(" ", "_"), error.detail
        case _:
            return error
    refusal = Refusal(error.status_code, code, str(message), error.headers)
    refusal.__cause__ = error
    return refusal


def _phrase(status: int) -> str:
    return responses.get(status, "Refused")
