from zoneinfo import ZoneInfo

import pytest

from durable.errors import InvalidInput
from durable.graph.conditions import compile_condition, compile_filter
from durable.graph.failures import EvaluationError, FailureCode
from durable.graph.operators import OPERATORS
from durable.graph.scope import Scope, Unread

VIENNA = ZoneInfo("Europe/Vienna")


def holds(left, op, right, **more):
    condition = {"field": "input", "op": op, "value": right, **more}
    return compile_condition(condition, VIENNA)(Scope(input=left))


@pytest.mark.parametrize(
    ("left", "op", "right", "expected"),
    [
        ("007", "equals", "7", False),
        ("007", "equals", 7, True),
        (0.1, "equals", "0.10", True),
        (True, "equals", 1, False),
        ([True], "equals", [1], False),
        ({"a": 1}, "equals", {"a": 1.0}, True),
        ("10", "gt", "9", True),
        ("9007199254740993", "gt", 9007199254740992, True),
        (5, "between", [5, "5.0"], True),
        (6, "between", [1, 5], False),
        ("2", "in", [1, 2], True),
        ("urgent", "contains", "gen", True),
        ([1, 2], "contains", 3, False),
        ("2030-01-01T12:00:00Z", "equals", "2030-01-01T13:00:00+01:00", True),
        ("2030-01-01T23:30:00Z", "equals", "2030-01-02", True),
        ("2030-01-01T12:00:00Z", "after", "2030-01-01", False),
        ("2030-01-01T12:30:00", "before", "2030-01-01T12:00:00Z", True),
        ([], "empty", None, True),
        (0, "empty", None, False),
        (False, "empty", None, False),
    ],
)
def test_operators(left, op, right, expected):
    assert holds(left, op, right) is expected


def test_null_makes_every_operator_false_but_two():
    true = {op for op in OPERATORS if holds(None, op, None if op == "empty" else [None, 1])}
    assert true == {"empty", "not_equals"}


def test_case_can_be_ignored():
    assert not holds("Straße", "in", ["STRASSE"])
    assert holds("Straße", "in", ["STRASSE"], case="insensitive")


@pytest.mark.parametrize(
    ("left", "op", "right"),
    [
        ("n/a", "gt", 5),
        (True, "gt", 0),
        ("NaN", "lt", 1),
        (1, "before", 2),
        (0, "between", [1, "x"]),
    ],
)
def test_values_with_no_order_fail_the_step(left, op, right):
    with pytest.raises(EvaluationError) as caught:
        holds(left, op, right)
    assert caught.value.code is FailureCode.TYPE_MISMATCH


def test_a_missing_path_is_null_unless_it_is_ordered():
    empty = {"field": "input.x", "op": "empty"}
    large = {"field": "input.x", "op": "gt", "value": 1}
    assert compile_condition({"any": [empty, large]}, VIENNA)(Scope(input={}))
    with pytest.raises(EvaluationError) as caught:
        compile_condition(large, VIENNA)(Scope(input={}))
    assert caught.value.code is FailureCode.INVALID_REFERENCE


def test_a_condition_asks_for_the_time():
    with pytest.raises(Unread):
        holds("2030-01-01", "before", {"ref": "now"})


def test_a_failing_comparison_never_helps_a_filter_to_match():
    broken = {"field": "trigger.n", "op": "gt", "value": 5}
    sound = {"field": "trigger.n", "op": "equals", "value": "n/a"}
    filters = [broken, {"not": broken}, {"not": {"not": broken}}, {"any": [broken, sound]}]
    matches = [compile_filter(each, VIENNA)(Scope(trigger={"n": "n/a"})) for each in filters]
    assert matches == [False, False, False, True]


def test_a_filter_does_not_resolve_its_values_again():
    where = {"field": "trigger", "op": "equals", "value": {"ref": "input"}}
    assert compile_filter(where, VIENNA)(Scope(input=1, trigger={"ref": "input"}))


@pytest.mark.parametrize(
    "raw",
    [
        None,
        {},
        {"all": {}},
        {"all": [], "any": []},
        {"field": "trigger", "op": "gt"},
        {"field": "trigger", "op": ["gt"], "value": 1},
        {"field": "trigger", "op": "in", "value": 1},
        {"field": "trigger", "op": "empty", "value": False},
        {"field": "now", "op": "empty"},
    ],
)
def test_a_malformed_filter_is_refused(raw):
    with pytest.raises(InvalidInput):
        compile_filter(raw, VIENNA)


def test_one_evaluation_compares_a_bounded_number_of_bytes():
    wide = {"any": [{"field": "trigger", "op": "contains", "value": "x"}] * 20_000}
    holds, accepts = compile_condition(wide, ZoneInfo("UTC")), compile_filter(wide, ZoneInfo("UTC"))
    large = Scope(trigger=["y" * 1_000] * 4_000)
    with pytest.raises(EvaluationError, match="the limit"):
        holds(large)
    assert not accepts(large)
    assert holds(Scope(trigger="x"))
    assert accepts(Scope(trigger="x"))
