"""What each comparison operator means for JSON values."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

from durable.graph.failures import EvaluationError, FailureCode
from durable.graph.instants import as_moment
from durable.graph.numbers import as_number
from durable.graph.wording import show
from durable.payloads import Json

ORDERING = frozenset({"gt", "gte", "lt", "lte", "between", "before", "after"})
"""The operators for which a missing path, or a value with no order, fails the step."""


@dataclass(frozen=True, slots=True)
class Collation:
    """How values compare: in which zone days begin, and whether text ignores case."""

    zone: ZoneInfo
    ignore_case: bool

    def equal(self, left: Json, right: Json) -> bool:
        """Whether two values are the same, reading numbers and instants out of text."""
        if isinstance(left, str) and isinstance(right, str):
            # Folding at most triples a length. A long text must not be folded for each short one.
            alike = len(left) <= 3 * len(right) and len(right) <= 3 * len(left)
            if alike and self.fold(left) == self.fold(right):
                return True
            moments = self.moments(left, right)
            return moments is not None and moments[0] == moments[1]
        if isinstance(left, list) and isinstance(right, list):
            return len(left) == len(right) and all(map(self.equal, left, right))
        if isinstance(left, dict) and isinstance(right, dict):
            return left.keys() == right.keys() and all(self.equal(left[k], right[k]) for k in left)
        if type(left) is type(right):
            return bool(left == right)
        return (number := as_number(left)) is not None and number == as_number(right)

    def fold(self, text: str) -> str:
        """Return text in the form in which it is compared."""
        return text.casefold() if self.ignore_case else text

    def moments(self, left: Json, right: Json) -> tuple[Any, Any] | None:
        """Return two dates or instants in a form that orders them, or None if either is not one."""
        if (first := as_moment(left)) is None or (second := as_moment(right)) is None:
            return None
        if isinstance(first, datetime) and isinstance(second, datetime):
            return self._instant(first), self._instant(second)
        return self._day(first), self._day(second)

    def _instant(self, moment: datetime) -> datetime:
        # A fixed offset, because Python compares times in one zone by their wall clocks.
        if moment.tzinfo is None:
            return moment.replace(tzinfo=timezone(self.zone.utcoffset(moment) or timedelta()))
        return moment

    def _day(self, moment: date) -> date:
        if not isinstance(moment, datetime):
            return moment
        try:
            return (moment.astimezone(self.zone) if moment.tzinfo else moment).date()
        except OverflowError:
            return moment.date()


Operator: TypeAlias = Callable[[Json, Json, Collation], bool]


def check_operand(op: str, value: Json) -> str | None:
    """Say what is wrong with the form of an operator's value, if anything is."""
    if op == "in" and not isinstance(value, list):
        return f'"in" needs a list, not {show(value)}.'
    if op == "between" and not (isinstance(value, list) and len(value) == 2):
        return '"between" needs a list of two values, the lowest and the highest.'
    return None


def _equals(left: Json, right: Json, collation: Collation) -> bool:
    return left is not None and collation.equal(left, right)


def _in(left: Json, right: Json, collation: Collation) -> bool:
    return _applies("in", left, right) and any(collation.equal(left, item) for item in right)


def _contains(left: Json, right: Json, collation: Collation) -> bool:
    if isinstance(left, str) and isinstance(right, str):
        return collation.fold(right) in collation.fold(left)
    return isinstance(left, list) and any(_equals(item, right, collation) for item in left)


def _between(left: Json, right: Json, collation: Collation) -> bool:
    if not _applies("between", left, right):
        return False
    # Both ends are compared, so that a bad upper end fails whatever the lower one says.
    return _at_least(left, right[0], collation) & _at_most(left, right[1], collation)


def _applies(op: str, left: Json, right: Json) -> bool:
    if left is None or right is None:
        return False
    if problem := check_operand(op, right):
        raise EvaluationError(FailureCode.TYPE_MISMATCH, problem)
    return True


def _ordering(holds: Callable[[Any, Any], bool], *, numbers: bool = True) -> Operator:
    needs = "two numbers, or two dates or instants" if numbers else "two dates or instants"

    def compare(left: Json, right: Json, collation: Collation) -> bool:
        if left is None or right is None:
            return False
        if numbers:
            if type(left) is type(right) and type(left) in (int, float):
                return holds(left, right)
            if (first := as_number(left)) is not None and (second := as_number(right)) is not None:
                return holds(first, second)
        if moments := collation.moments(left, right):
            return holds(*moments)
        raise EvaluationError(
            FailureCode.TYPE_MISMATCH,
            f"{show(left)} and {show(right)} have no order. It needs {needs}.",
        )

    return compare


_at_least = _ordering(operator.ge)
_at_most = _ordering(operator.le)

OPERATORS: dict[str, Operator] = {
    "equals": _equals,
    "not_equals": lambda left, right, collation: not _equals(left, right, collation),
    "in": _in,
    "contains": _contains,
    "gt": _ordering(operator.gt),
    "gte": _at_least,
    "lt": _ordering(operator.lt),
    "lte": _at_most,
    "between": _between,
    "before": _ordering(operator.lt, numbers=False),
    "after": _ordering(operator.gt, numbers=False),
    "empty": lambda left, right, collation: left in (None, "", []),
}
