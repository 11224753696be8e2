import json

import pytest

from durable import InvalidGraph, limits
from durable.graph.flags import children_in, flags_in
from durable.graph.templates import Heading, read_template, write_template
from tests.support.graphs import chain, node, ref

GRAPH = chain(node("a", "set", {"n": 1}))


def user(id):
    return [{"kind": "user", "id": id}]


def days(calendar):
    return {"amount": 1, "unit": "business_days", "calendar": calendar}


def found(graph):
    return {(flag.kind, flag.value, flag.node, flag.path) for flag in flags_in(graph)}


def test_flags_are_found_in_escalations_compensations_and_inline_graphs():
    actions = [
        {"type": "reassign", "to": user("u2")},
        {"type": "start_workflow", "definition": "c1"},
    ]
    inner = chain(node("tell", "notify", {"recipients": user(7)}), calendar="k3")
    graph = chain(
        node(
            "sign",
            "approval",
            {"stages": [{"approvers": user("u1")}]},
            escalations=[{"after": days("k2"), "actions": actions}],
            compensate={"type": "start_workflow", "config": {"definition": "c2"}},
        ),
        node("each", "map", {"items": [], "graph": inner}),
        node("named", "map", {"items": [], "definition": "c3"}),
        node("both", "parallel", {"branches": {"x": {"definition": "c4"}}}),
        node("nap", "delay", {"for": "2 business_hours on k4"}),
        calendar="k1",
    )
    assert found(graph) == {
        ("calendar", "k1", None, "settings.calendar"),
        ("user", "u1", "sign", "config.stages.0.approvers.0.id"),
        ("calendar", "k2", "sign", "escalations.0.after"),
        ("user", "u2", "sign", "escalations.0.actions.0.to.0.id"),
        ("definition", "c1", "sign", "escalations.0.actions.1.definition"),
        ("definition", "c2", "sign", "compensate.config.definition"),
        ("calendar", "k3", "each", "config.graph.settings.calendar"),
        ("user", "7", "each", "config.graph.nodes.1.config.recipients.0.id"),
        ("definition", "c3", "named", "config.definition"),
        ("definition", "c4", "both", "config.branches.x.definition"),
        ("calendar", "k4", "nap", "config.for"),
    }
    assert children_in(graph) == {"c1", "c2", "c3", "c4"}


@pytest.mark.parametrize(
    ("id", "values"),
    [
        (["u1", 2], ["u1", "2"]),
        ({"literal": "u1"}, ["u1"]),
        ({"format": "u1"}, ["u1"]),
        (ref("input.boss", default="u1"), ["u1"]),
        (ref("input.boss"), []),
        ({"format": "{input.boss}"}, []),
    ],
)
def test_a_user_is_flagged_however_it_is_spelled_out(id, values):
    graph = chain(node("a", "shop.ask", {"whom": user(id)}))
    assert [flag.value for flag in flags_in(graph)] == values


def test_what_means_the_same_everywhere_is_not_flagged():
    parties = [{"kind": "role", "role": "finance"}, {"kind": "triggered_by"}]
    config = {"approvers": parties, "expires_in": days("weekdays")}
    assert found(chain(node("a", "approval", config, ui={"by": user("u1")}))) == set()


def test_a_template_reads_back_as_it_was_written(tmp_path):
    heading = Heading(key="k", name="Käufe", subject_type="order", description="Two\nlines")
    (file := tmp_path / "t.json").write_text(json.dumps(write_template(heading, GRAPH)), "utf-16")
    template = read_template(file)
    assert (template.heading, template.graph, template.unreviewed) == (heading, GRAPH, False)


def test_the_wrapping_does_not_count_against_the_graphs_limits():
    deepest = 1
    for _ in range(limits.PAYLOAD_DEPTH - 4):
        deepest = [deepest]
    graph = chain(node("a", "set", {"v": deepest}))
    assert read_template(write_template(Heading(key="k"), graph)).graph == graph


def test_the_laravel_tag_is_accepted():
    document = {"schema": "roundly.workflows.template/v1", "definition": {"key": "k"}}
    assert read_template(document | {"graph": GRAPH, "review": []}).heading.key == "k"


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"graph": GRAPH}, "definition: this key is required"),
        ({"definition": {"key": "k"}}, "graph: this key is required"),
        ({"definition": {"key": "k"}, "graph": "other.json"}, "graph: this must be an object"),
        ({"definition": {"key": "k", "nam": "x"}, "graph": GRAPH}, 'Did you mean "name"'),
        ({"definition": {"key": "k", "description": "\0"}, "graph": GRAPH}, "holds a NUL"),
        ({"definition": {"key": "k"}, "graph": {"nodes": [{}]}}, "id: this key is required"),
        ({"schema": "x/v2", "definition": {"key": "k"}, "graph": GRAPH}, "durable.template/v1"),
        ("other.json", "a graph is an object"),
    ],
)
def test_a_malformed_template_is_refused_by_its_files_name(tmp_path, document, message):
    (file := tmp_path / "t.json").write_text(json.dumps(document))
    with pytest.raises(InvalidGraph, match=rf"t\.json: .*{message}"):
        read_template(file)
