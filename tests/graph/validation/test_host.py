import copy
import json
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, TypeAdapter

from durable.errors import InvalidGraph
from durable.graph.builtins.catalogue import BUILT_INS
from durable.graph.shapes import HostShape, LifecycleShape, StepShape, SubjectShape
from durable.graph.triggers import parse_trigger
from durable.graph.validation import validate_graph
from durable.graph.values import compile_value

SAMPLES = Path(__file__).parents[4] / "shared" / "graphs"


class Address(BaseModel):
    city: str


class Expense(BaseModel):
    total: Decimal
    manager: int | None
    state: str
    tier: Literal["gold", "basic"]
    paid: bool
    due: date = Field(serialization_alias="ends_on")
    address: Address


FIELDS = TypeAdapter(Expense)
HOST = HostShape(
    subjects={
        "expense": SubjectShape(FIELDS, frozenset({"state", "paid", "ends_on"}), scans=True),
        "plain": SubjectShape(FIELDS),
    },
    owner=TypeAdapter(Address),
    calendars=frozenset({"vienna"}),
    endpoints=frozenset({"erp"}),
    lifecycles={"payment": LifecycleShape("expense", frozenset({"pay"}))},
    notifier=True,
    directory=True,
    authorizer=True,
    definitions={"audit": "expense", "other": "plain", "free": None},
)
SHAPES = {
    "my.call": StepShape("my.call"),
    "my.task": StepShape("my.task", waits=True),
    "my.ticket": StepShape("my.ticket", waits=True, reassigns=True),
}
OUTCOMES = {
    "approval": "approved rejected",
    "condition": "true false",
    "start_workflow": "started",
    "transition": "transitioned",
    "wait": "met",
    "webhook": "queued",
}
ANN = [{"kind": "user", "id": "ann"}]
ROLE = [{"kind": "role", "role": "finance"}]
PAID = {"field": "subject.paid", "op": "equals", "value": True}
NOTIFY = {"type": "notify", "notification": "late", "recipients": ANN}
DAILY = {"trigger": "schedule", "cron": "@daily", "for_each": {}}


def one(kind, config=None, outcomes=None, *, trigger=None, settings=None, **keys):
    """A graph of one step, whose every outcome leads to the end."""
    return {
        "settings": settings or {},
        "nodes": [
            {"id": "go", "type": "trigger", "config": trigger or {}},
            {"id": "a", "type": kind, "config": config or {}, **keys},
            {"id": "done", "type": "end"},
        ],
        "edges": [{"from": "go", "to": "a"}]
        + [
            {"from": "a", "to": "done", "outcome": outcome}
            for outcome in (outcomes or OUTCOMES.get(kind, "next")).split()
        ],
    }


def started(**trigger):
    return one("set", trigger=trigger)


def hook(**subject):
    return started(trigger="webhook", subject=subject)


def reads(path, **keys):
    return one("set", {"x": {"ref": path}}, **keys)


def compares(field, op, value):
    return one("condition", {"when": {"field": f"subject.{field}", "op": op, "value": value}})


def writes(field, value):
    return one("set_field", {"field": f"subject.{field}", "value": value})


def asks(outcomes=None, **config):
    return one("approval", {"approvers": ANN} | config, outcomes)


def child(outcomes=None, **config):
    return one("start_workflow", {"definition": "audit"} | config, outcomes)


def escalates(kind, config, action, after="P1D"):
    return one(kind, config, escalations=[{"after": after, "actions": [action]}])


def days(calendar=None):
    return {"amount": 2, "unit": "business_days", "calendar": calendar}


def findings(document, host=HOST, subject_type="expense", shapes=SHAPES):
    try:
        validate_graph(document, shapes, host=host, subject_type=subject_type)
    except InvalidGraph as error:
        return error.findings
    return []


