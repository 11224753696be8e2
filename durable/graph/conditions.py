"""Conditions: comparisons joined by `all`, `any` and `not`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol
from zoneinfo import ZoneInfo

from durable import limits
from durable.errors import InvalidInput, did_you_mean
from durable.graph.failures import EvaluationError, FailureCode
from durable.graph.meter import FEW, Meter
from durable.graph.operators import OPERATORS, ORDERING, Collation, check_operand
from durable.graph.paths import MISSING, DataPath, Reader, parse_path
from durable.graph.scope import Scope
from durable.graph.values import compile_value
from durable.graph.wording import listed, show
from durable.payloads import Json

_JOINS = ("all", "any", "not")
_KEYS = ("field", "op", "value", "case")


class _Test(Protocol):
    def __call__(self, scope: Scope, meter: Meter | None = None, /) -> bool: ...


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


def compile_condition(raw: Json, zone: ZoneInfo) -> Callable[[Scope], bool]:
    """Return a function that evaluates `raw`, or raise `InvalidInput` if it is malformed."""

    def compile_comparison(comparison: Comparison, negated: bool) -> _Test:
        path = parse_path(comparison.field)
        return _compare(comparison, path, compile_value(comparison.value), zone)

    return _metered(raw, compile_comparison)


def compile_filter(resolved: Json, zone: ZoneInfo) -> Callable[[Scope], bool]:
    """Compile a wait's `where`, whose values are plain data. Raises `InvalidInput` if malformed.

    A comparison that would fail a step never helps an event to match, not even under `not`.
    """

    def compile_comparison(comparison: Comparison, negated: bool) -> _Test:
        value = comparison.value
        if value is not None and (problem := check_operand(comparison.op, value)):
            raise InvalidInput(problem)
        compare = _compare(comparison, parse_filter_field(comparison.field), lambda _: value, zone)

        def test(scope: Scope, meter: Meter | None = None) -> bool:
            try:
                return compare(scope, meter)
            except EvaluationError:
                return negated

        return test

    return _metered(resolved, compile_comparison)


def comparisons(condition: Json, truth: bool = True) -> Iterator[tuple[Comparison, bool]]:
    """Yield every comparison, with how it should come out to help the condition hold."""
    parsed = parse_condition(condition)
    if isinstance(parsed, Comparison):
        yield parsed, truth
    else:
        for member in parsed.members:
            yield from comparisons(member, truth != (parsed.join == "not"))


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


def _metered(raw: Json, leaf: Callable[[Comparison, bool], _Test]) -> Callable[[Scope], bool]:
    test = _compile(raw, leaf, negated=False)
    if len(list(comparisons(raw))) <= FEW:
        return test
    return lambda scope: test(scope, Meter(limits.PURE_BYTES))


def _compile(raw: Json, leaf: Callable[[Comparison, bool], _Test], *, negated: bool) -> _Test:
    parsed = parse_condition(raw)
    if isinstance(parsed, Comparison):
        return leaf(parsed, negated)
    if parsed.join == "not":
        inner = _compile(parsed.members[0], leaf, negated=not negated)
        return lambda scope, meter=None: not inner(scope, meter)
    tests = [_compile(member, leaf, negated=negated) for member in parsed.members]
    join = all if parsed.join == "all" else any
    return lambda scope, meter=None: join(test(scope, meter) for test in tests)


def _compare(comparison: Comparison, path: DataPath, operand: Reader, zone: ZoneInfo) -> _Test:
    op, read = comparison.op, path.read
    holds = OPERATORS[op]
    collation = Collation(zone, comparison.ignore_case)

    def test(scope: Scope, meter: Meter | None = None) -> bool:
        left = read(scope)
        if left is MISSING:
            if op in ORDERING:
                raise path.missing(scope, f'Test it with "empty" before using "{op}".')
            left = None
        right = operand(scope)
        try:
            if meter:
                _charge(meter, left, right)
            return holds(left, right, collation)
        except EvaluationError as error:
            message = f'Cannot apply "{op}" to {show(path.text)}: {error}'
            raise EvaluationError(error.code, message) from None

    return test


def _charge(meter: Meter, left: Json, right: Json) -> None:
    if not meter.exceeded:  # A filter goes on after an error, and must not measure any more.
        meter.count([left, right])
    if meter.exceeded:
        raise EvaluationError(
            FailureCode.PAYLOAD_TOO_LARGE,
            f"the condition has compared over {meter.limit:,} bytes, which is the limit.",
        )
