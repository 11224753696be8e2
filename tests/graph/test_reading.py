import json

import pytest

from durable.errors import InvalidGraph
from durable.graph.reading import checksum, read_graph


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding):
    path = tmp_path / "graph.json"
    path.write_bytes('{\r\n"nodes": ["Köln"]\r\n}'.encode(encoding))
    assert read_graph(path) == read_graph(str(path)) == {"nodes": ["Köln"]}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"a": {"b": "}NaN"},\n"b": 1,\n"a": 2}', 'line 3, column 1: the key "a" is a duplicate'),
        (b'{\n// note\n"a": 1}', "line 2, column 1: JSON has no comments"),
        (b'{\n"a": [1,\n]}', "line 2, column 8: JSON allows no trailing comma"),
        (b'{\n"a": NaN}', "graph.a is nan"),
        (b'{\n"a": "\xf6"}', "line 2: this is not Unicode"),
        (b'{"a": 1e999}', "graph.a is inf"),
        (b'{"a": 1', "ends too early"),
        (b"", "empty"),
        (b"[]", "a graph is an object"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_bad_json_gets_its_file_line_and_cause(tmp_path, content, words):
    path = tmp_path / "graph.json"
    path.write_bytes(content)
    with pytest.raises(InvalidGraph) as caught:
        read_graph(path)
    assert caught.value.source == str(path)
    assert words in str(caught.value)


@pytest.mark.parametrize("name", ["flow.py", "flow:graph", "shop.flow:graph"])
def test_naming_a_built_graph_in_place_of_a_file_says_what_to_pass(name):
    with pytest.raises(InvalidGraph, match="the Graph itself"):
        read_graph(name)


def test_a_path_that_is_no_file_is_explained(tmp_path):
    with pytest.raises(InvalidGraph, match="no such file"):
        read_graph(tmp_path / "absent.json")
    with pytest.raises(InvalidGraph, match="a folder"):
        read_graph(tmp_path)
    with pytest.raises(InvalidGraph, match="JSON text"):
        read_graph('{"nodes": []}')


@pytest.mark.parametrize(
    "nodes", [[{}] * 5_001, ["x" * 2**20] * 5, json.loads("[" * 70 + "]" * 70)]
)
def test_a_graph_past_a_limit_is_refused(nodes):
    with pytest.raises(InvalidGraph) as caught:
        read_graph({"nodes": nodes})
    assert [finding.code for finding in caught.value.findings] == ["graph_too_large"]


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize(("kind", "key"), [("wait", "events"), ("parallel", "branches")])
def test_key_order_counts_only_among_events_and_branches(kind, key, inline):
    def digest(kind, *names):
        graph = {"nodes": [{"type": kind, "config": {key: dict.fromkeys(names)}}]}
        around = {"nodes": [{"type": "map", "config": {"graph": graph}}]}
        return checksum(around if inline else graph)

    assert digest("set", "a", "b") == digest("set", "b", "a") != digest("set", "a", "c")
    assert digest(kind, "a", "b") != digest(kind, "b", "a")
