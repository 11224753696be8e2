import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, TypeAdapter, ValidationError

from durable import limits
from durable.errors import InvalidGraph
from durable.graph.builtins import MapConfig
from durable.graph.inline import inline_graphs
from durable.graph.parsing import parse_graph
from durable.graph.reading import read_graph
from durable.graph.shapes import HostShape, StepShape, SubjectShape
from durable.graph.validation import validate_graph
from durable.graph.values import compile_value
from tests.support.graphs import START, chain, graph, node, ref


class Payment(BaseModel):
    payment: str


PAYMENT = TypeAdapter(Payment)
SHAPES = {
    shape.key: shape
    for shape in [
        StepShape("shop.any"),
        StepShape("shop.charge", ["paid", "declined"], output=PAYMENT),
        StepShape("shop.refund", config=PAYMENT),
        StepShape("shop.pick", lambda config: config["ways"]),
    ]
}
HOST = HostShape(subjects={"order": SubjectShape(PAYMENT)}, definitions={"audit": None})
DONE = node("done", "end")
EMPTY = graph([START, DONE], ["start done"])


def findings(document, subject_type=None):
    try:
        validate_graph(read_graph(document), SHAPES, host=HOST, subject_type=subject_type)
    except InvalidGraph as error:
        return error.findings
    return []


def found(document, subject_type=None):
    return [f"{f.code} {f.path}".strip() for f in findings(document, subject_type)]


def mapping(inner=EMPTY, **config):
    return node("m", "map", {"items": [1], "graph": inner} | config)


def parallel(**config):
    branches = {"a": {"graph": EMPTY}, "b": {"definition": "audit", "input": ref("input")}}
    return node("p", "parallel", {"branches": branches} | config)


def returning(path):
    return chain(output=ref(path))


@pytest.mark.parametrize(
    ("fan", "expected"),
    [
        (mapping(items=ref("input.rows"), batch=ref("input.n"), input=ref("input")), []),
        (mapping(on_error="collect", results=False, concurrency=1, input=[]), []),
        (node("m", "map", {"items": [], "definition": "audit"}), []),
        (node("m", "map", {"items": []}), ["invalid_config config"]),
        (mapping(definition="audit"), ["invalid_config config"]),
        (node("m", "map", {"graph": EMPTY}), ["invalid_config config.items"]),
        (
            node("m", "map", {"items": [], "definition": "x"}),
            ["unknown_definition config.definition"],
        ),
        (node("m", "map", {"items": [], "definition": None}), ["invalid_config config.definition"]),
        (mapping(items={"a": 1}), ["invalid_config config.items"]),
        (mapping(items=ref("instance.id")), ["type_mismatch config.items"]),
        (mapping(items=[ref("steps.m.output")]), ["invalid_reference config.items.0"]),
        (mapping(concurrency=0), ["invalid_config config.concurrency"]),
        (mapping(batch=True), ["invalid_config config.batch"]),
        (mapping(on_error=ref("input.mode")), ["invalid_config config.on_error"]),
        (mapping("audit"), ["invalid_structure config.graph"]),
        (parallel(join="any"), []),
        (parallel(join="first"), ["invalid_config config.join"]),
        (parallel(branches={}), ["invalid_config config.branches"]),
        (parallel(branches=ref("input")), ["invalid_config config.branches"]),
        (parallel(branches={"a": []}), ["invalid_config config.branches.a"]),
        (parallel(branches={"a.b": {"graph": EMPTY}}), ["invalid_config config.branches.a.b"]),
        (
            parallel(branches={"a": {"definition": "x", "input": ref("vars.x")}}),
            [
                "invalid_reference config.branches.a.input",
                "unknown_definition config.branches.a.definition",
            ],
        ),
    ],
)
def test_a_fans_config_is_checked(fan, expected):
    assert found(chain(fan)) == expected


@pytest.mark.parametrize(
    ("fan", "path", "exists"),
    [
        (mapping(), "results.0.total", True),
        (mapping(), "errors.0.message", True),
        (mapping(), "errors.0.reason", False),
        (mapping(), "result", False),
        (parallel(), "results.b.total", True),
        (parallel(), "results.c", False),
        (parallel(), "winner", False),
        (parallel(join="any"), "winner", True),
    ],
)
def test_references_to_a_fans_output_are_checked(fan, path, exists):
    document = chain(fan, output=ref(f"steps.{fan['id']}.output.{path}"))
    assert found(document) == ([] if exists else ["invalid_reference config.output"])


def test_a_fan_does_not_break_a_cycle():
    document = graph([START, mapping(), DONE], ["start m", "m m", "m error done"])
    assert found(document) == ["cycle_without_breaker"]


