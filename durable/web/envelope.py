"""What holds for every request and answer, whoever calls: size, trace context and headers."""

from contextlib import nullcontext
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from durable import limits
from durable.runtime.telemetry import tracing
from durable.web.asgi import bounded
from durable.web.headers import HEADERS
from durable.web.paths import encoded_path


@dataclass(frozen=True, slots=True)
class Envelope:
    """Bounds a request's body, joins its trace, and adds `HEADERS` to its answer."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        receive = bounded(receive, headers.get("content-length", ""), limits.REQUEST_BYTES)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                outgoing = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    outgoing.setdefault(name, value)
            await send(message)

        # Where the server traces requests, its span is the nearer parent.
        traced = tracing.current_context()
        with nullcontext() if traced else tracing.under(headers.get("traceparent")):
            await self.app({**scope, "path": encoded_path(scope)}, receive, send_guarded)
