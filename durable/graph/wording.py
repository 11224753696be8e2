"""Phrases that messages about graphs share."""

import json
from collections.abc import Iterable
from datetime import timedelta
from itertools import dropwhile, islice

from durable.payloads import storable

_LONGEST_TEXT = 120
_MOST_NAMES = 15


def show(value: object) -> str:
    """Describe a value briefly, in JSON's terms, however large it is."""
    match value:
        case str():
            cut = value if len(value) <= _LONGEST_TEXT else f"{value[:_LONGEST_TEXT]}..."
            return storable(json.dumps(cut, ensure_ascii=False))
        case int() if value.bit_length() > 128:
            return "a very large number"
        case None | int() | float():
            return json.dumps(value)
        case list():
            return "a list" if value else "an empty list"
        case dict():
            return "an object" if value else "an empty object"
    return f"a value of type {type(value).__name__}"


def listed(values: Iterable[object]) -> str:
    """Write the first few values, with commas between them."""
    shown = [show(value) for value in islice(values, _MOST_NAMES + 1)]
    return ", ".join(shown[:_MOST_NAMES]) + (" and more" if len(shown) > _MOST_NAMES else "")


def span(duration: timedelta) -> str:
    """Write a length of time in its two largest units, as in "3d 4h", "1.5s" or "20ms"."""
    seconds = max(duration.total_seconds(), 0)
    if seconds < 60:
        return f"{seconds * 1000:.0f}ms" if seconds < 1 else f"{seconds:.1f}s"
    minutes, whole = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = zip((*divmod(hours, 24), minutes, whole), "dhms", strict=True)
    largest = islice(dropwhile(lambda part: not part[0], parts), 2)
    return " ".join(f"{amount}{unit}" for amount, unit in largest if amount)


def dotted(location: Iterable[str | int]) -> str:
    """Write a place in a JSON document."""
    return ".".join(storable(str(part), _LONGEST_TEXT) for part in location)
