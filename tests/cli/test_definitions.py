import json

import pytest

from tests.support.graphs import chain, node

ONE, TWO = (chain(node("a", "set", {"n": n}), output=n) for n in (1, 2))
SIGN = node("sign", "approval", {"approvers": [{"kind": "user", "id": "u1"}]})
SIGNED = chain(SIGN, output=1) | {
    "edges": [{"from": "start", "to": "sign"}]
    + [{"from": "sign", "outcome": outcome, "to": "done"} for outcome in ("approved", "rejected")]
}


async def test_definitions_are_listed_retired_and_activated(durable, client, write):
    await client.publish("flow", ONE)
    await client.for_owner("acme").definitions.create("own", ONE, name="\x1b[31mRed")
    assert (await durable("retire", "flow")).out == '"flow" is now retired.\n'
    assert "It is retired" in (await durable("publish", write("flow.json", TWO))).out
    assert [line.split() for line in (await durable("definitions")).out.splitlines()[1:]] == [
        ["flow", "retired", "2"],
        ["own", "acme", "draft", "yes", r"\x1b[31mRed"],
    ]
    assert (await durable("activate", "flow", "--json")).json["changed"] is True
    assert (await durable("activate", "flow")).out == '"flow" was active already.\n'
    versions = (await durable("versions", "flow")).out.splitlines()[1:]
    assert [line.split()[:2] for line in versions] == [["2", "published"], ["1", "superseded"]]


@pytest.mark.parametrize(
    "arguments",
    [["flow"], ["flow", "v1", "2"], ["flow", "1", "two.json"], ["one.json", "two.json"]],
)
async def test_diff_takes_versions_and_files(durable, client, write, arguments):
    for name, graph in (("one.json", ONE), ("two.json", TWO)):
        write(name, graph)
        await client.publish("flow", graph)
    outcome = await durable("diff", *arguments)
    assert outcome.out == "~ node a, config.n: 1 -> 2\n~ node done, config.output: 1 -> 2\n"


async def test_diff_of_one_file_shows_what_publishing_it_would_change(durable, client, write):
    await client.publish("flow", ONE)
    assert (await durable("diff", "flow", write("a.json", ONE))).out == "There is no difference.\n"
    new = chain(node("b", "set"), output=1, timezone="Europe/Vienna")
    assert (await durable("diff", "flow", write("b.json", new))).out.splitlines() == [
        "+ node b",
        "- node a",
        "+ edge start (next) -> b",
        "+ edge b (next) -> done",
        "- edge start (next) -> a",
        "- edge a (next) -> done",
        '~ settings.timezone: (none) -> "Europe/Vienna"',
    ]


async def test_a_template_goes_from_one_owner_to_another_once_reviewed(durable, client, write):
    await client.for_owner("source").publish("flow", SIGNED)
    write("t.json", (await durable("export", "flow", "--owner", "source")).json)
    assert (await durable("validate", "t.json")).status == 0
    assert "is a template" in (await durable("publish", "t.json")).err

    command = ["import", "t.json", "--owner", "target", "--publish"]
    blocked = await durable(*command)
    assert blocked.status == 1
    assert blocked.out.splitlines()[-1].split() == ["user", "u1", "sign", "config.approvers.0.id"]
    assert "--keep VALUE" in blocked.err
    assert (await durable(*command, "--keep", "u1", "--json")).json["version"]["number"] == 1
    assert (await client.for_owner("target").definitions.get("flow")).graph == SIGNED


async def test_sync_says_what_became_of_each_file(durable, client, write, tmp_path):
    await client.publish("same", ONE)
    for name in ("new.json", "same.json"):
        write(name, ONE)
    (tmp_path / "bad.json").write_text("{,}")
    outcome = await durable("sync", ".")
    assert outcome.status == 1
    assert outcome.out.splitlines() == [
        "bad.json: Refused.",
        'new.json: Published "new" as version 1.',
        'same.json: "same" is unchanged, at version 1.',
    ]
    assert outcome.err.startswith("bad.json: line 1, column 2")
    (tmp_path / "bad.json").unlink()
    assert {each["outcome"] for each in (await durable("sync", ".", "--json")).json} == {
        "unchanged"
    }


async def test_an_owner_is_paused_exported_and_erased(durable, client):
    await client.publish("flow", ONE)
    await durable("start", "flow", "--owner", "acme", "--input", '"mine"')
    assert (await durable("owner", "pause", "acme")).out == '"acme" is now paused.\n'
    assert (await durable("owner", "paused")).out == "acme\n"
    assert (await durable("owner", "resume", "acme", "--json")).json["changed"] is True
    (line,) = (await durable("owner", "export", "acme")).out.splitlines()
    assert json.loads(line)["input"] == "mine"

    assert "Add --yes" in (await durable("owner", "erase", "acme")).err
    erased = await durable("owner", "erase", "acme", "--yes")
    assert erased.out == 'Erased "acme", with 1 instance.\n'
    assert "Nothing belongs" in (await durable("owner", "export", "acme")).err
