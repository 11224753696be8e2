"""What a handler may return or raise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Generic, Literal, TypeAlias
from uuid import UUID

from typing_extensions import TypeVar

from durable.errors import DurableError
from durable.graph.durations import Duration, to_seconds
from durable.payloads import Json

Output = TypeVar("Output", default=Any, covariant=True)

DurationLike: TypeAlias = timedelta | float | str | Duration
"""A `timedelta`, seconds, or a graph duration such as "90s" or "P3D"."""

Correlation: TypeAlias = str | int | UUID


@dataclass(slots=True)
class Done(Generic[Output]):
    """Complete the step with an outcome, which chooses the edge to follow."""

    outcome: str = "next"
    output: Output | None = None


@dataclass(frozen=True, slots=True)
class Listen:
    """One of the events in `Wait(events=)`.

    `where` is a graph condition on the payload, which it reads as `trigger`. `since` is how far
    back to look: by default to the instance's start; "wait" for this visit's; `{"node": id}` for
    that node's latest visit; or a duration.
    """

    event: str
    correlation: Correlation | None = None
    match: Literal["subject", "any"] | None = None
    where: Json = None
    since: DurationLike | Mapping[str, str] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Wait:
    """Park the step, and free its slot, until the first of these parts fires.

    The step type's resume function is then called with a `Signal`.

    - `event`, with an optional `correlation`, or `events`, which is a list of names or maps
      keys to `Listen`s: a signal of kind `event`.
    - `until`: a signal of kind `timer`. `timeout`: one of kind `timeout`. Each takes an instant,
      or a duration from now.
    - `condition`, a graph condition: a signal of kind `condition`. It is checked at once, whenever
      the subject is touched, and every `poll`.
    - `probe`: a signal of kind `probe` as soon as the wait is stored, to read again a source
      that may have settled in the meantime.

    `state` is any JSON value, and comes back as `signal.state`.
    """

    event: str | None = None
    correlation: Correlation | None = None
    events: Mapping[str, Listen | Mapping[str, Any] | str] | Sequence[str] | None = None
    until: date | DurationLike | None = None
    timeout: date | DurationLike | None = None
    condition: Json = None
    poll: DurationLike = "15m"
    probe: bool = False
    state: object = None


class Fail(DurableError):
    """Raise this to fail the step for good. `details` is any JSON value."""

    # For a subclass whose constructor does not call this one.
    code: str = ""
    message: str = ""
    details: object = None

    def __init__(self, code: str, message: str = "", details: object = None) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.details = details

    def __str__(self) -> str:
        return f"{self.code}: {self.message}" if self.message else str(self.code)


class Retry(DurableError):
    """Raise this to have the step retried by its policy.

    `after` replaces the policy's delay. With `counts=False` no attempt is spent, as for a 429;
    the policy's `give_up_after` still holds.
    """

    # For a subclass whose constructor does not call this one.
    code: str = ""
    message: str = ""
    after: float | None = None
    counts: bool = True

    def __init__(
        self, code: str, message: str = "", after: DurationLike | None = None, counts: bool = True
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.after = None if after is None else to_seconds(after, "after")
        self.counts = counts

    def __str__(self) -> str:
        return f"{self.code}: {self.message}" if self.message else str(self.code)
