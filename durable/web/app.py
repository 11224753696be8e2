"""The API and the dashboard as one ASGI app."""

from collections.abc import Collection

from fastapi import FastAPI
from starlette.middleware import Middleware

from durable.client.client import Client
from durable.errors import ConfigurationError
from durable.web import api, dashboard
from durable.web.access import Authenticate, Gate
from durable.web.dashboard.traces import check_trace_url
from durable.web.envelope import Envelope
from durable.web.errors import FORESEEN, answer


def create_app(
    client: Client,
    *,
    authenticate: Authenticate,
    trusted_origins: Collection[str] = (),
    trace_url: str | None = None,
) -> FastAPI:
    """Return the API and the dashboard, to serve or to mount under any prefix.

    `authenticate(request)`, plain or async, returns the request's `Caller`, or None to refuse it.
    Pages at `trusted_origins`, such as "https://builder.example", may make changes too.
    `trace_url`, such as "https://jaeger.example/trace/{trace_id}", links instances to their traces.
    Give the client its app, so that graphs can be validated. Closing it is the host's part.
    """
    if not isinstance(client, Client):
        raise ConfigurationError(f"create_app takes a durable.Client, not {client!r:.60}.")
    if not callable(authenticate):
        raise ConfigurationError("authenticate must be a function from a request to a Caller.")
    if isinstance(trusted_origins, str) or not all("://" in o for o in trusted_origins):
        raise ConfigurationError('trusted_origins is a list such as ["https://builder.example"].')
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        middleware=[
            Middleware(Envelope),
            Middleware(Gate, client, authenticate, frozenset(trusted_origins)),
        ],
        exception_handlers=dict.fromkeys((*FORESEEN, Exception), answer),
    )
    app.state.trace_url = check_trace_url(trace_url)
    app.include_router(api.router)
    app.include_router(dashboard.router)
    return app
