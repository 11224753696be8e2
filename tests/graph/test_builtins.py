import pytest
from pydantic import ValidationError

from durable.graph.builtins import (
    ApprovalConfig,
    DelayConfig,
    SinceNode,
    StartWorkflowConfig,
    SubjectById,
    WaitConfig,
)
from durable.graph.model import Node
from durable.graph.scope import Scope
from durable.graph.values import compile_value


def resolved(kind, config):
    template = Node(id="a", type=kind, config=config).expanded_config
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


@pytest.mark.parametrize(
    ("value", "ids"), [(7, ("7",)), (["a", 7, None, "7"], ("a", "7")), (None, ()), ("", ())]
)
def test_a_field_party_becomes_the_users_that_the_field_holds(value, ids):
    party = {"kind": "field", "field": "subject.team.leads", "weight": 2}
    node = Node(id="a", type="approval", config={"stages": [{"approvers": [party]}]})
    raw = compile_value(node.expanded_config)(Scope(facts={"subject.team": {"leads": value}}))
    ((party,),) = (stage.approvers for stage in ApprovalConfig.model_validate(raw).all_stages())
    assert (party.kind, party.ids, party.weight) == ("user", ids, 2)


@pytest.mark.parametrize(
    "more",
    [
        {"quorum": 2},
        {"rule": "quorum", "quorum": None},
        {"rule": "quorum", "quorum": 0},
        {"rule": "quorum", "quorum": 1.5},
        {"expires_in": None},
        {"exclude": None},
    ],
)
def test_an_approval_never_loses_a_safeguard_quietly(more):
    assert ApprovalConfig.model_validate({"approvers": []}).all_stages()[0].rule == "any"
    with pytest.raises(ValidationError):
        ApprovalConfig.model_validate({"approvers": [], **more})


def test_a_waits_condition_is_kept_to_be_evaluated_at_each_check():
    condition = {"field": "subject.due", "op": "before", "value": {"ref": "now"}}
    config = WaitConfig.model_validate(resolved("wait", {"condition": condition}))
    assert (config.condition, config.poll.seconds, config.listeners()) == (condition, 900, {})


@pytest.mark.parametrize(
    ("keys", "subject", "given"),
    [
        ({}, "same", False),
        ({"subject": None}, None, True),
        ({"subject": {"field": "input.due"}}, SubjectById(id="2030-01-31"), True),
    ],
)
def test_a_child_gets_the_subject_that_is_named(keys, subject, given):
    raw = resolved("start_workflow", {"definition": "child", **keys})
    config = StartWorkflowConfig.model_validate(raw)
    assert (config.subject, config.subject_given) == (subject, given)