def found(*arguments, **keys):
    return [f"{finding.code} {finding.path}".strip() for finding in findings(*arguments, **keys)]


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the sample graphs are not here")
@pytest.mark.parametrize(
    ("name", "subject", "host"),
    [
        (
            "expense-approval",
            SubjectShape(FIELDS, frozenset({"state"})),
            {"authorizer": True, "directory": True},
        ),
        ("invoice-reminders", SubjectShape(FIELDS), {}),
        ("lease-renewal", SubjectShape(FIELDS, scans=True), {"definitions": {"renewal": "it"}}),
    ],
)
def test_graphs_in_the_laravel_format_validate_unchanged(name, subject, host):
    document = json.loads((SAMPLES / f"{name}.json").read_text())
    shapes = {"billing.remind": StepShape("billing.remind")}
    assert findings(document, HostShape({"it": subject}, **host), "it", shapes) == []


VALID = [
    *map(reads, ["subject", "subject.id", "subject.address.city", "owner.id", "owner.city"]),
    reads("trigger.payload.x", trigger={"trigger": "event", "event": "e", "debounce": "5s"}),
    compares("total", "between", [1, "250.00"]),
    compares("ends_on", "before", {"relative": days("vienna")}),
    compares("tier", "in", ["gold"]),
    writes("paid", False),
    writes("ends_on", {"ref": "now"}),
    asks("approved rejected expired cancelled"),
    asks("approved rejected expired", expires_in=days("weekdays")),
    asks(approvers={"ref": "input.people"}, rule="quorum", quorum={"ref": "input.n"}),
    one(
        "approval",
        {
            "stages": [
                {"name": "boss", "approvers": [{"kind": "field", "field": "subject.manager"}]},
                {"approvers": [ROLE[0] | {"weight": 1.5}], "rule": "weighted", "quorum": 2.5},
            ],
            "exclude": [{"kind": "triggered_by"}],
            "title": {"format": "Pay {subject.total}"},
        },
    ),
    child("completed failed", wait=True, subject="same"),
    child(definition="other", subject={"field": "subject.manager"}),
    one("transition", {"transition": "pay", "lifecycle": "payment"}),
    one("webhook", {"endpoint": "erp", "event": "paid", "payload": {"ref": "subject"}}),
    one("wait", {"condition": PAID, "poll": "1m", "timeout": days()}, "met timed_out"),
    one(
        "wait",
        {"event": "e", "where": PAID | {"field": "trigger.x", "value": {"ref": "subject.id"}}},
        "received",
        trigger={"trigger": "event", "event": "e"},
    ),
    escalates("my.task", {}, NOTIFY, {"ref": "input.patience"}),
    escalates("my.ticket", {}, {"type": "reassign", "to": ROLE}, days()),
    escalates("delay", {"for": 9}, {"type": "start_workflow", "definition": "audit"}),
    started(**DAILY | {"for_each": {"where": PAID, "limit": 5}}),
    started(trigger="schedule", preset={"every": "week", "day": "fri", "at": "9:00"}, for_each=[]),
    hook(value="header:X-Id"),
    hook(lookup="state", value={"format": "{trigger.payload.a}-{trigger.headers.b}"}),
]


