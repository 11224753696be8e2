import pytest

from durable.errors import InvalidGraph
from durable.graph.parsing import parse_graph

END = {"id": "done", "type": "end"}


def refusal(document):
    with pytest.raises(InvalidGraph) as caught:
        parse_graph(document)
    (finding,) = caught.value.findings
    return f"{finding.code} {finding}"


def test_a_graph_written_by_php_is_read():
    spec = parse_graph(
        {
            "schema": "roundly.workflows.graph/v1",
            "$schema": "graph.schema.json",
            "settings": [],
            "nodes": [END | {"config": [], "retry": [], "timeout": "90s", "ui": {"x": 1}}],
        }
    )
    assert (spec.nodes[0].config, spec.nodes[0].timeout.seconds) == ({}, 90)
    assert (spec.settings.zone.key, spec.settings.limits.max_steps) == ("UTC", 10_000)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"egdes": []}, 'Did you mean "edges"?'),
        ({"schema": "v2"}, "durable.graph/v1"),
        ({"nodes": {}}, "nodes: this must be a list"),
        ({"nodes": [END, END]}, "duplicate_node"),
        ({"nodes": [END] * 5_001}, "graph_too_large"),
        ({"nodes": [{"type": "end"}]}, "nodes.0.id: this key is required"),
        ({"nodes": [END | {"id": "a.b"}]}, "cannot hold dots"),
        ({"nodes": [END | {"id": "a\0"}]}, "NUL"),
        ({"nodes": [END | {"type": "x" * 600}]}, "the limit is 512"),
        ({"nodes": [END | {"timeout": 0}]}, "longer than zero"),
        ({"nodes": [END | {"retry": {"max_atempts": 1}}]}, 'Did you mean "max_attempts"?'),
        ({"edges": [{"from": "done", "to": "dnoe"}]}, "dangling_edge edges.0.to: there is no node"),
        ({"settings": {"timezone": "Europe/Viena"}}, 'Did you mean "Europe/Vienna"?'),
        ({"settings": {"limits": {"max_steps": 10**7}}}, "settings.limits.max_steps"),
    ],
)
def test_a_structural_mistake_is_named(change, words):
    assert words in refusal({"nodes": [END]} | change)


def test_a_graph_is_an_object():
    assert "a graph is an object" in refusal("graph")
