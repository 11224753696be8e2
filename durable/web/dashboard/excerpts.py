"""JSON for reading. An excerpt costs what it shows, however large the value is."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from durable.payloads import Json

_LINE = 88

Token = tuple[str, str]
"""A kind, which a stylesheet colours, and its text."""


@dataclass(frozen=True, slots=True)
class Excerpt:
    """The beginning of an indented value. With `cut`, there is more."""

    tokens: list[Token]
    cut: bool

    def __str__(self) -> str:
        return "".join(text for _, text in self.tokens)


def excerpt(value: Json, room: int = 2_000, indent: str | None = "\n") -> Excerpt:
    """Return up to `room` characters of a value. With no `indent`, they are on one line."""
    tokens: list[Token] = []
    for kind, text in _tokens(value, indent, room):
        tokens.append((kind, text[:room]))
        if (room := room - len(text)) < 0:
            return Excerpt(tokens, cut=True)
    return Excerpt(tokens, cut=False)


def glimpse(value: Json, room: int = 120) -> str:
    """Return the beginning of a value on one line."""
    shown = excerpt(value, room, None)
    return f"{shown}{'…' * shown.cut}"


def editable(value: Json, indent: str = "\n") -> str:
    """Return all of a value as people write it: indented, but with short parts on one line."""
    short = excerpt(value, _LINE - min(len(indent), _LINE // 2), None)
    if not (short.cut and isinstance(value, dict | list)):
        return json.dumps(value, ensure_ascii=False)
    inner = f"{indent}  "
    if isinstance(value, list):
        return f"[{','.join(inner + editable(item, inner) for item in value)}{indent}]"
    lines = (f"{inner}{editable(key)}: {editable(item, inner)}" for key, item in value.items())
    return f"{{{','.join(lines)}{indent}}}"


def _tokens(value: Json, indent: str | None, room: int) -> Iterator[Token]:
    if isinstance(value, str):
        yield "text", json.dumps(value[: room + 1], ensure_ascii=False)
    elif not (isinstance(value, dict | list) and value):
        yield "literal", json.dumps(value)
    else:
        opening, closing = "{}" if isinstance(value, dict) else "[]"
        inner = indent and f"{indent}  "
        for index, item in enumerate(value):
            yield "", f",{inner or ' '}" if index else f"{opening}{inner or ''}"
            if isinstance(value, dict):
                yield "key", f"{json.dumps(item[: room + 1], ensure_ascii=False)}: "
            yield from _tokens(value[item] if isinstance(value, dict) else item, inner, room)
        yield "", f"{indent or ''}{closing}"
