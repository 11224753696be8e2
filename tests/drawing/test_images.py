import json
import os
import re
import subprocess
import sys
from itertools import combinations
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from durable import limits
from durable.drawing import Counter, Marks, NodeMark, svg
from durable.drawing.figures import figures_of
from durable.drawing.layout import CARD_WIDTH, LABEL_HEIGHT, lay_out
from durable.drawing.lettering import pill_width
from durable.errors import ConfigurationError, InvalidGraph, InvalidInput
from durable.graph.parsing import parse_graph
from tests.support.graphs import START, chain, graph, node, ref

LATE = [{"after": "1d", "actions": [{"type": "notify"}]}]
REMINDERS = graph(
    [
        START,
        node("pay", "wait", {"event": "paid", "timeout": "7d"}, escalations=LATE),
        node("again", "loop", {"max": 3}),
        node("remind", "billing.remind", compensate={"type": "billing.withdraw"}),
        node("done", "end"),
    ],
    [
        "start pay",
        "pay received done",
        "pay timed_out again",
        "again continue remind",
        "again exhausted done",
        "remind pay",
        "remind error done",
    ],
)


class Image:
    def __init__(self, *arguments, **options):
        self.root = ElementTree.fromstring(svg(*arguments, **options))
        self.nodes = {g.get("data-node"): g for g in self.root.iterfind(".//*[@data-node]")}
        self.edges = {
            (g.get("data-from"), g.get("data-outcome")): g
            for g in self.root.iterfind(".//*[@data-from]")
        }

    def edges_that_are(self, trait):
        return {key for key, group in self.edges.items() if trait in group.get("class").split()}


def words(group):
    return [text.text for text in group.iterfind(".//{*}text")]


def test_nodes_and_edges_are_named_and_labelled():
    image = Image(REMINDERS)
    assert {name: words(group) for name, group in image.nodes.items()} == {
        "start": ["start", "manual trigger"],
        "pay": ["pay", "wait for paid", "escalates"],
        "again": ["again", "loop up to 3 times"],
        "remind": ["remind", "billing.remind", "undo"],
        "done": ["done", "completed"],
    }
    assert words(image.edges["pay", "timed_out"]) == ["timed_out"]
    assert words(image.edges["start", "next"]) == []
    assert image.edges_that_are("back") == {("remind", "next")}
    assert image.edges_that_are("error") == {("remind", "error")}


def test_marks_show_in_classes_words_and_tooltips():
    failed = Counter(12_345, "failed", link="?failed")
    mark = NodeMark("waiting", [failed], "?node=pay&a=1", "since Monday")
    image = Image(REMINDERS, Marks({"pay": mark, "gone": mark}, [("start", "next")]))
    pay = image.nodes["pay"]
    assert "is-waiting" in pay.get("class").split()
    assert words(pay)[-2:] == ["waiting", "12k"]
    assert pay.find("{*}title").text.endswith("waiting · 12,345 failed · since Monday")
    links = [(link.get("href"), words(link)[0]) for link in image.root.iterfind(".//{*}a")]
    assert links == [("?node=pay&a=1", "pay"), ("?failed", "12k")]
    assert image.edges_that_are("taken") == {("start", "next")}


def test_added_and_removed_edges_are_told_apart():
    marks = Marks(added={("start", "next", "pay")}, removed={("pay", "timed_out", "again")})
    image = Image(REMINDERS, marks)
    assert image.edges_that_are("added") == {("start", "next")}
    assert image.edges_that_are("removed") == {("pay", "timed_out")}


@pytest.mark.parametrize("link", ["javascript:go()", " JavaScript:a/b", "java\nscript:1", "data:,"])
def test_a_link_that_is_no_web_address_is_refused(link):
    with pytest.raises(InvalidInput, match="http or https"):
        NodeMark(link=link)
    with pytest.raises(InvalidInput, match="http or https"):
        Counter(1, "failed", link=link)


def test_an_unknown_state_is_refused():
    with pytest.raises(InvalidInput, match='not "done"'):
        NodeMark("done")


