"""Values that make a condition come out one way or the other."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from itertools import islice, product
from typing import TypeAlias

from durable.graph.conditions import Comparison, parse_condition
from durable.graph.failures import EvaluationError
from durable.graph.instants import as_moment
from durable.graph.numbers import as_number
from durable.graph.operators import OPERATORS, Collation
from durable.payloads import Json

_MOST_WAYS = 6
_MOST_OPERANDS = 20
_LARGEST = Decimal("1e300")
_NUDGES = (1, -1, Decimal("0.01"), Decimal("-0.01"))

Way: TypeAlias = list[tuple[Comparison, bool]]
"""Comparisons, each with how it must come out."""


@dataclass(frozen=True, slots=True)
class Want:
    """That a comparison of some value with `operand` comes out as `truth`."""

    op: str
    operand: Json
    collation: Collation
    truth: bool

    def met_by(self, value: Json) -> bool:
        """Say whether the comparison comes out as it should."""
        return not self.miss(value)

    def miss(self, value: Json) -> int:
        """Ask the operator itself: 0 is met, 1 is not, and 2 would fail the step."""
        try:
            return OPERATORS[self.op](value, self.operand, self.collation) != self.truth
        except EvaluationError:
            return 2

    def candidates(self) -> Iterator[Json]:
        """Yield values on both sides of the comparison."""
        if self.op == "empty":
            yield from ("", [], None, "sample", ["sample"], 1)
            return
        several = self.op in ("in", "between") and isinstance(self.operand, list)
        for operand in self.operand[:_MOST_OPERANDS] if several else [self.operand]:
            yield operand
            yield from _near(operand)
        if self.op == "contains":
            yield from ([self.operand], [], "")


def ways(condition: Json, truth: bool) -> list[Way]:
    """List a few ways for a condition to come out as `truth`."""
    parsed = parse_condition(condition)
    if isinstance(parsed, Comparison):
        return [[(parsed, truth)]]
    if parsed.join == "not":
        return ways(parsed.members[0], not truth)
    of_members = (ways(member, truth) for member in parsed.members)
    if (parsed.join == "all") == truth:
        found = ([each for way in chosen for each in way] for chosen in product(*of_members))
    else:
        found = (way for options in of_members for way in options)
    return list(islice(found, _MOST_WAYS))


def _near(value: Json) -> Iterator[Json]:
    if isinstance(value, bool):
        yield not value
    elif (number := as_number(value)) is not None:
        for nudge in _NUDGES:
            yield str(number + nudge) if isinstance(value, str) else plain(number + nudge)
    elif moment := as_moment(value):
        for days in (1, -1):
            with suppress(OverflowError):
                yield (moment + timedelta(days=days)).isoformat()
    else:
        yield "other"


def plain(number: Decimal) -> int | float:
    """Return a decimal as a JSON number, of a size that any reader takes."""
    number = max(-_LARGEST, min(number, _LARGEST))
    return int(number) if number == number.to_integral_value() else float(number)
