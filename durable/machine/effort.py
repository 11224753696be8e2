"""A bound on the work of pure nodes in a row, during which a worker can do nothing else."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydantic_core import to_json

from durable.errors import InvalidInput
from durable.graph.failures import FailureCode
from durable.graph.meter import Meter
from durable.graph.paths import Reader, parse_path
from durable.graph.scope import Scope, Unread
from durable.graph.values import form_of, paths_in
from durable.machine.records import Failure
from durable.payloads import Json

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

    def charge(self, meter: Meter, scope: Scope) -> Failure | None:
        """Count the node before it is decided, and return a failure if that is too much."""
        meter.spent += self.config_bytes
        for read in self.reads:
            try:
                value = read(scope)
            except Unread:
                continue
            if isinstance(value, dict | list):
                meter.count(value)
            elif isinstance(value, str):
                meter.spent += len(value)
        if meter.spent <= meter.limit:
            return None
        return Failure(
            FailureCode.STEP_LIMIT_EXCEEDED,
            f"Conditions and `set` nodes in a row have read over {meter.limit:,} bytes, "
            "which is the limit. Do this work in a handler.",
        )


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
