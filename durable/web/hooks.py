"""The ASGI app that receives webhooks. It needs no web framework."""

import math
import re
from collections import Counter
from time import monotonic

from pydantic_core import to_json

from durable import limits
from durable.client.client import Client
from durable.errors import (
    ConfigurationError,
    DurableError,
    InvalidInput,
    InvalidSignature,
    UnknownHook,
    UnknownSubject,
)
from durable.runtime.triggers.webhooks import HookReceipt
from durable.web.asgi import Receive, Scope, Send, bounded
from durable.web.headers import HEADERS
from durable.web.problems import ErrorBody, Refusal, problem_of

# A host that mounts the app at /hooks has already taken that word from the path.
_PATH = re.compile(r"(?:.*/hooks)?/([0-9a-f]+)/?")
_MINUTE = 60


class Hooks:
    """Answers `POST /hooks/<id>`, under whatever prefix it is mounted.

    Give the client its app if a hook has a subject, or if the app registers a verifier.
    `per_minute` bounds the verified requests that each hook takes in this process.
    """

    def __init__(self, client: Client, *, per_minute: int = 6_000) -> None:
        if not isinstance(client, Client):
            raise ConfigurationError(f"Hooks takes a durable.Client, not {client!r:.60}.")
        if type(per_minute) is not int or per_minute < 1:
            raise ConfigurationError(f"per_minute must be 1 or more, not {per_minute!r:.60}.")
        self._client = client
        self._per_minute = per_minute
        self._taken: Counter[str] = Counter()
        self._minute_ends = -math.inf

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            for _ in ("startup", "shutdown"):
                await send({"type": f"{(await receive())['type']}.complete"})
        elif scope["type"] != "http":
            await send({"type": "websocket.close"})
        else:
            try:
                receipt = await self._take(scope, receive)
            except (DurableError, Refusal) as error:
                problem = problem_of(error)
                headers = error.headers if isinstance(error, Refusal) else {}
                await _answer(send, problem.status, ErrorBody(problem), **headers)
            else:
                await _answer(send, 202, receipt)

    async def _take(self, scope: Scope, receive: Receive) -> HookReceipt:
        path = _PATH.fullmatch(scope["path"].removeprefix(scope.get("root_path", "")))
        if path is None:
            raise UnknownHook("No active definition listens at this address.")
        if scope["method"] != "POST":
            raise Refusal(405, "method_not_allowed", "Send a webhook with POST.", {"allow": "POST"})
        id = path[1]
        self._check_room(id)
        headers = {k.decode("latin-1").lower(): v.decode("latin-1") for k, v in scope["headers"]}
        body = await _body(
            bounded(receive, headers.get("content-length", ""), limits.PAYLOAD_BYTES)
        )
        # Only those who hold the secret count, so no one else can use up a sender's allowance.
        try:
            receipt = await self._client.hooks.receive(id, body, headers)
        except (UnknownHook, InvalidSignature):
            raise
        except InvalidInput:
            self._taken[id] += 1
            raise
        except UnknownSubject as error:  # A sender would take a 404 to mean that the hook has gone.
            self._taken[id] += 1
            raise Refusal(422, "unknown_subject", str(error)) from None
        except Exception as error:  # A 503 asks the sender to try again.
            raise Refusal(503, "service_unavailable", "A webhook could not be taken.") from error
        self._taken[id] += 1
        return receipt

    def _check_room(self, id: str) -> None:
        now = monotonic()
        if now >= self._minute_ends:
            self._minute_ends = now + _MINUTE
            self._taken.clear()
        if self._taken[id] >= self._per_minute:
            message = f"This hook takes {self._per_minute:,} requests a minute."
            wait = str(math.ceil(self._minute_ends - now))
            raise Refusal(429, "too_many_requests", message, {"retry-after": wait})


async def _body(receive: Receive) -> bytes:
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if not message.get("more_body"):
            return bytes(body)
    raise Refusal(400, "bad_request", "The sender left before the end of the body.")


async def _answer(send: Send, status: int, content: object, /, **headers: str) -> None:
    body = to_json(content)
    headers |= HEADERS | {"content-type": "application/json", "content-length": str(len(body))}
    pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": status, "headers": pairs})
    await send({"type": "http.response.body", "body": body})
