"""The ASGI app that receives webhooks. It needs no web framework."""

import logging
import math
import re
from collections import Counter
from collections.abc import Awaitable, Callable, MutableMapping
from dataclasses import asdict, dataclass, field
from time import monotonic
from typing import Any, TypeAlias

from durable import payloads
from durable.client.client import Client
from durable.client.hooks import check_size
from durable.errors import (
    ConfigurationError,
    InvalidInput,
    InvalidSignature,
    LimitExceeded,
    UnknownHook,
    UnknownSubject,
)
from durable.payloads import Json

Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]

log = logging.getLogger("durable")

# A host that mounts the app at /hooks has already taken that word from the path.
_PATH = re.compile(r"(?:.*/hooks)?/([0-9a-f]+)/?")
_MINUTE = 60


@dataclass(frozen=True, slots=True)
class _Answer:
    status: int
    body: Json
    headers: dict[str, str] = field(default_factory=dict)


def _refusal(status: int, reason: object, **headers: str) -> _Answer:
    return _Answer(status, {"error": payloads.storable(str(reason))}, headers)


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

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            for _ in ("startup", "shutdown"):
                await send({"type": f"{(await receive())['type']}.complete"})
        elif scope["type"] != "http":
            await send({"type": "websocket.close"})
        elif answer := await self._answer(scope, receive):
            body = payloads.encode(answer.body).encode()
            headers = {"content-type": "application/json", "content-length": str(len(body))}
            pairs = [(k.encode(), v.encode()) for k, v in (headers | answer.headers).items()]
            await send({"type": "http.response.start", "status": answer.status, "headers": pairs})
            await send({"type": "http.response.body", "body": body})

    async def _answer(self, scope: Message, receive: Receive) -> _Answer | None:
        """Return None if the sender has gone."""
        path = _PATH.fullmatch(scope["path"].removeprefix(scope.get("root_path", "")))
        if path is None:
            return _refusal(404, "No active definition listens at this address.")
        if scope["method"] != "POST":
            return _refusal(405, "Send a webhook with POST.", allow="POST")
        if wait := self._wait_for_room(path[1]):
            reason = f"This hook takes {self._per_minute:,} requests a minute."
            return _refusal(429, reason, **{"retry-after": str(wait)})
        headers = {k.decode("latin-1").lower(): v.decode("latin-1") for k, v in scope["headers"]}
        try:
            body = await _body(receive, headers.get("content-length", ""))
        except LimitExceeded as error:
            return _refusal(413, error)
        if body is None:
            return None
        answer = await self._deliver(path[1], body, headers)
        # Only those who hold the secret count, so no one else can use up a sender's allowance.
        if answer.status in (202, 422):
            self._taken[path[1]] += 1
        return answer

    async def _deliver(self, id: str, body: bytes, headers: dict[str, str]) -> _Answer:
        try:
            return _Answer(202, asdict(await self._client.hooks.receive(id, body, headers)))
        except UnknownHook as error:
            return _refusal(404, error)
        except InvalidSignature as error:
            return _refusal(401, error)
        except (InvalidInput, UnknownSubject) as error:
            return _refusal(422, error)
        except Exception:
            log.exception("A webhook could not be taken, and its sender was asked to try again.")
            return _refusal(503, "The request could not be taken. Send it again later.")

    def _wait_for_room(self, id: str) -> int:
        now = monotonic()
        if now >= self._minute_ends:
            self._minute_ends = now + _MINUTE
            self._taken.clear()
        return math.ceil(self._minute_ends - now) if self._taken[id] >= self._per_minute else 0


async def _body(receive: Receive, declared: str) -> bytes | None:
    """Read a body, but none of one that says it is too large, and no more of one that is."""
    if re.fullmatch(r"[0-9]{1,30}", declared):
        check_size(int(declared))
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        check_size(len(body))
        if not message.get("more_body"):
            return bytes(body)
    return None
