import pytest

from tests.support.driving import Driver
from tests.support.graphs import START, chain, graph, node, ref

DONE = node("done", "end")


def over(n):
    return {"field": "input.n", "op": "gt", "value": n}


def loop(id, most, **config):
    return node(id, "loop", {"max": most, **config})


def passes(driver, id):
    return [
        s.output["iteration"] if s.outcome == "continue" else "x"
        for s in driver.steps()
        if s.node == id
    ]


@pytest.mark.parametrize(("n", "end"), [(0, "none"), (1, "small"), (11, "some"), (101, "many")])
def test_conditions_and_branches_take_the_first_edge_that_holds(n, end):
    cases = [{"outcome": "many", "when": over(100)}, {"outcome": "some", "when": over(10)}]
    nodes = [
        START,
        node("any", "condition", {"when": over(0)}),
        node("size", "branch", {"cases": cases, "default": "small"}),
        *(node(id, "end") for id in ("none", "small", "some", "many")),
    ]
    edges = ["start any", "any false none", "any true size"]
    edges += [f"size {id} {id}" for id in ("small", "some", "many")]
    assert Driver(graph(nodes, edges), {"n": n}).end().node == end


def test_a_set_reads_the_variables_as_they_were_before_it():
    flow = chain(
        node("first", "set", {"a": 1, "b": 2}),
        node("swap", "set", {"a": ref("vars.b"), "b": ref("vars.a"), "old": ref("vars")}),
        output=ref("vars"),
    )
    assert Driver(flow).end().output == {"a": 2, "b": 1, "old": {"a": 1, "b": 2}}


def test_the_trigger_gives_the_input_with_absent_declared_names_as_null():
    start = node("start", "trigger", {"inputs": [{"name": "note", "type": "string"}]})
    flow = graph(
        [start, node("done", "end", {"output": ref("steps.start.output")})], ["start done"]
    )
    assert Driver(flow).end().output == {"input": {"note": None}, "trigger": {}}


def test_a_failed_end_gives_its_reason():
    end = node("done", "end", {"status": "failed", "reason": {"format": "No {input}"}})
    failure = Driver(graph([START, end], ["start done"]), "stock").end().failure
    assert (failure.code, failure.message) == ("ended_by_graph", "No stock")


def test_times_are_read_once_for_a_visit():
    flow = chain(node("times", "set", {"now": ref("now"), "due": {"relative": "P1M"}}))
    assert Driver(flow).end().output == {
        "now": "2030-01-31T00:00:00+00:00",
        "due": "2030-02-28T00:00:00+00:00",
    }


def test_a_loop_counts_afresh_after_it_is_exhausted():
    edges = [
        "start l",
        "l continue l",
        "l exhausted again",
        "again continue l",
        "again exhausted done",
    ]
    driver = Driver(graph([START, loop("l", 2), loop("again", 1), DONE], edges))
    assert passes(driver, "l") == [1, 2, "x", 1, 2, "x"]


def test_a_loop_counts_afresh_after_a_reset_node():
    nodes = [
        START,
        loop("l", 2, reset_on=["reset"]),
        node("ask", "t.ask"),
        node("reset", "set"),
        DONE,
    ]
    edges = ["start l", "l continue ask", "ask l", "ask fresh reset", "reset l", "l exhausted done"]
    driver = Driver(graph(nodes, edges)).complete().complete("fresh").complete().complete()
    assert passes(driver, "l") == [1, 2, 1, 2, "x"]


def test_loops_left_early_count_afresh_on_each_pass_of_the_loop_around_them():
    nodes = [START, loop("a", 2), loop("b", 5), loop("c", 5), node("ask", "t.ask"), DONE]
    edges = ["start a", "a continue b", "b continue c", "c continue ask", "ask c", "ask out a"]
    edges += ["c exhausted b", "b exhausted a", "a exhausted done"]
    driver = Driver(graph(nodes, edges)).complete().complete("out").complete("out")
    assert [passes(driver, id) for id in "abc"] == [[1, 2, "x"], [1, 1], [1, 2, 1]]


def test_a_loop_with_another_way_in_keeps_counting():
    nodes = [START, loop("a", 5), loop("b", 2), DONE]
    edges = ["start b", "b continue a", "a continue b", "a exhausted done", "b exhausted done"]
    assert passes(Driver(graph(nodes, edges)), "b") == [1, 2, "x"]


@pytest.mark.parametrize(("most", "code"), [(5003, None), (5002, "step_limit_exceeded")])
def test_the_step_limit_counts_every_visit(most, code):
    edges = ["start l", "l continue l", "l exhausted done"]
    state = Driver(graph([START, loop("l", 5000), DONE], edges, limits={"max_steps": most})).end()
    assert (state.failure and state.failure.code) == code


@pytest.mark.parametrize(
    ("step", "code"),
    [
        (node("x", "set", {"a": ref("input.absent")}), "invalid_reference"),
        (node("x", "t.call", {"a": ref("input.absent")}), "invalid_reference"),
        (node("x", "condition", {"when": over(5)}), "type_mismatch"),
        (node("x", "set", {"a": [ref("input.big")] * 2}), "payload_too_large"),
    ],
)
def test_a_node_that_cannot_be_evaluated_follows_its_error_edge(step, code):
    end = node("done", "end", {"output": ref("steps.x.error.code")})
    flow = graph([START, step, end], ["start x", "x error done"])
    assert Driver(flow, {"n": "n/a", "big": "x" * 3_000_000}).end().output == code
