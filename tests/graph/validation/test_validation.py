import copy
from decimal import Decimal
from itertools import pairwise
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, field_validator

from durable.errors import InvalidGraph
from durable.graph.conditions import compile_condition
from durable.graph.shapes import StepShape
from durable.graph.validation import validate_graph
from durable.graph.values import compile_value


class Card(BaseModel):
    number: str


class Transfer(BaseModel):
    iban: str


class Charge(BaseModel):
    model_config = ConfigDict(extra="forbid")
    amount: Decimal
    note: str = ""
    tags: list[str] = []
    method: Card | Transfer | None = None
    limit: int = 0

    @field_validator("limit")
    @classmethod
    def under_amount(cls, limit, info):
        if limit > info.data.get("amount", 0):
            raise ValueError("the limit is over the amount")
        return limit


class Receipt(BaseModel):
    entry: int = Field(serialization_alias="entryId")
    cards: list[Card]
    extra: dict


class Route(BaseModel):
    mode: Literal["one", "two"] = "one"
    text: str = ""


SHAPES = {
    shape.key: shape
    for shape in [
        StepShape("shop.any"),
        StepShape("shop.charge", config=TypeAdapter(Charge), output=TypeAdapter(Receipt)),
        StepShape("shop.route", lambda config: [config.mode], TypeAdapter(Route)),
        StepShape("shop.pick", lambda config: [config.get("mode", "one")]),
    ]
}
INPUTS = [
    {"name": "amount", "type": "decimal"},
    {"name": "count", "type": "integer"},
    {"name": "name", "type": "text"},
    {"name": "rush", "type": "boolean"},
]


def node(id, type, **config):
    return {"id": id, "type": type, "config": config}


def graph(nodes, edges):
    """Edges are written as "source target [outcome]"."""
    return {
        "nodes": [node("start", "trigger", inputs=INPUTS), *nodes, node("done", "end")],
        "edges": [dict(zip(["from", "to", "outcome"], e.split(), strict=False)) for e in edges],
    }


def chain(*nodes):
    names = ["start", *(each["id"] for each in nodes), "done"]
    return graph(nodes, [f"{source} {target}" for source, target in pairwise(names)])


def fan(middle, *outcomes):
    return graph([middle], ["start a", *(f"a done {outcome}" for outcome in outcomes)])


def findings(document, shapes=SHAPES):
    try:
        validate_graph(document, shapes)
    except InvalidGraph as error:
        return error.findings
    return []


def codes(document):
    return [finding.code for finding in findings(document)]


def ref(path):
    return {"ref": path}


RICH = graph(
    [
        node("init", "set", total=0, label={"format": "for {input.name}"}),
        node("again", "loop", max=3, reset_on=["init"]),
        node("pay", "shop.charge", amount=ref("input.amount"), tags=["a", ref("vars.label")]),
        node("nap", "delay", until_field="input.name", offset="-P1D"),
        node(
            "hear",
            "wait",
            timeout={"amount": ref("input.count"), "unit": "days"},
            events={
                "sent": {
                    "event": "parcel.sent",
                    "correlation": ref("steps.pay.output.entryId"),
                    "since": {"node": "pay"},
                    "where": {"field": "trigger.at", "op": "after", "value": {"relative": "-1h"}},
                }
            },
        ),
        node(
            "pick",
            "branch",
            default="small",
            cases=[
                {
                    "outcome": "big",
                    "when": {"all": [{"field": "vars.total", "op": "gt", "value": 5}]},
                }
            ],
        ),
        node("lost", "end", status="failed", reason=ref("steps.pay.error.message")),
    ],
    [
        "start init",
        "init again",
        "again pay continue",
        "again done exhausted",
        "pay nap",
        "pay lost error",
        "nap hear",
        "hear pick sent",
        "hear again timed_out",
        "pick again big",
        "pick done small",
    ],
)


def test_a_graph_that_uses_every_built_in_is_valid():
    assert len(validate_graph(RICH, SHAPES).nodes) == 9


def test_a_finding_names_the_node_the_place_and_the_remedy():
    (finding,) = findings(chain(node("charge", "shop.charge", amount=ref("input.amout"))))
    assert finding.code == "unknown_input"
    assert str(finding) == (
        'node "charge", config.amount: the reference "input.amout" names no declared input. '
        'Did you mean "input.amount"?'
    )


