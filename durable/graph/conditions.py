"""Conditions: comparisons joined by `all`, `any` and `not`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias
from zoneinfo import ZoneInfo

from pydantic_core import to_json

from durable import limits
from durable.errors import InvalidInput, did_you_mean
from durable.graph.failures import EvaluationError, FailureCode
from durable.graph.operators import OPERATORS, ORDERING, Collation, check_operand
from durable.graph.paths import MISSING, DataPath, Reader, parse_path
from durable.graph.scope import Scope
from durable.graph.values import compile_value
from durable.graph.wording import listed, show
from durable.payloads import Json

Test: TypeAlias = Callable[[Scope], bool]

_JOINS = ("all", "any", "not")
_KEYS = ("field", "op", "value", "case")
_UNMETERED_COMPARISONS = 16  # So few cannot take long, even of the largest values.


@dataclass(frozen=True, slots=True)
class Group:
    """An `all`, `any` or `not`. Its members are not parsed yet."""

    join: str
    members: list[Json]


@dataclass(frozen=True, slots=True)
class Comparison:
    """One test of a field. Its path and its value are not parsed yet."""

    field: Json
    op: str
    value: Json
    ignore_case: bool


@dataclass(slots=True)
class _Meter:
    """Bounds the bytes that one evaluation compares, so that no graph can hold a process."""

    comparisons: int = 0
    spent: int = 0

    def around(self, test: Test) -> Test:
        def metered(scope: Scope) -> bool:
            self.spent = 0
            return test(scope)

        return metered if self.comparisons > _UNMETERED_COMPARISONS else test

    def charge(self, left: Json, right: Json) -> None:
        if self.comparisons > _UNMETERED_COMPARISONS and self.spent <= limits.PURE_BYTES:
            self.spent += len(to_json([left, right]))
        if self.spent > limits.PURE_BYTES:
            raise EvaluationError(
                FailureCode.PAYLOAD_TOO_LARGE,
                f"the condition has compared over {limits.PURE_BYTES:,} bytes, which is the limit.",
            )


def compile_condition(raw: Json, zone: ZoneInfo) -> Callable[[Scope], bool]:
    """Return a function that evaluates `raw`, or raise `InvalidInput` if it is malformed."""
    meter = _Meter()

    def compile_comparison(comparison: Comparison, negated: bool) -> Test:
        path = parse_path(comparison.field)
        return _compare(comparison, path, compile_value(comparison.value), zone, meter)

    return meter.around(_compile(raw, compile_comparison, negated=False))


def compile_filter(resolved: Json, zone: ZoneInfo) -> Callable[[Scope], bool]:
    """Compile a wait's `where`, whose values are plain data. Raises `InvalidInput` if malformed.

    A comparison that would fail a step never helps an event to match, not even under `not`.
    """
    meter = _Meter()

    def compile_comparison(comparison: Comparison, negated: bool) -> Test:
        value = comparison.value
        if value is not None and (problem := check_operand(comparison.op, value)):
            raise InvalidInput(problem)
        path = parse_filter_field(comparison.field)
        compare = _compare(comparison, path, lambda _: value, zone, meter)

        def test(scope: Scope) -> bool:
            try:
                return compare(scope)
            except EvaluationError:
                return negated

        return test

    return meter.around(_compile(resolved, compile_comparison, negated=False))


def parse_filter_field(raw: Json) -> DataPath:
    """Parse the field of a comparison in a `where`, or raise `InvalidInput`."""
    path = parse_path(raw)
    if path.root in ("now", "subject", "owner"):
        raise InvalidInput(
            f"a filter on events cannot have {show(path.text)} as its field. "
            f'Compare a field of the payload with the value {{"ref": {show(path.text)}}} instead.'
        )
    return path


def parse_condition(raw: Json) -> Group | Comparison:
    """Parse the top level of a condition, or raise `InvalidInput`."""
    if not isinstance(raw, dict) or not raw:
        raise InvalidInput(
            'a condition is {"field", "op", "value"}, {"all": [...]}, {"any": [...]} or '
            f'{{"not": {{...}}}}, not {show(raw)}.'
        )
    join = next((key for key in _JOINS if key in raw), None)
    if join is None:
        return _parse_comparison(raw)
    if len(raw) > 1:
        raise InvalidInput(f'"{join}" must be the only key of its object, which has {listed(raw)}.')
    if join != "not" and not isinstance(raw[join], list):
        raise InvalidInput(f'"{join}" needs a list of conditions, not {show(raw[join])}.')
    return Group(join, [raw[join]] if join == "not" else raw[join])


def _parse_comparison(raw: dict[str, Json]) -> Comparison:
    for key in raw:
        if key not in _KEYS:
            hint = did_you_mean(str(key), _KEYS + _JOINS) or f" It has {listed(_KEYS)}."
            raise InvalidInput(f"a comparison has no key {show(key)}.{hint}")
    op, case = raw.get("op"), raw.get("case", "sensitive")
    for key in ("field", "op") if op == "empty" else ("field", "op", "value"):
        if key not in raw:
            raise InvalidInput(f'the comparison needs the key "{key}".')
    if not isinstance(op, str) or op not in OPERATORS:
        hint = did_you_mean(str(op), OPERATORS) or f" Use one of {listed(OPERATORS)}."
        raise InvalidInput(f"{show(op)} is not an operator.{hint}")
    if op == "empty" and raw.get("value") not in (None, True):
        raise InvalidInput('"empty" takes no value. For the opposite, put it inside "not".')
    if case not in ("sensitive", "insensitive"):
        raise InvalidInput(f'"case" is "sensitive" or "insensitive", not {show(case)}.')
    return Comparison(raw["field"], op, raw.get("value"), case == "insensitive")


def _compile(raw: Json, leaf: Callable[[Comparison, bool], Test], *, negated: bool) -> Test:
    parsed = parse_condition(raw)
    if isinstance(parsed, Comparison):
        return leaf(parsed, negated)
    if parsed.join == "not":
        inner = _compile(parsed.members[0], leaf, negated=not negated)
        return lambda scope: not inner(scope)
    tests = [_compile(member, leaf, negated=negated) for member in parsed.members]
    join = all if parsed.join == "all" else any
    return lambda scope: join(test(scope) for test in tests)


def _compare(
    comparison: Comparison, path: DataPath, operand: Reader, zone: ZoneInfo, meter: _Meter
) -> Test:
    meter.comparisons += 1
    op, read = comparison.op, path.read
    holds = OPERATORS[op]
    collation = Collation(zone, comparison.ignore_case)

    def test(scope: Scope) -> bool:
        left = read(scope)
        if left is MISSING:
            if op in ORDERING:
                raise path.missing(scope, f'Test it with "empty" before using "{op}".')
            left = None
        right = operand(scope)
        try:
            meter.charge(left, right)
            return holds(left, right, collation)
        except EvaluationError as error:
            message = f'Cannot apply "{op}" to {show(path.text)}: {error}'
            raise EvaluationError(error.code, message) from None

    return test
