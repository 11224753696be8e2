import pytest

from durable.graph.inputs import compile_inputs, declared_names
from durable.graph.scope import Scope
from durable.graph.triggers import ManualTrigger, parse_trigger
from durable.graph.values import compile_value


def test_a_trigger_is_manual_unless_it_says_otherwise():
    assert parse_trigger({}) == ManualTrigger()


@pytest.mark.parametrize(
    "value", ["payload:order.id", "header:X-Order", {"ref": "trigger.payload.order.id"}]
)
def test_a_webhook_reads_its_subject_from_the_request(value):
    subject = parse_trigger({"trigger": "webhook", "subject": {"value": value}}).subject
    request = Scope(trigger={"payload": {"order": {"id": "A1"}}, "headers": {"x-order": "A1"}})
    assert (subject.lookup, compile_value(subject.value_template)(request)) == ("id", "A1")


@pytest.mark.parametrize(
    ("written", "expected"),
    [("header:X-Key", ("header", "x-key")), ("payload:Order.id", ("payload", "Order.id"))],
)
def test_a_webhook_says_where_its_idempotency_key_is(written, expected):
    key = parse_trigger({"trigger": "webhook", "idempotency": {"from": written}}).idempotency
    assert (key.source, key.name) == expected


def test_other_triggers_than_manual_take_any_input():
    config = {"trigger": "event", "event": "paid"}
    assert compile_inputs(config)({"any": 1}) is None
    assert declared_names(config) == ()
