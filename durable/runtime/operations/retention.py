"""How long ended instances are kept, by their outcome."""

from collections.abc import Mapping
from datetime import timedelta
from typing import TypeAlias

from durable.errors import InvalidInput, did_you_mean
from durable.graph.durations import to_seconds
from durable.graph.wording import show
from durable.steps.results import DurationLike

AgesLike: TypeAlias = DurationLike | Mapping[str, DurationLike]
Ages: TypeAlias = Mapping[str, timedelta]
"""An outcome that has no age is kept."""

OUTCOMES = ("completed", "failed", "cancelled")

_LONGEST_SECONDS = 1_000 * 365 * 86_400  # Any longer, and the cutoff might not be a date.


def check_ages(given: object, what: str) -> Ages:
    """Read one duration, a mapping from outcomes, or text such as "30d" or "7d,failed=90d"."""
    if isinstance(given, str):
        pairs = [_pair(part, what) for part in given.split(",")]
    elif isinstance(given, Mapping) and given:
        pairs = list(given.items())
    else:
        pairs = [(..., given)]
    ages: dict[object, timedelta] = {}
    for outcome, duration in pairs:
        if outcome is not ... and outcome not in OUTCOMES:
            raise InvalidInput(
                f"{what} takes ages for {', '.join(OUTCOMES)}; not for {show(outcome)}."
                + did_you_mean(str(outcome), OUTCOMES)
            )
        if outcome in ages:
            raise InvalidInput(f'{what} gives one outcome two ages. Write it as "7d,failed=90d".')
        ages[outcome] = timedelta(seconds=min(to_seconds(duration, what), _LONGEST_SECONDS))
    chosen = {outcome: ages.get(outcome, ages.get(...)) for outcome in OUTCOMES}
    return {outcome: age for outcome, age in chosen.items() if age is not None}


def _pair(part: str, what: str) -> tuple[object, object]:
    outcome, equals, duration = (word.strip() for word in part.rpartition("="))
    if duration.replace(".", "").isdigit():  # "30" is seconds elsewhere, but surely meant as days.
        raise InvalidInput(f'{what} needs a unit, as in "{duration:.20}d", not {show(part)}.')
    return outcome if equals else ..., duration
