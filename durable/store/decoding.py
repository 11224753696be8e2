"""Reading a column of JSON back as the record that it was written from."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

T = TypeVar("T")

# Each is built on first use, so that no command is slower to start.
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def decode(kind: type[T], text: str) -> T:
    """Read what `payloads.encode` wrote of a dataclass."""
    record: T = _adapter(kind).validate_json(text)
    return record
