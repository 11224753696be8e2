import pytest

from durable.errors import InvalidInput
from durable.graph.inputs import compile_inputs, declared_names


@pytest.mark.parametrize(
    ("declared", "good", "bad"),
    [
        ({"type": "text", "rules": ["max:2"]}, "10", "100"),
        ({"type": "decimal", "rules": ["min:2"]}, "2.0", "1.999"),
        ({"type": "number"}, 1.5, True),
        ({"type": "integer"}, 2, 2.5),
        ({"type": "boolean"}, False, 0),
        ({"type": "date"}, "2030-01-31", "2030-01-31T00:00:00Z"),
        ({"type": "datetime"}, "2030-01-31T00:00:00Z", "noon"),
        ({"type": "select", "options": [{"value": 1, "label": "One"}]}, 1, True),
        ({"type": "list", "options": {"a": "Apples"}}, ["a"], ["a", "b"]),
        ({"type": "object"}, {"a": 1}, "a"),
        ({"type": "email"}, "a@example.com", "a@example"),
        ({"rules": ["url"]}, "https://example.com/a?b", "example.com"),
        ({"required": True}, False, None),
    ],
)
def test_a_declared_input_takes_only_what_fits(declared, good, bad):
    check = compile_inputs({"inputs": [{"name": "x", **declared}]})
    check({"x": good})
    with pytest.raises(InvalidInput, match=r"input\.x"):
        check({"x": bad})


def test_every_bad_field_is_named_at_once():
    config = {"inputs": [{"name": "amount", "required": True}, {"name": "note", "type": "text"}]}
    with pytest.raises(InvalidInput) as caught:
        compile_inputs(config)({"amout": 1, "note": 2})
    assert str(caught.value).splitlines() == [
        "input.amount is required.",
        "input.note must be text, not 2.",
        'input.amout is not a declared input. Did you mean "amount"?',
    ]
    assert declared_names(config) == ("amount", "note")


def test_no_input_reads_as_an_empty_object():
    assert compile_inputs({"schema": {"type": "object"}})(None) is None
    with pytest.raises(InvalidInput, match="required"):
        compile_inputs({"inputs": [{"name": "x", "required": True}]})(None)


def test_with_nothing_declared_anything_passes():
    assert compile_inputs({})([1, "two"]) is None


def test_a_schema_is_checked_with_its_references_and_formats():
    schema = {
        "$defs": {"day": {"type": "string", "format": "date"}},
        "properties": {"on": {"$ref": "#/$defs/day"}, "id": {"type": "integer"}},
    }
    with pytest.raises(InvalidInput) as caught:
        compile_inputs({"schema": schema})({"on": "Monday", "id": "x"})
    places = {line.partition(":")[0] for line in str(caught.value).splitlines()}
    assert places == {"input.on", "input.id"}
    assert declared_names({"schema": schema}) == ("on", "id")


DOUBLING = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)} | {"40": {}}


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"$ref": "other.json"}, "Nothing is fetched"),
        ({"$ref": "#"}, "recursive"),
        ({"$ref": "#/$defs/0", "$defs": DOUBLING}, "over 20,000 parts"),
        ({"pattern": r"(a)\1"}, "backreferences"),
        ({"type": "texty"}, "not valid at type"),
    ],
)
def test_a_schema_that_is_invalid_or_unbounded_is_refused(schema, words):
    with pytest.raises(InvalidInput, match=words):
        compile_inputs({"schema": schema})


def test_a_field_named_id_is_not_taken_for_the_keyword():
    schema = {"dependentRequired": {"id": ["kind"]}, "example": {"id": 1, "kind": "a"}}
    with pytest.raises(InvalidInput, match='"kind" is a required'):
        compile_inputs({"schema": schema})({"id": 1})