def test_a_finding_leads_into_nested_inline_graphs():
    inner = chain(node("undo", "shop.refund", {"payment": 1}))
    outer = chain(parallel(branches={"left": {"graph": chain(mapping(inner))}}))
    (finding,) = findings(outer)
    assert str(finding) == (
        'node "p", config.branches.left.graph.nodes.1.config.graph.nodes.1.config.payment: '
        'in node "m": in node "undo": this must be text, not 1.'
    )


@pytest.mark.parametrize(
    ("inner", "expected"),
    [
        (returning("input.item.sku"), []),
        (returning("input.tag"), []),
        (returning("subject.payment"), []),
        (returning("subject.nope"), ["unknown_field nodes.1.config.output"]),
        (returning("input.order"), ["unknown_input nodes.1.config.output"]),
        (returning("steps.before.output"), ["invalid_reference nodes.1.config.output"]),
        (EMPTY | {"settings": {"timeout": "1h", "timezone": "Asia/Tokyo"}}, []),
        (EMPTY | {"settings": {"actor": "system"}}, ["invalid_structure settings.actor"]),
        (EMPTY | {"settings": {"concurrency": {}}}, ["invalid_structure settings.concurrency"]),
        (
            EMPTY | {"nodes": [START, node("done", "end", {"restart": {}})]},
            ["invalid_config nodes.1.config.restart"],
        ),
        (
            EMPTY | {"nodes": [node("start", "trigger", {"trigger": "event", "event": "e"}), DONE]},
            ["invalid_config nodes.0.config.trigger"],
        ),
        (
            EMPTY | {"nodes": [node("start", "trigger", {"condition": {"all": []}}), DONE]},
            ["invalid_config nodes.0.config.condition"],
        ),
    ],
)
def test_an_inline_graph_sees_its_own_data_and_leaves_starting_to_its_parent(inner, expected):
    document = chain(node("before", "set"), mapping(inner, input={"tag": ref("input.order")}))
    assert [f.replace("config.graph.", "") for f in found(document, "order")] == expected


def test_what_the_whole_definition_lacks_is_reported_once():
    document = chain(mapping(), calendar="moon")
    assert found(document, "nope") == ["unknown_subject_type", "unknown_calendar settings.calendar"]