@pytest.mark.parametrize("document", VALID)
def test_a_sound_graph_has_no_findings(document):
    assert findings(document) == []


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (reads("subject.due"), "unknown_field config.x"),
        (reads("subject.address.town"), "unknown_field config.x"),
        (reads("owner.plan"), "unknown_field config.x"),
        (
            reads("trigger.x", trigger={"trigger": "event", "event": "e"}),
            "invalid_reference config.x",
        ),
        (compares("paid", "gt", 1), "operator_not_allowed config.when.op"),
        (compares("total", "contains", "1"), "operator_not_allowed config.when.op"),
        (compares("total", "equals", "much"), "type_mismatch config.when.value"),
        (compares("ends_on", "gt", 5), "type_mismatch config.when.value"),
        (compares("tier", "equals", "glod"), "type_mismatch config.when.value"),
        (writes("total", 1), "field_not_writable config.field"),
        (writes("id", 1), "field_not_writable config.field"),
        (writes("nope", 1), "unknown_field config.field"),
        (writes("address.city", "x"), "invalid_config config.field"),
        (writes("ends_on", "soon"), "type_mismatch config.value"),
        (writes("state", None), "type_mismatch config.value"),
        (writes("state", {"ref": "subject.paid"}), "type_mismatch config.value"),
        (one("set_field", {"field": "subject.state"}), "invalid_config config.value"),
        (asks(expires_in="P1D"), "missing_outcome"),
        (asks(quorum=2), "invalid_config config"),
        (asks(rule="quorum", approvers={"ref": "input.x"}), "invalid_config config"),
        (asks(approvers=[{"kind": "team"}]), "invalid_config config.approvers.0"),
        (asks(approvers=[{"kind": "field"}]), "invalid_config config.approvers.0"),
        (asks(exclude=[{"kind": "user", "id": True}]), "invalid_config config.exclude.0.id"),
        (
            asks(approvers=[{"kind": "field", "field": "subject.boss"}]),
            "unknown_field config.approvers.0.field",
        ),
        (child(definition="audti"), "unknown_definition config.definition"),
        (child(definition="other", subject="same"), "type_mismatch config.subject"),
        (child(definition="free", subject={"field": "input.x"}), "type_mismatch config.subject"),
        (child(subject={"field": "subject.x"}), "unknown_field config.subject.field"),
        (child(subject="mine"), "invalid_config config.subject"),
        (child(wait={"ref": "input.x"}), "invalid_config config.wait"),
        (child("completed", wait=True), "missing_outcome"),
        (one("webhook", {"endpoint": "https://x", "event": "e"}), "invalid_config config.endpoint"),
        (one("delay", {"for": days("wien")}), "unknown_calendar config.for"),
        (one("set", {"x": {"relative": days("wien")}}), "unknown_calendar config.x.relative"),
        (one("set", settings={"calendar": "wien"}), "unknown_calendar settings.calendar"),
        (one("set", settings={"timeout": days("wien")}), "unknown_calendar settings.timeout"),
        (one("my.call", timeout=days()), "invalid_structure timeout"),
        (one("my.call", retry={"give_up_after": days()}), "invalid_structure retry.give_up_after"),
        (one("wait", {"condition": PAID, "poll": days()}), "invalid_config config.poll"),
        (one("wait", {"condition": PAID, "correlation": "x"}), "invalid_config config"),
        (one("wait", {"condition": None}), "invalid_config config.condition"),
        (one("wait", {"event": "e", "since": days()}, "received"), "invalid_config config.since"),
        (one("wait", {"event": "durable.x"}, "received"), "invalid_config config.event"),
        (
            one("wait", {"event": "e", "where": PAID}, "received"),
            "invalid_reference config.where.field",
        ),
        (escalates("my.task", {}, {"type": "x"}), "invalid_structure escalations.0.actions.0.type"),
        (
            one("my.task", escalations=[{"after": 1, "actions": []}]),
            "invalid_structure escalations.0.actions",
        ),
        (escalates("my.call", {}, NOTIFY), "invalid_config escalations"),
        (
            escalates("start_workflow", {"definition": "audit"}, NOTIFY),
            "invalid_config escalations",
        ),
        (escalates("my.task", {}, NOTIFY, "-P1D"), "invalid_config escalations.0.after"),
        (escalates("my.task", {}, NOTIFY, days("wien")), "unknown_calendar escalations.0.after"),
        (
            escalates("my.task", {}, {"type": "reassign", "to": ANN}),
            "invalid_config escalations.0.actions.0.type",
        ),
        (
            escalates("my.task", {}, NOTIFY | {"dat": 1}),
            "invalid_config escalations.0.actions.0.dat",
        ),
        (
            escalates(
                "my.task", {}, {"type": "start_workflow", "definition": "audit", "wait": True}
            ),
            "invalid_config escalations.0.actions.0.wait",
        ),
        (started(trigger="cron", cron="@daily"), "invalid_config config.trigger"),
        (started(trigger="event", event="durable.x"), "invalid_config config.event"),
        (started(trigger="event", event="e", debounce=days()), "invalid_config config.debounce"),
        *(
            (started(**DAILY | {"cron": cron}), "invalid_cron config.cron")
            for cron in ["61 * * * *", "* * * * * *", "0 0 30 2 *", "0 0 */20 * 1#2", "@reboot"]
        ),
        (started(trigger="schedule", cron="@daily"), "invalid_config config.for_each"),
        (
            started(trigger="schedule", preset={"every": "day", "day": 3}, for_each={}),
            "invalid_config config.preset",
        ),
        (
            one("set", trigger=DAILY, settings={"actor": "on_behalf_of"}),
            "actor_requires_user config.trigger",
        ),
        (started(trigger="webhook"), "invalid_config config.subject"),
        (hook(lookup="nope", value="payload:id"), "unknown_field config.subject.lookup"),
        (hook(value="order.id"), "invalid_config config.subject.value"),
        (hook(value={"ref": "input.id"}), "invalid_reference config.subject.value"),
    ],
)
def test_one_mistake_gives_one_finding_at_its_place(document, expected):
    assert found(document) == [expected]