def test_unrelated_mistakes_are_reported_together_and_once_each():
    document = chain(
        node("a", "shop.any", x=ref("input.nope")) | {"retyr": {}},
        node("second", "dealy"),
        node("third", "shop.charge"),
    )
    document["edges"][2]["to"] = "thrid"
    assert sorted(codes(document)) == [
        "dangling_edge",
        "invalid_config",
        "invalid_structure",
        "unknown_input",
        "unknown_node_type",
    ]


def test_a_custom_type_without_an_app_says_to_pass_one():
    (finding,) = findings(chain(node("a", "shop.any")), {})
    assert "Client(app=" in finding.message
    assert "--app" in finding.message


@pytest.mark.parametrize(
    ("document", "code"),
    [
        ({"nodes": [node("done", "end")]}, "trigger_count"),
        (graph([node("b", "trigger")], ["start done", "b done"]), "trigger_count"),
        (
            graph([node("a", "shop.any")], ["start a", "a done", "a start error"]),
            "trigger_has_incoming",
        ),
        (graph([], ["start done", "done done"]), "end_has_outgoing"),
        (
            graph([node("b", "set"), node("a", "set")], ["start done", "a b", "b done"]),
            "unreachable_node",
        ),
        (
            graph([node("a", "shop.any")], ["start a", "a done", "a a error"]),
            "cycle_without_breaker",
        ),
        (
            graph([node("a", "loop", max=1)], ["start a", "a done continue", "a a exhausted"]),
            "cycle_without_breaker",
        ),
        (fan(node("a", "loop", max=1), "continue"), "missing_outcome"),
        (fan(node("a", "loop", max=1), "continue", "exausted"), "unknown_outcome"),
        (fan(node("a", "loop", max=1), "continue", ""), "outcome_label_required"),
        (fan(node("a", "set"), "next", ""), "duplicate_outcome"),
        (fan(node("a", "wait", event="e"), "received", "timed_out"), "unknown_outcome"),
        (fan(node("a", "wait", event="e", timeout=1), "received"), "missing_outcome"),
        (
            fan(node("a", "loop", max=1, reset_on=["x"]), "continue", "exhausted"),
            "invalid_reference",
        ),
        (fan(node("a", "loop", max=ref("input.count")), "continue", "exhausted"), "invalid_config"),
        (fan(node("a", "wait", event="e", since={"node": "x"}), "received"), "invalid_reference"),
        (
            fan(node("a", "wait", event="e", where={"field": "now", "op": "empty"}), "received"),
            "invalid_reference",
        ),
        (fan(node("a", "wait", events=ref("input")), "sent"), "invalid_config"),
        (chain(node("a", "delay", until=ref("input.name"), **{"for": 1})), "invalid_config"),
        (chain(node("a", "delay", until=ref("input.name"), offset="soon")), "invalid_config"),
        (chain(node("a", "set", **{"a.b": ref("input.name")})), "invalid_config"),
    ],
)
def test_one_mistake_gives_one_finding(document, code):
    assert codes(document) == [code]


def test_a_graph_needs_an_end():
    document = graph([node("a", "delay", **{"for": 1})], ["start a", "a a"])
    document["nodes"].pop()
    assert codes(document) == ["no_end"]


def test_a_bad_until_field_is_reported_under_its_own_key():
    (finding,) = findings(chain(node("a", "delay", until_field="input.nope")))
    assert (finding.code, finding.path) == ("unknown_input", "config.until_field")


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"amount": "1.50"}, []),
        (ref("input"), []),
        ({"amount": ref("input.name"), "note": ref("input.amount")}, []),
        ({"amount": ref("input.count"), "limit": 50}, []),
        ({"amount": 1, "method": {"iban": ref("trigger.iban")}}, []),
        ({"amount": 1, "method": ref("trigger")}, []),
        ({"amount": 1, "note": {"ref": "input.count", "default": "x"}}, []),
        ({"amount": 1, "limit": 50}, [("invalid_config", "config.limit")]),
        ({"amount": "much", "note": ref("input.name")}, [("invalid_config", "config.amount")]),
        ({"note": ref("input.name")}, [("invalid_config", "config.amount")]),
        ({"amount": 1, "noet": ref("input.name")}, [("invalid_config", "config.noet")]),
        ({"amount": 1, "tags": [ref("input.name"), 2]}, [("invalid_config", "config.tags.1")]),
        ({"amount": 1, "note": ref("input.count")}, [("type_mismatch", "config.note")]),
        ({"amount": 1, "tags": {"format": "{now}"}}, [("type_mismatch", "config.tags")]),
    ],
)
def test_literals_are_checked_and_references_get_the_benefit_of_the_doubt(config, expected):
    found = findings(chain(node("a", "shop.charge", **config)))
    assert [(finding.code, finding.path) for finding in found] == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (ref("steps.pay.output.entryId"), []),
        (ref("steps.pay.output.cards.0.number"), []),
        (ref("steps.pay.output.extra.what.ever"), []),
        ({"ref": "vars.later", "default": 0}, []),
        ({"literal": ref("nowhere")}, []),
        ({"ref": "main", "repository": "shop"}, []),
        (ref("steps.pay.output.entry"), ["invalid_reference"]),
        (ref("steps.pay.output.cards.0.iban"), ["invalid_reference"]),
        (ref("steps.pay.error.code"), ["invalid_reference"]),
        (ref("steps.a.output"), ["invalid_reference"]),
        (ref("steps.b.output"), ["invalid_reference"]),
        (ref("steps.ghost.output"), ["invalid_reference"]),
        (ref("vars.later"), ["invalid_reference"]),
        ({"format": "{input.name"}, ["invalid_reference"]),
        ({"ref": "input.name", "defualt": 1}, ["invalid_config"]),
        ({"relative": "soon"}, ["invalid_config"]),
    ],
)
def test_a_reference_needs_something_that_can_exist(value, expected):
    pay = node("pay", "shop.charge", amount=1)
    assert codes(chain(pay, node("a", "shop.any", x=value), node("b", "set", later=1))) == expected