def test_markup_stays_text():
    text = "\"'><b>&lt;]]>é"
    nodes = [node(text, "wait", {"event": text}), node("z", text)]
    document = {"nodes": nodes, "edges": [{"from": text, "to": "z", "outcome": text}]}
    marks = Marks({text: NodeMark(None, [Counter(1, text)], text, text)})
    image = Image(document, marks, title=text)
    assert words(image.nodes[text])[:2] == [text, f"wait for {text}"]
    assert words(image.edges[text, text]) == [text]
    assert image.root.get("aria-label") == text
    assert image.root.find(".//{*}b") is None


def test_control_characters_are_spelled_out():
    image = Image(chain(node("a\x1b\N{RIGHT-TO-LEFT OVERRIDE}", "wait", {"event": "\0"})))
    assert words([*image.nodes.values()][1]) == [r"a\x1b\u202e", r"wait for \x00"]


def test_a_long_id_is_cut_but_whole_in_the_tooltip():
    group = Image(chain(node("W" * 400, "set"))).nodes["W" * 400]
    assert re.fullmatch("W{5,15}…", words(group)[0])
    assert "W" * 400 in group.find("{*}title").text


def test_inline_graphs_are_drawn_under_dotted_names():
    inner = chain(node("m", "map", {"items": ref("input.rows"), "graph": chain(output=1)}))
    branches = {"left": {"graph": inner}, "bad": {"graph": 1}, "other": {"definition": "x"}}
    image = Image(parse_graph(chain(node("p", "parallel", {"branches": branches}))))
    assert [name for name in image.nodes if name.endswith("done")] == [
        "done",
        "p.left.done",
        "p.left.m.done",
    ]


def test_a_broken_graph_is_drawn_without_its_dangling_edges():
    nodes = [START, node("lone", "set"), node("done", "end", typo=1), {"id": "odd"}, 7]
    image = Image(graph(nodes, ["start a donee", "start b done", "nowhere done"]))
    assert set(image.nodes) == {"start", "lone", "done", "odd"}
    assert set(image.edges) == {("start", "b")}
    assert Image({"nodes": []}).nodes == {}
    with pytest.raises(InvalidGraph, match="nodes"):
        svg({"edges": []})


def test_the_largest_graph_is_drawn_with_jumps_for_its_long_edges():
    steps = [node(f"n{n}", "a.b") for n in range(limits.GRAPH_NODES - 2)]
    document = chain(*steps)
    document["edges"] += [{"from": s["id"], "to": "done", "outcome": "error"} for s in steps]
    image = Image(document)
    assert (len(image.nodes), len(image.edges)) == (5_000, len(document["edges"]))
    assert words(image.edges["n0", "error"]) == ["error → done"]
    assert not image.edges_that_are("jump") - image.edges_that_are("error")


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11), st.integers(0, 30)), max_size=30))
def test_nothing_overlaps_and_every_line_joins_its_cards(links):
    edges = [f"n{a} {'x' * length} n{b}" for a, b, length in links]
    (figure,) = figures_of(graph([node(f"n{n}", "a.b") for n in range(12)], edges))
    layout = lay_out(figure)
    boxes = [(card, CARD_WIDTH) for card in layout.cards]
    for arrow, route in zip(figure.arrows, layout.routes, strict=True):
        upper, lower = (layout.cards[arrow.source], layout.cards[arrow.target])[
            :: -1 if route.back else 1
        ]
        first, label, *rest = route.stretches
        assert first.top == upper.bottom
        assert abs(first.x - upper.x) < CARD_WIDTH / 2
        if not route.jump:
            assert rest[-1].top == lower.top
            assert abs(rest[-1].x - lower.x) < CARD_WIDTH / 2
        boxes += [(label, pill_width(route.label, LABEL_HEIGHT) if route.label else 0)]
        boxes += [(stretch, 0) for stretch in rest[:-1]]
    for (a, a_width), (b, b_width) in combinations(boxes, 2):
        assert a.bottom < b.top or b.bottom < a.top or abs(a.x - b.x) > (a_width + b_width) / 2


def test_another_process_draws_the_same_image():
    program = "import sys, json, durable.drawing as d; print(d.svg(json.load(sys.stdin)), end='')"
    drawn = subprocess.check_output(
        [sys.executable, "-c", program],
        input=json.dumps(REMINDERS),
        env=os.environ | {"PYTHONHASHSEED": "1"},
        text=True,
    )
    assert drawn == svg(REMINDERS)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "fast_sugiyama", None)
    with pytest.raises(ConfigurationError, match=r"\[web\]"):
        svg(REMINDERS)
