"""The boundary between Python values and stored JSON. Every check on a payload happens here."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, Self, TypeAlias
from uuid import UUID

from pydantic import AnyUrl, BaseModel
from pydantic_core import from_json, to_json, to_jsonable_python

from durable import limits
from durable.errors import InvalidInput, LimitExceeded

Json: TypeAlias = Any
"""None, a bool, an int, a finite float, a str, or a list or str-keyed dict of those."""

_WRITTEN_AS_TEXT = (Decimal, date, time, timedelta, UUID, PurePath, AnyUrl)
_SMALL = 2**30
_LARGEST_INT = 10**4000  # Python and the JSON parser both refuse integers of over 4,300 digits.


def to_payload(value: object, what: str) -> Json:
    """Return `value` as it will read once stored: a fresh copy made of plain JSON types.

    Raises `InvalidInput`, naming the path from `what`, if it cannot be stored faithfully.
    """
    try:
        plain = _Copier().copy(value, limits.PAYLOAD_DEPTH)
        size = len(to_json(plain))
    except _Refused as refusal:
        path = ".".join([what, *reversed(refusal.path[-8:])])
        raise refusal.kind(f"{path} {refusal.reason}") from None
    except ValueError as error:  # From a model that cannot be written.
        raise InvalidInput(f"{what} cannot be stored as JSON: {error}") from None
    if size > limits.PAYLOAD_BYTES:
        raise LimitExceeded(f"{what} {_too_large(f'{size:,}')}")
    return plain


def encode(payload: Json) -> str:
    """Write a value that has passed `to_payload`."""
    return to_json(payload).decode()


def decode(text: str | bytes) -> Json:
    """Read what `encode` wrote."""
    return from_json(text)


def copy(payload: Json) -> Json:
    """Return a copy that user code may change freely."""
    return from_json(to_json(payload))


def check_bulk(texts: Iterable[str], what: str) -> None:
    """Refuse encoded payloads that are too many to be one statement."""
    if (size := sum(map(len, texts))) > limits.BULK_BYTES:
        raise LimitExceeded(
            f"The {what} come to over {size:,} bytes; the limit for one call is "
            f"{limits.BULK_BYTES:,} (256 MiB). Split them over several calls."
        )


def check_name(value: object, what: str) -> str:
    """Return `value` if it can be a name or key in an indexed column, else raise `InvalidInput`."""
    if not isinstance(value, str) or not value:
        raise InvalidInput(f"{what} must be non-empty text, not {value!r:.60}.")
    if len(value) > limits.NAME_BYTES // 4:
        size = len(value.encode(errors="replace"))
        if size > limits.NAME_BYTES:
            raise LimitExceeded(f"{what} is {size:,} bytes; the limit is {limits.NAME_BYTES}.")
    if "\0" in value or (not value.isascii() and value != storable(value)):
        raise InvalidInput(f"{what} {value!r:.60} holds a NUL or a lone surrogate. Remove it.")
    return value


def check_id(value: object, what: str) -> str | None:
    """Check an optional id or key. A number or a UUID is read as its text, so 42 meets "42"."""
    if value is None:
        return None
    if isinstance(value, int | UUID) and not isinstance(value, bool):
        value = str(value)
    return check_name(value, what)


def storable(text: str, most: int = 20_000) -> str:
    """Return text for a message, which must never be refused: cut short, surrogates escaped."""
    if len(text) > most:
        text = f"{text[: most // 2]} [...] {text[-most // 2 :]}"
    return text.encode(errors="backslashreplace").decode()


def _too_large(size: str) -> str:
    return (
        f"is {size} bytes; the limit for one payload is {limits.PAYLOAD_BYTES:,} (4 MiB). "
        "Keep large data elsewhere and pass its key."
    )


class _Refused(Exception):
    """Gathers the path on the way out, so that good values pay nothing for it."""

    def __init__(self, reason: str, kind: type[InvalidInput] = InvalidInput) -> None:
        self.reason = reason
        self.kind = kind
        self.path: list[str] = []

    def under(self, key: object) -> Self:
        """Note a step of the path. A limit is the whole value's, and has none."""
        if self.kind is not LimitExceeded:
            self.path.append(storable(str(key), 60))
        return self