@pytest.mark.parametrize(
    ("document", "path"),
    [
        (one("notify", {"notification": "n", "recipients": ANN}), "config"),
        (escalates("my.task", {}, NOTIFY), "escalations.0.actions.0"),
        (asks(approvers=ROLE), "config.approvers.0"),
        (one("webhook", {"endpoint": "erp", "event": "e"}), "config.endpoint"),
        (one("transition", {"transition": "pay"}), "config"),
        (one("set", settings={"actor": "on_behalf_of"}), "settings.actor"),
        (started(**DAILY), "config.for_each"),
        (hook(lookup="state", value="payload:state"), "config.subject.lookup"),
    ],
)
def test_a_missing_adapter_is_found_before_it_is_needed(document, path):
    assert found(document) == []
    assert found(document, HostShape({"expense": SubjectShape(FIELDS)})) == [
        f"adapter_missing {path}"
    ]


@pytest.mark.parametrize(
    "document", [reads("subject.id"), writes("state", ""), child(subject="same"), started(**DAILY)]
)
@pytest.mark.parametrize("subject_type", [None, "expnese"])
def test_using_a_subject_needs_a_registered_subject_type(document, subject_type):
    (finding,) = findings(document, subject_type=subject_type)
    assert finding.code == "unknown_subject_type"


def test_with_no_database_any_definition_may_exist():
    assert findings(child(definition="whatever"), HostShape(), None) == []


@pytest.mark.parametrize(
    ("document", "instead"),
    [
        (one("approval", {"preset": "four-eyes"}), '"approvers"'),
        (one("approval", {"stages": [{"approvers": ANN, "required": 2}]}), '"quorum"'),
        (started(trigger="manual", form="claim"), '"inputs"'),
        (started(trigger="webhook", endpoint="x", subject={"value": "payload:id"}), '"webhook"'),
    ],
)
def test_what_laravel_takes_from_other_packages_names_what_to_write(document, instead):
    (finding,) = findings(document)
    assert instead in finding.message.partition("is not supported")[2]


@pytest.mark.parametrize(
    ("document", "expected"),
    [(asks(), []), (one("my.task", outcomes="next error"), ["cycle_without_breaker"])],
)
def test_an_approval_breaks_a_cycle_but_a_custom_step_that_waits_does_not(document, expected):
    document["edges"][1]["to"] = "a"
    assert found(document) == expected


@pytest.mark.parametrize("built_in", BUILT_INS.values(), ids=BUILT_INS)
def test_every_built_in_config_has_a_json_schema(built_in):
    assert built_in.config.model_json_schema().keys() & {
        "properties",
        "anyOf",
        "propertyNames",
        "type",
    }


def places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


JUNK = [None, True, 0, -1.5, "", "x", [], [[]], [None], {}, {"ref": "input.x"}, {"format": "x"}]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(VALID), st.integers(0, 999), st.sampled_from(JUNK))
def test_a_damaged_graph_is_refused_with_findings_or_compiles(document, where, junk):
    document = copy.deepcopy(document)
    options = list(places(document["nodes"][:2]))
    holder, key = options[where % len(options)]
    holder[key] = junk
    try:
        graph = validate_graph(document, SHAPES, host=HOST, subject_type="expense")
    except InvalidGraph as error:
        refusal = error
    else:
        step = graph.nodes[1]
        actions = [action.expanded_config for level in step.escalations for action in level.actions]
        assert callable(compile_value([step.expanded_config, *actions]))
        assert parse_trigger(graph.nodes[0].config).trigger
        return
    assert not any("validator raised" in finding.message for finding in refusal.findings)
