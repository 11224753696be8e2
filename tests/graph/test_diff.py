import pytest

from durable.graph.diff import Change, Link, diff_graphs
from tests.support.graphs import START, chain, graph, node


def test_nodes_are_added_removed_changed_or_only_moved():
    old = chain(
        node("gone", "set"),
        node("moved", "set", ui={"x": 1}),
        node("edited", "set", {"a": {"b": [1, 2]}, "c": None}, ui={"x": 1}),
        output=1,
        timezone="UTC",
    )
    new = chain(
        node("fresh", "set"),
        node("moved", "set", ui={"x": 2}),
        node("edited", "set", {"a": {"b": [1, 3, 4]}}, ui={"x": 2}, timeout=5),
        output=1,
        timezone="Europe/Vienna",
    )
    diff = diff_graphs(old, new)
    assert (diff.nodes_added, diff.nodes_removed) == (["fresh"], ["gone"])
    assert diff.nodes_moved == ["moved"]
    assert diff.nodes_changed == {
        "edited": [
            Change("changed", "config.a.b.1", 2, 3),
            Change("added", "config.a.b.2", None, 4),
            Change("removed", "config.c", None, None),
            Change("added", "timeout", None, 5),
        ]
    }
    assert diff.edges_added == [Link("start", "next", "fresh"), Link("fresh", "next", "moved")]
    assert diff.edges_removed == [Link("start", "next", "gone"), Link("gone", "next", "moved")]
    assert diff.settings == [Change("changed", "timezone", "UTC", "Europe/Vienna")]


def test_another_spelling_of_the_same_graph_is_no_difference():
    old = graph([START, node("done", "end")], ["start next done"])
    new = {
        "settings": [],
        "nodes": [{"type": "end", "id": "done"}, START],
        "edges": [{"from": "start", "to": "done"}],
    }
    assert not diff_graphs(old, new)


@pytest.mark.parametrize(("old", "new"), [(1, True), (0, False), ("1", 1), ([], {})])
def test_values_that_python_finds_alike_differ(old, new):
    diff = diff_graphs(*(chain(node("a", "set", {"v": value})) for value in (old, new)))
    assert diff
    assert diff.nodes_changed == {"a": [Change("changed", "config.v", old, new)]}


@pytest.mark.parametrize(("kind", "key"), [("wait", "events"), ("parallel", "branches")])
def test_the_order_of_events_or_branches_is_a_change(kind, key):
    old, new = (chain(node("a", kind, {key: dict.fromkeys(order)})) for order in ("xy", "yx"))
    assert diff_graphs(old, new).nodes_changed == {
        "a": [Change("reordered", f"config.{key}", ["x", "y"], ["y", "x"])]
    }
