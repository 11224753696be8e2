from functools import partial

import pytest

import durable
from durable import EdgeName
from tests.support import whole_format
from tests.support.graphs import START, chain, graph, node, ref

DONE = node("done", "end")


@pytest.fixture
def explore(app):
    return partial(durable.explore, app=app, timeout=100)


def asks(id, field, op, value=None):
    return node(id, "condition", {"when": {"field": field, "op": op, "value": value}})


def charge(id):
    return node(id, "shop.charge", {"cents": 1})


def deciding(*nodes):
    """A chain whose last node is a condition."""
    edges = [f"{a['id']} {b['id']}" for a, b in zip([START, *nodes], nodes, strict=False)]
    return graph([START, *nodes, DONE], [*edges, "if true done", "if false done"])


@pytest.mark.parametrize(
    "condition",
    [
        ("input.n", "gt", 5),
        ("input.n", "between", ["0.5", "0.7"]),
        ("input.tags", "contains", "red"),
        ("input.name", "in", ["a", "b"]),
        ("input.name", "empty"),
        ("input.n", "lt", ref("input.limit")),
        ("vars.kept.ok", "equals", True),
        ("subject.total", "gte", "250.00"),
        ("subject.ends_on", "before", {"relative": "P3D"}),
        ("owner.id", "equals", "acme"),
        ("owner.plan", "not_equals", "gold"),
    ],
    ids=str,
)
def test_samples_are_found_for_both_ways_of_a_condition(explore, condition):
    keep = node("keep", "set", {"kept": ref("steps.fetch.output.result")})
    found = explore(deciding(node("fetch", "shop.call"), keep, asks("if", *condition)))
    assert {path.steps[3].outcome for path in found.paths} == {"true", "false"}
    assert (found.unreached, found.forced, found.faults, found.stopped) == ([], [], [], None)


def test_each_case_of_a_branch_gets_an_input_that_a_start_would_take(explore, app):
    def over(n):
        return {"field": "input.n", "op": "gt", "value": n}

    vip = {"all": [over(10), {"field": "input.vip", "op": "equals", "value": True}]}
    cases = [
        {"outcome": name, "when": when}
        for name, when in [("huge", over(99)), ("vip", vip), ("big", over(10))]
    ]
    inputs = [
        {"name": "n", "type": "integer", "rules": ["max:50"]},
        {"name": "vip", "type": "bool"},
    ]
    flow = graph(
        [
            node("start", "trigger", {"inputs": inputs}),
            node("b", "branch", {"cases": cases, "default": "small"}),
            DONE,
        ],
        ["start b", *(f"b {outcome} done" for outcome in ("huge", "vip", "big", "small"))],
    )
    found = explore(flow, {"n": 1, "vip": False})
    assert (found.paths[0].input, found.unreached) == (
        {"n": 1, "vip": False},
        [EdgeName("b", "huge", "done")],
    )
    again = [durable.dry_run(flow, path.input, app=app).steps[1].outcome for path in found.paths]
    assert sorted(again) == ["big", "small", "vip"]


def test_a_reference_that_is_missing_on_one_combination_of_branches_is_found(explore):
    reads = node("read", "set", {"x": ref("steps.extra.output")})
    flow = graph(
        [START, charge("first"), node("extra", "shop.call"), charge("second"), reads, DONE],
        [
            "start first",
            "first paid extra",
            "first declined second",
            "extra second",
            "second paid done",
            "second declined read",
            "read done",
        ],
    )
    found = explore(flow)
    (fault,) = found.faults
    assert (fault.node, fault.failure.code, found.unreached) == ("read", "invalid_reference", [])
    assert found.paths[fault.path].path == ["start", "first", "second", "read"]


def test_conditions_that_agree_give_no_false_fault_and_a_dead_edge_is_unreached(explore):
    flow = graph(
        [
            START,
            asks("a", "input.n", "gt", 5),
            node("extra", "shop.call"),
            asks("b", "input.n", "gt", 7),
            asks("c", "input.n", "lt", 3),
            node("read", "set", {"x": ref("steps.extra.output")}),
            DONE,
        ],
        [
            "start a",
            "a true extra",
            "a false b",
            "extra b",
            "b true read",
            "b false done",
            "read c",
            "c true done",
            "c false done",
        ],
    )
    found = explore(flow)
    assert (found.faults, found.unreached) == ([], [EdgeName("c", "true", "done")])


def test_a_condition_that_no_sample_decides_is_overruled_and_named(explore):
    found = explore(deciding(asks("if", "now", "before", "2000-01-01")))
    assert (found.unreached, found.forced) == ([], [EdgeName("if", "true", "done")])
    found = explore(deciding(node("keep", "set", {"n": 1}), asks("if", "vars.n", "equals", 2)))
    assert (found.unreached, found.forced) == ([EdgeName("if", "true", "done")], [])


def test_inline_graphs_and_error_edges_are_covered_but_an_assumed_node_is_not_varied(explore):
    inner = deciding(node("work", "shop.call"), asks("if", "input.item.size", "gt", 5))
    inner["edges"].append({"from": "work", "outcome": "error", "to": "done"})
    flow = chain(node("each", "map", {"items": ref("input.rows"), "graph": inner}))
    found = explore(flow)
    assert (found.edges, found.unreached, found.forced, found.faults) == (7, [], [], [])
    assert explore(flow, assume={"each.work": "next"}).unreached == [
        EdgeName("each.work", "error", "each.done")
    ]


def test_a_long_loop_is_left_early_and_an_endless_cycle_is_cut(explore):
    flow = graph(
        [
            START,
            node("again", "loop", {"max": 10**6}),
            node("nap", "delay", {"for": 1}),
            asks("if", "input.ok", "equals", True),
            DONE,
        ],
        [
            "start again",
            "again continue again",
            "again exhausted nap",
            "nap if",
            "if true done",
            "if false nap",
        ],
    )
    found = explore(flow)
    assert (found.unreached, found.faults, found.stopped) == ([], [], None)
    assert found.forced == [EdgeName("again", "exhausted", "nap")]
    assert [path.status for path in found.paths] == ["completed", "running"]


def test_many_branches_that_join_again_need_two_paths(explore):
    ids = [f"c{n}" for n in range(150)]
    nodes = [asks(id, f"input.{id}", "equals", 1) for id in ids]
    edges = [
        f"{a} {way} {b}"
        for a, b in zip(ids, [*ids[1:], "done"], strict=True)
        for way in ("true", "false")
    ]
    found = explore(graph([START, *nodes, DONE], ["start c0", *edges]))
    assert (len(found.paths), found.unreached, found.stopped) == (2, [], None)


@pytest.mark.parametrize(
    "condition",
    [("input" + ".a" * 3000, "equals", 1), ("input.day", "after", "9999-12-31")],
    ids=["deep", "late"],
)
def test_a_condition_that_no_value_can_meet_has_an_unreached_edge(explore, condition):
    found = explore(deciding(asks("if", *condition)))
    assert (found.unreached, found.faults) == ([EdgeName("if", "true", "done")], [])


def test_a_graph_with_every_kind_of_step_is_covered_with_no_samples():
    flow, app = whole_format.every_step(), whole_format.app
    found = durable.explore(flow, app=app, at="2029-12-20", timeout=100)
    assert (found.unreached, found.stopped) == ([], None)
    # That branch reads an item, and is given no input.
    assert [fault.node for fault in found.faults] == ["parallel.a.done"]
