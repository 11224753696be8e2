"""Delivering what `webhook` steps have queued, signed as Standard Webhooks."""

import logging
from contextlib import nullcontext
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache

import httpx2
from opentelemetry.trace import SpanKind
from standardwebhooks import Webhook

from durable.errors import DurableError
from durable.runtime.telemetry import tracing
from durable.runtime.telemetry.spans import Attributes, enclosing
from durable.steps.endpoints import Endpoint
from durable.store.outbox import Message

_TIMEOUT_SECONDS = 30

# httpx2 logs the URL of every request, and an endpoint's may hold a token.
_delivering = ContextVar("delivering", default=False)
logging.getLogger("httpx2").addFilter(lambda record: not _delivering.get())

_trust = cache(httpx2.create_ssl_context)


class Undelivered(DurableError):
    """The endpoint did not accept a delivery. The message is safe to log and to store."""


async def deliver(endpoint: Endpoint, message: Message) -> None:
    """Make one attempt, under the id that every attempt has. Only a 2xx status is a delivery."""
    name, tracer = f"deliver {endpoint.name}", tracing.tracer()
    about: Attributes = {
        "durable.definition": message.definition,
        "durable.instance.id": message.instance_id,
        "durable.attempt": message.attempts,
    }
    with enclosing(tracer, name, about, SpanKind.CLIENT) if tracer else nullcontext():
        await _deliver(endpoint, message)


async def _deliver(endpoint: Endpoint, message: Message) -> None:
    now = datetime.now(UTC)  # Receivers compare it with the real time, not with the database's.
    headers = {
        "content-type": "application/json",
        "webhook-id": message.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(endpoint.secret).sign(message.id, now, message.payload),
    }
    if traceparent := tracing.current_context():
        headers["traceparent"] = traceparent
    token = _delivering.set(True)
    try:
        status = await _post(endpoint.url, headers, message.payload)
    except httpx2.ConnectError as error:
        raise Undelivered(f"The endpoint cannot be reached: {error}") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        # Their messages may quote the URL, or a reply that echoes it.
        raise Undelivered(f"The request ended in {type(error).__name__}.") from None
    finally:
        _delivering.reset(token)
    if not httpx2.codes.is_success(status):
        unfollowed = " Redirects are not followed." if httpx2.codes.is_redirect(status) else ""
        raise Undelivered(f"The endpoint answered {status}.{unfollowed}")


async def _post(url: str, headers: dict[str, str], body: str) -> int:
    """Return the reply's status. Its body is never read, so it may be of any size."""
    async with (
        httpx2.AsyncClient(verify=_trust(), timeout=_TIMEOUT_SECONDS) as http,
        http.stream("POST", url, headers=headers, content=body, follow_redirects=False) as reply,
    ):
        return reply.status_code
