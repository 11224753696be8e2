"""What the ASGI apps share that needs no web framework: the types, and a bound on bodies."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any, TypeAlias

from durable.web.problems import Refusal

Scope: TypeAlias = MutableMapping[str, Any]
Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]


def bounded(receive: Receive, content_length: str, most: int) -> Receive:
    """Read none of a body that says it is over `most` bytes, and no more of one that is."""
    declared, size = int(content_length[:30]) if content_length.isdecimal() else 0, 0

    async def receive_bounded() -> Message:
        nonlocal size
        _check_size(declared, most)
        message = await receive()
        size += len(message.get("body", b""))
        _check_size(size, most)
        return message

    return receive_bounded


def _check_size(size: int, most: int) -> None:
    if size > most:
        raise Refusal(
            413,
            "limit_exceeded",
            f"The body is at least {size:,} bytes; the limit for one request is {most:,} "
            f"({most // 2**20} MiB). Split it, or send the key of large data.",
        )