def test_the_node_limit_counts_inline_graphs():
    half = chain(*(node(f"n{n}", "set") for n in range(limits.GRAPH_NODES // 2)))
    assert found(chain(mapping(half))) == []
    document = chain(parallel(branches={"a": {"graph": half}, "b": {"graph": half}}))
    assert found(document) == ["graph_too_large nodes"]


def test_inline_graphs_cannot_nest_deeper_than_instances():
    document = EMPTY
    for _ in range(limits.NESTED_INSTANCES):
        document = chain(mapping(document))
    assert found(document) == ["graph_too_large"]


def test_a_map_refuses_more_items_than_the_limit():
    with pytest.raises(ValidationError, match="100,001 items; the limit for one map is 100,000"):
        MapConfig(items=[0] * (limits.MAP_ITEMS + 1))


def test_inline_graphs_are_left_out_of_the_config_to_resolve():
    _, m, p, _ = parse_graph(chain(mapping(), parallel())).nodes
    assert m.expanded_config == {"items": [1]}
    assert p.expanded_config["branches"]["a"] == {}


def test_an_inline_graph_inherits_the_settings_that_it_does_not_set():
    own = EMPTY | {"settings": {"timezone": "UTC"}}
    branches = {"own": {"graph": own}, "bare": {"graph": EMPTY}, "other": {"definition": "audit"}}
    shared = {"actor": "on_behalf_of", "retry": {"max_attempts": 2}, "limits": {"max_steps": 9}}
    outer = parse_graph(
        chain(
            parallel(branches=branches),
            timezone="Asia/Tokyo",
            timeout="1h",
            concurrency={},
            **shared,
        )
    )
    graphs = inline_graphs(outer.nodes[1], outer.settings)
    assert {name: spec.settings.timezone for name, spec in graphs.items()} == {
        "own": "UTC",
        "bare": "Asia/Tokyo",
    }
    inherited = outer.settings.model_copy(update={"timeout": None, "concurrency": None})
    assert dict(graphs["bare"].settings) == dict(inherited)


def saga(compensate, kind="shop.charge", config=None):
    refund = {"type": "shop.refund", "config": {"payment": ref("steps.pay.output.payment")}}
    pay = node("pay", kind, config, compensate=refund | compensate)
    later = node("later", "set", settle=True)
    edges = ["start pay", "pay paid later", "pay declined done", "later done"]
    return graph([START, pay, later, DONE], edges)


@pytest.mark.parametrize(
    ("compensate", "expected"),
    [
        ({}, []),
        ({"on": ["error"], "retry": {"max_attempts": None}, "timeout": "5s"}, []),
        ({"config": {"payment": ref("steps.pay.error.code")}}, []),
        ({"type": "start_workflow", "config": {"definition": "audit"}}, []),
        ({"on": None}, ["invalid_config compensate.on"]),
        ({"on": []}, ["invalid_structure compensate.on"]),
        ({"on": ["payed"]}, ["unknown_outcome compensate.on.0"]),
        ({"when": "paid"}, ["invalid_structure compensate.when"]),
        ({"type": "shop.refnud"}, ["unknown_node_type compensate.type"]),
        *[
            ({"type": kind}, ["invalid_config compensate.type"])
            for kind in ("set", "map", "approval", "delay")
        ],
        ({"config": {}}, ["invalid_config compensate.config.payment"]),
        *[
            ({"config": {"payment": ref(path)}}, ["invalid_reference compensate.config.payment"])
            for path in ("steps.pay.output.id", "steps.later.output")
        ],
        (
            {"type": "set_field", "config": {"field": "subject.payment", "value": ""}},
            ["field_not_writable compensate.config.field"],
        ),
        (
            {"type": "notify", "config": {"notification": "n", "recipients": []}},
            ["adapter_missing compensate.config"],
        ),
    ],
)
def test_a_compensation_is_checked_as_a_node_is(compensate, expected):
    assert found(saga({"on": ["paid"]} | compensate), "order") == expected


def test_on_is_required_where_only_the_edges_show_several_outcomes():
    document = saga({"config": {"payment": "p"}}, "shop.pick", {"ways": ref("input.ways")})
    assert found(document) == ["invalid_config compensate.on"]


@pytest.mark.parametrize(("kind", "expected"), [("shop.any", []), ("set", ["compensate"])])
def test_only_a_step_with_effects_can_be_compensated(kind, expected):
    document = chain(node("a", kind, compensate={"type": "shop.any"}))
    assert [finding.path for finding in findings(document)] == expected


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"restart": {}}, []),
        ({"restart": {"input": {"n": ref("input.n")}}}, []),
        ({"restart": {"input": ref("vars.n")}}, ["invalid_reference config.restart.input"]),
        ({"restart": {"inputs": {}}}, ["invalid_config config.restart.inputs"]),
        ({"restart": None}, ["invalid_config config.restart"]),
        ({"restart": True}, ["invalid_config config.restart"]),
        ({"restart": {}, "output": 1}, ["invalid_config config"]),
    ],
)
def test_an_end_restarts_or_gives_a_result(config, expected):
    assert found(EMPTY | {"nodes": [START, node("done", "end", config)]}) == expected


@pytest.mark.parametrize(
    ("concurrency", "expected"),
    [
        ({}, []),
        ({"key": {"format": "{owner.id}/{subject.id}/{input.a}/{trigger.b}"}, "max": 5}, []),
        ({"key": ref("subject.nope")}, ["unknown_field key"]),
        *[
            ({"key": key}, ["invalid_reference key"])
            for key in (*map(ref, ["now", "instance.id", "vars.a", "steps"]), {"relative": "1h"})
        ],
        ({"max": 0}, ["invalid_structure max"]),
        ({"on_conflict": "drop"}, ["invalid_structure on_conflict"]),
    ],
)
def test_a_concurrency_key_reads_only_what_a_start_knows(concurrency, expected):
    document = EMPTY | {"settings": {"concurrency": concurrency}}
    assert [f.replace("settings.concurrency.", "") for f in found(document, "order")] == expected


def _places(value, at=()):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    return [place for key in keys for place in [(*at, key), *_places(value[key], (*at, key))]]


WHOLE = chain(
    parallel(branches={"a": {"graph": chain(mapping(saga({"on": ["paid"]}), batch=2))}}),
    concurrency={"key": ref("input.a")},
)
JUNK = [None, 1, "", "x", [], {}, [[]], {"a": None}, ref("input"), {"literal": {}}, {"graph": 1}]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(_places(WHOLE)), st.sampled_from(JUNK))
def test_a_damaged_graph_gets_findings_or_else_compiles(place, junk):
    holder = document = copy.deepcopy(WHOLE)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = junk
    pending = [] if findings(document) else [parse_graph(document)]
    for spec in pending:
        assert [step.type for step in spec.nodes].count("trigger") == 1
        for step in spec.nodes:
            compile_value(step.expanded_config)
            pending += inline_graphs(step, spec.settings).values()