class _Copier:
    """Copies one value, counting a lower bound of its size so that a huge one is refused early."""

    __slots__ = ("size",)

    def __init__(self) -> None:
        self.size = 0

    def copy(self, value: Any, depth: int) -> Json:
        kind = type(value)
        if kind is str:
            self.size += len(value) if value.isascii() else _utf8_size(value)
            return value
        if kind is int:
            if abs(value) > _LARGEST_INT:
                raise _Refused("has over 4,000 digits. Pass it as text.", LimitExceeded)
            return value
        if value is None or kind is bool:
            return value
        if kind is float:
            if not math.isfinite(value):
                raise _Refused(f"is {value}, which JSON cannot hold. Use null or text.")
            return value
        if kind is dict or kind is list:
            return self._container(value, depth)
        return self.copy(_simplify(value), depth)

    def _container(self, value: dict[Any, Any] | list[Any], depth: int) -> Json:
        if depth == 0:
            reason = f"is nested deeper than the limit of {limits.PAYLOAD_DEPTH} levels."
            raise _Refused(reason, LimitExceeded)
        self.size += 2 * len(value)
        if self.size > limits.PAYLOAD_BYTES:
            raise _Refused(_too_large(f"over {self.size:,}"), LimitExceeded)
        copied: Json = value.copy()
        size = 0
        if isinstance(value, list):
            entries: Iterable[tuple[Any, Any]] = enumerate(value)
        else:
            for key in value:
                if type(key) is not str or not key.isascii():
                    copied, size = self._with_checked_keys(value), 0
                    break
                size += len(key)
            entries = copied.items()
        try:
            for key, item in entries:
                # The commonest values stay as they are, without a call for each.
                kind = type(item)
                if kind is str and item.isascii():
                    size += len(item)
                elif kind is dict or kind is list:
                    copied[key] = self._container(item, depth - 1)
                elif not ((kind is int or kind is float) and -_SMALL < item < _SMALL):
                    copied[key] = self.copy(item, depth - 1)
        except _Refused as refusal:
            raise refusal.under(key) from None
        self.size += size
        if self.size > limits.PAYLOAD_BYTES:
            raise _Refused(_too_large(f"over {self.size:,}"), LimitExceeded)
        return copied

    def _with_checked_keys(self, value: dict[Any, Any]) -> dict[str, Any]:
        renamed: dict[str, Any] = {}
        try:
            for key, item in value.items():
                plain = self.copy(key, 1)
                if isinstance(plain, list | dict):
                    raise _Refused(f"has a key of type {type(key).__name__}. Use text keys.")
                name = plain if isinstance(plain, str) else encode(plain)
                if name in renamed:
                    raise _Refused("is the same as another key once both are written as text.")
                renamed[name] = item
        except _Refused as refusal:
            raise refusal.under(key) from None
        return renamed


def _utf8_size(text: str) -> int:
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise _Refused("holds a lone surrogate, which UTF-8 cannot. Remove it.") from None


def _simplify(value: object) -> object:
    """Take a value one step towards a plain JSON type."""
    match value:
        case BaseModel():
            # JSON mode applies the model's serializers, but would quietly write NaN as null.
            _refuse_non_finite(value.model_dump(by_alias=True, warnings=False))
            return value.model_dump(mode="json", by_alias=True)
        case Enum():
            return value.value
        case Decimal() if not value.is_finite():
            raise _Refused(f"is {value}, which JSON cannot hold. Use null or text.")
        case str():
            return str.__str__(value)
        case int():
            return int(value)
        case float():
            return float(value)
        case Mapping():
            return dict(value)
        case list() | tuple():
            return list(value)
        case set() | frozenset():
            # Its own order differs between processes, so a repeated start would conflict.
            try:
                return sorted(value)
            except TypeError:
                return sorted(value, key=repr)
        case _ if isinstance(value, _WRITTEN_AS_TEXT):
            return to_jsonable_python(value)
        case _ if hasattr(type(value), "keys") and hasattr(type(value), "__getitem__"):
            return _row(value)
        case _ if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise _Refused(
        f"is of type {type(value).__name__}, which JSON cannot hold. "
        "Use a dict, list, text, number or pydantic model."
    )


def _row(row: Any) -> dict[Any, Any]:
    """Read a database row, such as asyncpg's `Record`, which is not a `Mapping`."""
    columns = dict(row)
    if len(columns) < len(list(row.keys())):
        raise _Refused("has two columns of one name. Give each its own with AS.")
    return columns


def _refuse_non_finite(dumped: object) -> None:
    if isinstance(dumped, float) and not math.isfinite(dumped):
        raise _Refused(f"is {dumped}, which JSON cannot hold. Use null or text.")
    if isinstance(dumped, dict | list | tuple | set | frozenset):
        for key, item in dumped.items() if isinstance(dumped, dict) else enumerate(dumped):
            try:
                _refuse_non_finite(item)
            except _Refused as refusal:
                raise refusal.under(key) from None
