import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from durable.errors import InvalidInput
from durable.graph.failures import EvaluationError, FailureCode
from durable.graph.scope import Scope, Unread
from durable.graph.values import compile_value

SCOPE = Scope(
    instance_id="i1",
    input={"items": [{"sku": "A"}], "none": None, "odd": {"ref": "now"}, "wait": "1h"},
    vars={"on": True},
    outputs={"pay": {"entry": 7}},
    errors={"ship": {"code": "lost"}},
    facts={"now": "NOW", "relative:PT1H": "SOON"},
)


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ({"a": [1, {"ref": "input.items.0.sku"}]}, {"a": [1, "A"]}),
        ([{"ref": "steps.pay.output.entry"}, {"ref": "steps.ship.error.code"}], [7, "lost"]),
        ([{"ref": "instance.id"}, {"ref": "now"}], ["i1", "NOW"]),
        ({"ref": "input.none", "default": 1}, None),
        ({"ref": "input.none.deeper", "default": {"ref": "vars.on"}}, True),
        ({"ref": "input.odd"}, {"ref": "now"}),
        ({"a": {"literal": {"ref": "now"}}}, {"a": {"ref": "now"}}),
        ({"format": "{{{vars.on}}} {input.items} {input.wait}"}, '{true} [{"sku":"A"}] 1h'),
        ([{"relative": "60m"}, {"relative": {"ref": "input.wait"}}], ["SOON", "SOON"]),
        ({"format": "pdf", "pages": 2}, {"format": "pdf", "pages": 2}),
    ],
)
def test_values_resolve_at_any_depth_and_data_stays_data(raw, expected):
    assert compile_value(raw)(SCOPE) == expected


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("input.itmes", 'Did you mean "items"?'),
        ("input.items.1", "a list of length 1"),
        ("input.none.x", '"input.none" is null'),
        ("steps.ship.output", 'node "ship" has no output'),
    ],
)
def test_a_missing_path_says_where_it_breaks_off(path, cause):
    with pytest.raises(EvaluationError) as caught:
        compile_value({"ref": path})(SCOPE)
    assert caught.value.code is FailureCode.INVALID_REFERENCE
    assert path in caught.value.message
    assert cause in caught.value.message


@pytest.mark.parametrize("path", ["", "inptu.a", "input..a", "steps.a", "instance", "now.year"])
def test_a_malformed_path_is_refused(path):
    with pytest.raises(InvalidInput):
        compile_value({"ref": path})


def test_a_default_does_not_hide_an_unread_fact():
    with pytest.raises(Unread) as caught:
        compile_value({"ref": "now", "default": 1})(Scope())
    assert caught.value.fact == "now"


def test_all_of_vars_is_a_snapshot():
    scope = Scope(vars={"a": 1})
    scope.vars["before"] = compile_value({"ref": "vars"})(scope)
    assert scope.vars == {"a": 1, "before": {"a": 1}}


@pytest.mark.parametrize(
    "raw",
    [
        {"format": "{input}" * 1_000},
        [{"ref": "input"}] * 1_000,
        [{"format": "{input}!"}] * 1_000,
        [{"ref": "vars.x", "default": [{"format": "{input}!"}] * 3}] * 10,
    ],
)
def test_a_small_value_cannot_multiply_a_payload(raw):
    with pytest.raises(EvaluationError) as caught:
        compile_value(raw)(Scope(input="x" * 2**20))
    assert caught.value.code is FailureCode.PAYLOAD_TOO_LARGE


def test_an_unused_default_is_neither_measured_nor_resolved():
    raw = [{"ref": "vars.on", "default": {"format": "{input.absent}"}}] * 20
    assert compile_value(raw)(SCOPE) == [True] * 20


@settings(derandomize=True, deadline=None)
@given(st.text("{}a. "))
def test_doubled_braces_escape_any_text(text):
    template = text.replace("{", "{{").replace("}", "}}")
    assert compile_value({"format": template})(SCOPE) == text
