"""Counting the bytes that evaluation goes through, so that no graph can hold a process.

Bytes are counted, and not time, so that a replay stops where the live run did.
"""

from dataclasses import dataclass, field

from pydantic_core import to_json

from durable.payloads import Json

FEW = 16
"""So few references, comparisons or nodes cannot take long, and are not counted at all."""

_MOST_REMEMBERED = 100


@dataclass(slots=True)
class Meter:
    """The bytes spent so far. A value that is read again counts again, but is measured once."""

    limit: int
    spent: int = 0
    _sizes: dict[int, tuple[Json, int]] = field(default_factory=dict)
    """By identity. Holding the value keeps its identity from being used again."""

    @property
    def exceeded(self) -> bool:
        """Whether more has been spent than the limit."""
        return self.spent > self.limit

    def count(self, value: Json) -> None:
        """Add the size of a value as JSON."""
        if id(value) not in self._sizes:
            if len(self._sizes) > _MOST_REMEMBERED:
                self._sizes.clear()
            self._sizes[id(value)] = value, len(to_json(value))
        self.spent += self._sizes[id(value)][1]
