"""Users' text as it is drawn: printable, and cut to the room that it has."""

import unicodedata
from functools import cache


def printable(text: str) -> str:
    """Spell whatever is not printable as an escape."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def width_of(text: str, size: float) -> float:
    """Estimate a line's width, erring on the wide side, since the reader's font is not known."""
    return size * sum(map(_ems, text))


def pill_width(text: str, height: float) -> float:
    """Return the width of the rounded box around a word, whose size goes with the height."""
    return max(width_of(text, height / 2 + 1) + 0.7 * height, height)


def fitted(text: str, size: float, room: float) -> str:
    """Return printable text that fits the room, with an ellipsis if it was cut."""
    text = printable(text[: int(room)])
    if width_of(text, size) <= room:
        return text
    room -= size
    for length, character in enumerate(text):
        if (room := room - size * _ems(character)) < 0:
            return f"{text[:length].rstrip()}…"
    return text


@cache
def _ems(character: str) -> float:
    if character in "ijlI.,:;|!' ":
        return 0.3
    if character in "frt-()[]/":
        return 0.42
    if unicodedata.east_asian_width(character) in "WF":
        return 1.15
    if character in "mwMW@%…":
        return 0.96
    return 0.73 if character.isupper() or not character.isascii() else 0.6
