"""Retry policies, as written and as in force."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, Field

from durable.graph.durations import Duration, to_seconds
from durable.graph.fields import FixedSpan, Part

_DEFAULT_ATTEMPTS = 20
_LONGEST_DEFAULT_DELAY = 3_600
_JITTER = 0.15

_Seconds = Annotated[float, BeforeValidator(lambda raw: to_seconds(raw, "the delay"))]


class RetryPolicy(Part):
    """How a failed attempt is retried. A key left out comes from the next policy that sets it.

    `max_attempts` counts the first attempt too, and None means no end. `give_up_after` is a
    duration. `backoff` lists the seconds to wait after each failure, and its last entry repeats.
    """

    max_attempts: Annotated[int, Field(strict=True, ge=1, lt=2**31)] | None = None
    give_up_after: FixedSpan | None = None
    backoff: Annotated[list[_Seconds], Field(min_length=1)] | None = None

    if TYPE_CHECKING:
        # The arguments take more forms than the attributes hold.
        def __init__(
            self,
            *,
            max_attempts: int | None = ...,
            give_up_after: Duration | timedelta | float | str | dict[str, Any] | None = ...,
            backoff: Sequence[timedelta | float | str] | None = ...,
        ) -> None: ...


@dataclass(frozen=True, slots=True)
class Policy:
    """The policy in force for a visit. Times are seconds; a `backoff` of None is the default."""

    max_attempts: int | None = _DEFAULT_ATTEMPTS
    give_up_after: float | None = None
    backoff: tuple[float, ...] | None = None

    def delay(self, failures: int, jitter: float) -> float:
        """Return the seconds to wait after failure number `failures`, counting from 1.

        The default doubles from 1 s to 1 h, and `jitter`, in [0, 1), shortens it by up to 15%.
        """
        doublings = max(failures, 1) - 1
        if self.backoff:
            return self.backoff[min(doublings, len(self.backoff) - 1)]
        return min(1 << min(doublings, 32), _LONGEST_DEFAULT_DELAY) * (1 - _JITTER * jitter)


def policy_in_force(*layers: RetryPolicy | None) -> Policy:
    """Merge policies key by key: the first layer that sets a key wins, then the default."""
    chosen: dict[str, Any] = {"max_attempts": _DEFAULT_ATTEMPTS}
    for layer in reversed(layers):
        if layer is not None:
            chosen |= {key: getattr(layer, key) for key in layer.model_fields_set}
    budget, backoff = chosen.get("give_up_after"), chosen.get("backoff")
    return Policy(
        chosen["max_attempts"],
        None if budget is None else budget.seconds,
        None if backoff is None else tuple(backoff),
    )