def test_a_cycle_lets_a_later_node_run_before():
    nodes = [
        node("a", "loop", max=2),
        node("b", "set", x=ref("steps.c.output")),
        node("c", "shop.any"),
    ]
    assert codes(graph(nodes, ["start a", "a b continue", "b c", "c a", "a done exhausted"])) == []


@pytest.mark.parametrize(
    ("field", "op", "value", "expected"),
    [
        ("input.amount", "gt", "250.00", []),
        ("input.name", "gt", 5, []),
        ("input.count", "equals", "7", []),
        ("input.count", "between", [1, ref("input.amount")], []),
        ("vars.unset", "equals", 1, []),
        ("vars.unset", "gt", 1, ["invalid_reference"]),
        ("input.rush", "gt", 1, ["operator_not_allowed"]),
        ("input.amount", "contains", "1", ["operator_not_allowed"]),
        ("input.amount", "gt", "2030-01-01", ["type_mismatch"]),
        ("input.rush", "equals", "true", ["type_mismatch"]),
        ("input.name", "before", "tomorrow", ["type_mismatch"]),
        ("input.name", "in", "abc", ["type_mismatch"]),
        ("input.name", "equals", None, ["type_mismatch"]),
        ("input.name", "equal", "a", ["invalid_config"]),
    ],
)
def test_an_operator_must_fit_what_it_compares(field, op, value, expected):
    when = {"not": {"field": field, "op": op, "value": value}}
    assert codes(fan(node("a", "condition", when=when), "true", "false")) == expected


@pytest.mark.parametrize("kind", ["shop.route", "shop.pick"])
def test_computed_outcomes_use_what_is_literal_and_never_guess(kind):
    assert codes(fan(node("a", kind, mode="two"), "two")) == []
    assert "missing_outcome" in codes(fan(node("a", kind, mode="two", text=ref("now")), "one"))
    assert codes(fan(node("a", kind, mode=ref("input.name")), "two")) == []


def test_the_largest_graph_validates():
    nodes = [
        node(f"n{i}", "shop.any", x=ref(f"steps.n{i - 1}.output" if i else "input"))
        for i in range(4_998)
    ]
    assert len(validate_graph(chain(*nodes), SHAPES).nodes) == 5_000


def places(value, at=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*at, key)
            yield from places(value[key], (*at, key))


WORDS = st.sampled_from(
    [
        "",
        "ref",
        "format",
        "relative",
        "literal",
        "node",
        "pay",
        "end",
        "set",
        "wait",
        "input.name",
        "{",
        "not",
    ]
)
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.sampled_from(list(places(RICH))), JUNK)
def test_a_damaged_graph_is_refused_with_findings_or_compiles(place, junk):
    holder = document = copy.deepcopy(RICH)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = junk
    if found := findings(document):
        assert all(finding.message for finding in found)
        return
    spec = validate_graph(document, SHAPES)
    for each in spec.nodes:
        if each.type == "branch":
            for case in each.config["cases"]:
                assert callable(compile_condition(case["when"], spec.settings.zone))
        elif each.type in ("wait", "delay", "shop.charge"):
            assert callable(compile_value(each.expanded_config))
