"""What holds for every request and answer, whoever calls: size, trace context and headers."""

from contextlib import nullcontext
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from durable import limits
from durable.runtime.telemetry import tracing
from durable.web.headers import HEADERS
from durable.web.paths import encoded_path
from durable.web.problems import Refusal


@dataclass(frozen=True, slots=True)
class Envelope:
    """Bounds a request's body, joins its trace, and adds `HEADERS` to its answer."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        headers, size = Headers(scope=scope), 0

        async def receive_bounded() -> Message:
            nonlocal size
            if (declared := headers.get("content-length", "")).isdecimal():
                _check_size(int(declared[:30]))
            message = await receive()
            size += len(message.get("body", b""))
            _check_size(size)
            return message

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                outgoing = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    outgoing.setdefault(name, value)
            await send(message)

        # Where the server traces requests, its span is the nearer parent.
        traced = tracing.current_context()
        with nullcontext() if traced else tracing.under(headers.get("traceparent")):
            await self.app({**scope, "path": encoded_path(scope)}, receive_bounded, send_guarded)


def _check_size(size: int) -> None:
    if size > limits.REQUEST_BYTES:
        raise Refusal(
            413,
            "limit_exceeded",
            f"The body is at least {size:,} bytes; the limit for one request is "
            f"{limits.REQUEST_BYTES:,} (16 MiB). Split it, or send the key of large data.",
        )
