import pytest
from pydantic import ValidationError

from durable.graph.builtins import DelayConfig, SinceNode, WaitConfig, config_template
from durable.graph.model import Node
from durable.graph.scope import Scope
from durable.graph.values import compile_value


def resolved(kind, config):
    template = config_template(Node(id="a", type=kind, config=config))
    return compile_value(template)(Scope(input={"due": "2030-01-31"}))


def test_the_single_form_of_a_wait_listens_for_received():
    config = WaitConfig.model_validate({"event": "paid", "correlation": 42, "since": {"node": "a"}})
    ((outcome, listener),) = config.listeners().items()
    assert (outcome, listener.event, listener.correlation) == ("received", "paid", "42")
    assert listener.since == SinceNode(node="a")


def test_several_events_keep_their_order():
    config = WaitConfig.model_validate({"events": {"z": {"event": "x"}, "a": {"event": "y"}}})
    assert list(config.listeners()) == ["z", "a"]


@pytest.mark.parametrize(
    "more",
    [
        *({"correlation": value} for value in (None, "", {}, True, "a\0")),
        {"timeout": None},
        {"until": None},
        {"until": "soon"},
        {"timeout": 1, "until": "2030-01-01"},
        {"since": "P8D"},
        {"events": {"a": {"event": "x"}}},
    ],
)
def test_a_wait_never_loses_its_address_or_its_end_quietly(more):
    with pytest.raises(ValidationError):
        WaitConfig.model_validate({"event": "paid", **more})


@pytest.mark.parametrize("raw", [{}, {"for": None}, {"for": -1}, {"for": 1, "offset": 1}])
def test_a_delay_needs_exactly_one_deadline(raw):
    with pytest.raises(ValidationError):
        DelayConfig.model_validate(raw)


def test_until_field_is_read_as_a_path():
    raw = resolved("delay", {"until_field": "input.due", "offset": "-P1D"})
    config = DelayConfig.model_validate(raw)
    assert (config.until, config.offset.text) == ("2030-01-31", "-P1D")


def test_a_config_whose_only_key_is_format_stays_an_object():
    assert resolved("report.print", {"format": "pdf"}) == {"format": "pdf"}
