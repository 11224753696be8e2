"""A bound on the work of pure nodes in a row, during which a worker can do nothing else.

It counts bytes, not time, so that a replay stops where the live run did.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pydantic_core import to_json

from durable import limits
from durable.errors import InvalidInput
from durable.graph.failures import FailureCode
from durable.graph.paths import Reader, parse_path
from durable.graph.scope import Scope, Unread
from durable.graph.values import form_of, paths_in
from durable.machine.records import Failure
from durable.payloads import Json

UNCOUNTED_NODES = 16
"""So few small nodes in a row cannot take long, and most graphs never have more."""

_SMALL_BYTES = 512


@dataclass(frozen=True, slots=True)
class Weight:
    """What deciding a node has to go through: its own config, and what that reads."""

    config_bytes: int
    reads: tuple[Reader, ...]
    heavy: bool

    @classmethod
    def of(cls, config: Json) -> "Weight":
        """Weigh the config of a pure node."""
        size = len(to_json(config))
        return cls(size, tuple(_reads(config)), heavy=size > _SMALL_BYTES)


@dataclass(slots=True)
class Effort:
    """What one stretch of pure nodes has spent."""

    spent: int = 0
    _sizes: dict[int, tuple[Json, int]] = field(default_factory=dict)
    """By identity. Holding the value keeps its identity from being used again."""

    def charge(self, weight: Weight, scope: Scope) -> Failure | None:
        """Count a node that is about to be decided, and return a failure if that is too much."""
        self.spent += weight.config_bytes
        for read in weight.reads:
            try:
                self.spent += self._size(read(scope))
            except Unread:
                continue
        if self.spent <= limits.PURE_BYTES:
            return None
        return Failure(
            FailureCode.STEP_LIMIT_EXCEEDED,
            f"Conditions and `set` nodes in a row have read over {limits.PURE_BYTES:,} bytes, "
            "which is the limit. Do this work in a handler.",
        )

    def _size(self, value: Json) -> int:
        if not isinstance(value, dict | list):
            return len(value) if isinstance(value, str) else 0
        if id(value) not in self._sizes:
            if len(self._sizes) > 100:
                self._sizes.clear()
            self._sizes[id(value)] = value, len(to_json(value))
        return self._sizes[id(value)][1]


def _reads(raw: Json) -> Iterator[Reader]:
    # A `set` may have a key named "field", and then counting too much is harmless.
    try:
        if form_of(raw):
            yield from (path.read for path in paths_in(raw))
            return
        if isinstance(raw, dict) and "field" in raw:
            yield parse_path(raw["field"]).read
    except InvalidInput:
        pass
    if isinstance(raw, dict | list):
        for item in raw.values() if isinstance(raw, dict) else raw:
            yield from _reads(item)
