import sys

import pytest

from tests.support.graphs import START, chain, graph, node

GOOD = chain(node("a", "set", {"n": 1}), output=1)
BAD = graph([START, node("a", "sett"), node("done", "end")], ["start a", "a nowhere"])


async def test_validate_needs_no_database(durable, write, monkeypatch):
    monkeypatch.setenv("DURABLE_DATABASE_URL", "not a URL")
    outcome = await durable("validate", write("good.json", GOOD))
    assert (outcome.status, outcome.out, outcome.err) == (0, "good.json is valid.\n", "")


async def test_validate_reports_every_finding_of_every_file(durable, write):
    outcome = await durable("validate", write("bad.json", BAD), write("good.json", GOOD), "no.json")
    assert outcome.status == 1
    assert outcome.out == "good.json is valid.\n"
    assert 'bad.json: node "a"' in outcome.err
    assert 'Did you mean "set"?' in outcome.err
    assert "nowhere" in outcome.err
    assert "no.json: there is no such file" in outcome.err


async def test_validate_gives_findings_as_json(durable, write):
    outcome = await durable("validate", write("bad.json", BAD), "--json")
    assert outcome.status == 1
    outcome.status = 0
    (report,) = outcome.json
    assert report["valid"] is False
    assert {"unknown_node_type", "dangling_edge"} <= {f["code"] for f in report["findings"]}


@pytest.mark.parametrize(
    ("arguments", "key"),
    [(["order.json"], "order"), (["order.json", "--key", "k"], "k"), (["k", "order.json"], "k")],
)
async def test_publish_takes_the_key_in_each_form(durable, write, client, arguments, key):
    write("order.json", GOOD)
    assert (await durable("publish", *arguments)).out == f'Published "{key}" as version 1.\n'
    assert "unchanged" in (await durable("publish", *arguments)).out
    assert await client.run(key, inline=True) == 1


async def test_publish_does_not_take_one_file_for_the_key_of_another(durable, write, db):
    outcome = await durable("publish", write("a.json", GOOD), write("b.json", GOOD))
    assert outcome.status == 1
    assert "one file at a time" in outcome.err
    assert await db.fetchval("SELECT count(*) FROM definitions") == 0


@pytest.mark.parametrize("command", ["publish", "run"])
async def test_a_malformed_graph_is_named_and_not_stored(durable, write, db, command):
    outcome = await durable(command, write("bad.json", BAD))
    assert (outcome.status, outcome.out) == (1, "")
    assert 'bad.json: node "a"' in outcome.err
    assert await db.fetchval("SELECT count(*) FROM definitions") == 0


BUILT = """
from durable import Graph
print("importing")
order, edited, bad = Graph(), Graph(), Graph()
order.end(1)
edited.end(2)
bad.step("no.such")
"""


@pytest.fixture
def built(tmp_path):
    (tmp_path / "built.py").write_text(BUILT)
    yield
    sys.modules.pop("built", None)


async def test_every_command_takes_a_built_graph_for_a_file(durable, built):
    assert (await durable("run", "built:order")).json == 1
    for arguments, words in [
        ("validate built:order", "built:order is valid"),
        ("publish built:order", '"order" is unchanged'),
        ("sync built:order", '"order" is unchanged'),
        ("dry-run built:edited --definition built:order", "with 2"),
        ("draw built.py:order", "<svg"),
        ("diff order built:edited", "1 -> 2"),
        ("diff built:order built:edited", "1 -> 2"),
        ("replay --definition order --against built:edited", "0 of 0 could move"),
        ("publish shop:eu built:order", '"shop:eu" as version 1'),
        ("draw shop:eu", "<svg"),
    ]:
        outcome = await durable(*arguments.split())
        assert (outcome.status, words in outcome.out) == (0, True), (arguments, outcome)


async def test_a_built_graph_that_is_wrong_or_missing_is_named(durable, built):
    outcome = await durable("validate", "built:bad", "built:edted", "nowhere:g", "built:order")
    assert (outcome.status, outcome.out) == (1, "built:order is valid.\n")
    for words in ("built:bad: node", 'mean "built:edited"', "nowhere:g: There is no module"):
        assert words in outcome.err
    assert "one file at a time" in (await durable("publish", "built:order", "built:edited")).err
    assert "built:bad: node" in (await durable("publish", "built:bad")).err
