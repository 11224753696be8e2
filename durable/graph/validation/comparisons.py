"""Conditions are well formed, and their operators fit what they compare."""

from zoneinfo import ZoneInfo

from durable.errors import InvalidInput
from durable.graph.builtins.sites import Location
from durable.graph.conditions import Comparison, parse_condition, parse_filter_field
from durable.graph.instants import as_moment
from durable.graph.numbers import as_number
from durable.graph.operators import ORDERING, Collation, check_operand
from durable.graph.paths import parse_path
from durable.graph.schemas import Known
from durable.graph.validation.references import Holes, References
from durable.graph.wording import listed, show
from durable.payloads import Json

KIND_NAMES = {
    "array": "a list",
    "boolean": "true or false",
    "decimal": "a number",
    "number": "a number",
    "object": "an object",
    "string": "text",
}
_NUMBERS = frozenset({"number", "decimal"})
_APPLIES_TO = {
    **dict.fromkeys(ORDERING, _NUMBERS | {"string"}),
    "before": frozenset({"string"}),
    "after": frozenset({"string"}),
    "contains": frozenset({"string", "array"}),
}


def check_condition(references: References, raw: Json, at: Location, *, is_filter: bool) -> None:
    """Report what is wrong with a condition, or with a wait's filter."""
    try:
        parsed = parse_condition(raw)
    except InvalidInput as error:
        references.add("invalid_config", at, str(error))
        return
    if isinstance(parsed, Comparison):
        _check_comparison(references, parsed, at, is_filter=is_filter)
        return
    for index, member in enumerate(parsed.members):
        place = (*at, "not") if parsed.join == "not" else (*at, parsed.join, index)
        check_condition(references, member, place, is_filter=is_filter)


def _check_comparison(
    references: References, comparison: Comparison, at: Location, *, is_filter: bool
) -> None:
    op, value_at = comparison.op, (*at, "value")
    known = Known()
    try:
        path = (parse_filter_field if is_filter else parse_path)(comparison.field)
    except InvalidInput as error:
        references.add("invalid_reference", (*at, "field"), str(error))
    else:
        # In a filter, "trigger" is the awaited event's payload, of which nothing is known.
        if not (is_filter and path.root == "trigger"):
            known = references.path(path, (*at, "field"), optional=op not in ORDERING)
    kinds = known.kinds()
    holes: Holes = {}
    value = references.value(comparison.value, value_at, holes)
    if kinds and not kinds & _APPLIES_TO.get(op, kinds):
        message = f'"{op}" does not apply to {show(comparison.field)}, which is {_name(kinds)}.'
        references.add("operator_not_allowed", (*at, "op"), message)
    elif op != "empty" and value_at not in holes:
        problem = check_operand(op, value) or (
            None if holes else _misfit(op, kinds, value) or _never_held(comparison, known, value)
        )
        if problem:
            references.add("type_mismatch", value_at, problem)


def _misfit(op: str, kinds: frozenset[str] | None, value: Json) -> str | None:
    """Say why a literal value can never be compared with the field, if that is so."""
    if value is None:
        return f'"{op}" with null always gives the same answer. Test for null with "empty".'
    if op in ORDERING:
        for operand in value if op == "between" else [value]:
            is_number, is_moment = as_number(operand) is not None, as_moment(operand) is not None
            if op in ("before", "after") and not is_moment:
                return f'"{op}" needs a date or an instant, not {show(operand)}.'
            if kinds and kinds <= _NUMBERS and not is_number:
                return f'the field is a number, so "{op}" needs one too, not {show(operand)}.'
            if not (is_number or is_moment):
                return f'"{op}" needs a number, a date or an instant, not {show(operand)}.'
    elif kinds and op != "contains":
        operands = value if op == "in" else [value]
        if operands and not any(kinds & _kinds_equal_to(operand) for operand in operands):
            return f"the field is {_name(kinds)}, so it never equals {show(operands[0])}."
    return None


def _never_held(comparison: Comparison, known: Known, value: Json) -> str | None:
    """Say why a field of dates, or of listed words, can never meet a literal value."""
    op = comparison.op
    if op == "contains":
        return None
    operands = value if op in ("in", "between") else [value]
    if known.is_moment():
        for operand in operands:
            if operand is not None and as_moment(operand) is None:
                return f"the field is a date or an instant, which {show(operand)} is not."
    choices = known.choices()
    if choices and op not in ORDERING and not comparison.ignore_case:
        equal = Collation(ZoneInfo("UTC"), ignore_case=False).equal
        if operands and not any(equal(a, b) for a in operands for b in choices):
            return f"the field is one of {listed(choices)}, so it never equals {show(operands[0])}."
    return None


def _kinds_equal_to(value: Json) -> frozenset[str]:
    if as_number(value) is not None:
        return _NUMBERS | {"string"}
    kinds = {bool: ["boolean"], str: ["string"], list: ["array", "object"], dict: ["object"]}
    return frozenset(kinds.get(type(value), ()))


def _name(kinds: frozenset[str]) -> str:
    return " or ".join(sorted({KIND_NAMES.get(kind, kind) for kind in kinds}))
