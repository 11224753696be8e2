import asyncio
import json

import pytest

from durable import (
    DefinitionConflict,
    InvalidGraph,
    InvalidInput,
    NodeCounts,
    UnknownDefinition,
    UnknownVersion,
)
from tests.support.graphs import START, chain, graph, node
from tests.support.waiting import failure_of, until, until_waiting

UNFINISHED = graph([START], [])
WAITS = chain(node("go", "wait", {"event": "go"}), output="went")


def gives(value):
    return chain(node("a", "set"), output=value)


@pytest.fixture
def definitions(client):
    return client.definitions


async def test_a_definition_goes_from_draft_to_published_to_superseded(client, definitions):
    draft = await definitions.create("flow", UNFINISHED, name="Flow", description="Does little")
    assert "no_end" in [finding.code for finding in await definitions.validate("flow")]
    with pytest.raises(InvalidGraph):
        await definitions.publish("flow")
    with pytest.raises(UnknownDefinition, match="Publish its draft"):
        await client.start("flow")

    draft = await definitions.save_draft("flow", gives(1), checksum=draft.checksum)
    assert await definitions.validate("flow") == []
    first = await definitions.publish("flow", checksum=draft.checksum)
    second = await definitions.save_draft("flow", gives(2), checksum=first.checksum)
    assert await client.run("flow", inline=True) == 1
    found = await definitions.get("flow")
    assert (found.status, found.name, found.version) == ("active", "Flow", 1)
    assert (found.graph, found.checksum, found.draft) == (gives(1), first.checksum, second)

    assert (await definitions.publish("flow")).number == 2
    await definitions.save_draft("flow", gives(3))
    assert await client.run("flow", inline=True) == 2
    assert [(v.number, v.status) for v in await definitions.versions("flow")] == [
        (3, "draft"),
        (2, "published"),
        (1, "superseded"),
    ]
    assert (await definitions.export("flow", 1))["graph"] == gives(1)


async def test_a_name_stays_until_another_or_an_empty_one_is_saved(definitions):
    await definitions.create("flow", gives(1), name="", description="Kept")
    for name, expected in [(None, None), ("Flow", "Flow"), (None, "Flow"), ("", None)]:
        await definitions.save_draft("flow", gives(1), name=name)
        found = await definitions.get("flow")
        assert (found.name, found.description) == (expected, "Kept")


async def test_a_draft_must_have_a_sound_structure(definitions):
    with pytest.raises(InvalidGraph, match='no node "nowhere"'):
        await definitions.create("flow", graph([START], ["start nowhere"]))
    assert await definitions.list() == []


async def test_of_editors_who_read_the_same_draft_one_saves(definitions):
    read = await definitions.create("flow", gives(0))
    saves = [definitions.save_draft("flow", gives(n), checksum=read.checksum) for n in range(1, 6)]
    results = await asyncio.gather(*saves, return_exceptions=True)
    (saved,) = (result for result in results if not isinstance(result, DefinitionConflict))
    assert (await definitions.get("flow")).draft == saved
    # Its reply may have been lost, so the same save can be sent again.
    assert await definitions.save_draft("flow", saved.graph, checksum=read.checksum) == saved


@pytest.mark.parametrize(
    "call",
    [
        lambda definitions, stale: definitions.save_draft("flow", gives(3)),
        lambda definitions, stale: definitions.create("flow", gives(3), name="Other"),
        lambda definitions, stale: definitions.publish("flow", checksum=stale),
        lambda definitions, stale: definitions.discard_draft("flow", checksum=stale),
        lambda definitions, stale: definitions.import_(
            {"definition": {"key": "flow", "name": "Other"}, "graph": gives(3)}
        ),
    ],
)
async def test_no_call_overrides_a_draft_that_its_caller_has_not_seen(definitions, call):
    stale = (await definitions.create("flow", gives(1))).checksum
    await definitions.save_draft("flow", gives(2), checksum=stale)
    before = await definitions.get("flow")
    with pytest.raises(DefinitionConflict):
        await call(definitions, stale)
    assert await definitions.get("flow") == before


async def test_an_edit_of_a_version_that_has_been_superseded_is_a_conflict(client, definitions):
    read = await client.publish("flow", gives(1))
    await client.publish("flow", gives(2))
    with pytest.raises(DefinitionConflict):
        await definitions.save_draft("flow", gives(3), checksum=read.checksum)


async def test_publishing_a_graph_leaves_the_draft_for_the_next_number(client, definitions):
    await definitions.create("flow", gives("draft"))
    assert (await client.publish("flow", gives("direct"))).number == 1
    assert await client.run("flow", inline=True) == "direct"
    assert (await definitions.publish("flow")).number == 2
    assert await client.run("flow", inline=True) == "draft"


async def test_discarding_keeps_only_a_definition_that_has_been_published(client, definitions):
    await client.publish("kept", gives(1))
    await definitions.save_draft("kept", gives(2))
    await definitions.create("new", gives(1))
    discarded = [await definitions.discard_draft(key) for key in ("kept", "kept", "new")]
    assert discarded == [True, False, True]
    assert [(d.key, d.has_draft) for d in await definitions.list()] == [("kept", False)]
    with pytest.raises(UnknownVersion, match="has no draft"):
        await definitions.publish("kept")


async def test_retiring_stops_starts_and_lets_live_instances_finish(client, definitions, launch):
    live = await launch(WAITS)
    assert [await definitions.retire("flow") for _ in range(2)] == [True, False]
    with pytest.raises(UnknownDefinition, match="Activate it"):
        await client.start("flow", idempotency_key="k")
    await live.signal("go")
    assert await live.result(30) == "went"

    assert (await client.publish("flow", gives(2))).retired
    assert (await definitions.get("flow")).status == "retired"
    assert [await definitions.activate("flow") for _ in range(2)] == [True, False]
    assert await client.run("flow", "another input", idempotency_key="k") == 2


async def test_retiring_and_activating_move_the_trigger_too(definitions, db):
    on_event = node("start", "trigger", {"trigger": "event", "event": "e"})
    await definitions.create("flow", graph([on_event, node("done", "end")], ["start done"]))
    with pytest.raises(UnknownVersion, match="only a draft"):
        await definitions.activate("flow")
    for call, armed in [("publish", 1), ("retire", 0), ("activate", 1)]:
        await getattr(definitions, call)("flow")
        assert await db.fetchval("SELECT count(*) FROM event_triggers") == armed


async def test_a_start_that_races_a_change_lands_on_a_whole_version_or_is_refused(
    client, definitions, db
):
    def taking(name):
        inputs = {"inputs": [{"name": name, "type": "text", "required": True}]}
        return graph([node("start", "trigger", inputs), node("done", "end")], ["start done"])

    async def change():
        for name in "ba" * 5:
            await definitions.save_draft("flow", taking(name))
            for call in (definitions.publish, definitions.retire, definitions.activate):
                await call("flow")

    async def start(name):
        started = set()
        while not changing.done():
            try:
                await client.start("flow", {name: ""}, idempotency_key=f"{name}{len(started)}")
                started.add(f"{name}{len(started)}")
            except (InvalidInput, UnknownDefinition):
                pass
        return started

    await client.publish("flow", taking("a"))
    changing = asyncio.create_task(change())
    started = set().union(*await asyncio.gather(start("a"), start("b")))
    await changing
    rows = await db.fetch(
        "SELECT start_key, input, graph FROM instances JOIN versions v ON v.id = version_id"
    )
    assert {key for key, _, _ in rows} == started != set()
    assert all(json.loads(graph) == taking(*json.loads(input)) for _, input, graph in rows)


async def test_an_owner_reads_the_applications_and_changes_only_its_own(client, definitions):
    acme = client.for_owner("acme")
    await client.publish("flow", gives("shared"))
    await definitions.save_draft("flow", gives("unreleased"))
    await definitions.create("unreleased", gives(1))
    seen = await acme.definitions.get("flow")
    assert (seen.owner, seen.graph, seen.draft) == (None, gives("shared"), None)
    assert [(d.key, d.has_draft) for d in await acme.definitions.list()] == [("flow", False)]
    assert [version.status for version in await acme.definitions.versions("flow")] == ["published"]
    with pytest.raises(UnknownVersion):
        await acme.definitions.export("flow", "draft")
    for call in ("retire", "activate", "publish", "discard_draft"):
        with pytest.raises(UnknownDefinition, match="cannot change the application's"):
            await getattr(acme.definitions, call)("flow")

    await acme.definitions.create("flow", gives("own"))
    assert await acme.run("flow", inline=True) == "shared"
    await acme.definitions.publish("flow")
    assert [await each.run("flow", inline=True) for each in (acme, client)] == ["own", "shared"]
    assert [(d.key, d.owner) for d in await acme.definitions.list()] == [("flow", "acme")]
    await acme.definitions.retire("flow")
    assert await acme.run("flow", inline=True) == "shared"


async def test_an_owners_text_is_never_read_as_a_path(client, tmp_path):
    (file := tmp_path / "private.json").write_text(json.dumps(gives(1)))
    acme = client.for_owner("acme")
    for call in (acme.publish, acme.definitions.create):
        with pytest.raises(InvalidInput, match="not text"):
            await call("flow", str(file))


async def test_the_list_is_paged(client, definitions):
    for owner, key in [("", "b"), ("o1", "a"), ("o2", "a"), ("", "a"), ("", "ü")]:
        await (client.for_owner(owner) if owner else client).publish(key, gives(1))
    await definitions.retire("b")
    pages = [await definitions.list(limit=2)]
    while pages[-1].next_cursor:
        pages.append(await definitions.list(limit=2, cursor=pages[-1].next_cursor))
    assert [[(d.key, d.owner) for d in page] for page in pages] == [
        [("a", None), ("a", "o1")],
        [("a", "o2"), ("b", None)],
        [("ü", None)],
    ]
    assert [d.key for d in await definitions.list(status="retired")] == ["b"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda d: d.get("flw"), UnknownDefinition, 'Did you mean "flow"'),
        (lambda d: d.retire("flw"), UnknownDefinition, 'Did you mean "flow"'),
        (lambda d: d.get(None), InvalidInput, "non-empty text"),
        (lambda d: d.create("new", gives(1), name=5), InvalidInput, "name"),
        (lambda d: d.create("new", gives(1), description="x" * 10_001), InvalidInput, "10000"),
        (lambda d: d.export("flow", 10**30), UnknownVersion, "latest is 1"),
        (lambda d: d.diff("flow", "1"), InvalidInput, "whole number"),
        (lambda d: d.overlay("flow", True), InvalidInput, "whole number"),
        (lambda d: d.list(cursor="x"), InvalidInput, "next_cursor"),
        (lambda d: d.list(status="old"), InvalidInput, "draft, active or retired"),
        (lambda d: d.import_(gives(1)), InvalidInput, "bare graph"),
        (lambda d: d.resolve("flow", "u1"), InvalidInput, "takes a list"),
    ],
)
async def test_a_bad_argument_is_named(client, definitions, call, error, message):
    await client.publish("flow", gives(1))
    with pytest.raises(error, match=message):
        await call(definitions)


async def test_a_diff_is_of_the_latest_step_unless_told_otherwise(client, definitions):
    async def outputs(*sides):
        ((change,),) = (await definitions.diff("flow", *sides)).nodes_changed.values()
        return change.old, change.new

    await client.publish("flow", gives(1))
    assert (await definitions.diff("flow")).nodes_added == ["start", "a", "done"]
    await client.publish("flow", gives(2))
    assert await outputs() == (1, 2)
    await definitions.save_draft("flow", gives(3))
    assert await outputs() == (2, 3)
    assert await outputs(1) == (1, 3)
    assert await outputs("draft", 1) == (3, 1)
    assert await outputs(None, gives(4)) == (2, 4)


async def test_an_imports_flags_block_publishing_until_each_is_dealt_with(app, client):
    def flow(*users, node_id="ask"):
        ask = node(node_id, "shop.ask", {"whom": [{"kind": "user", "id": id} for id in users]})
        child = node("child", "start_workflow", {"definition": "child"})
        nodes = [START, ask, child, node("done", "end")]
        return graph(nodes, [f"start {node_id}", f"{node_id} child", "child started done"])

    app.step("shop.ask")(lambda ctx: None)
    source, target = client.for_owner("source"), client.for_owner("target")
    await source.publish("child", gives(1))
    await source.definitions.create("flow", flow("u1", "u2"), name="Flow")
    # Whoever hands a template over does not get to say what needs a look.
    template = await source.definitions.export("flow") | {"review": []}

    draft = await target.definitions.import_(json.loads(json.dumps(template)), key="copy")
    assert [flag.value for flag in draft.flags] == ["u1", "u2", "child"]
    with pytest.raises(InvalidGraph) as refused:
        await target.definitions.publish("copy")
    codes = [finding.code for finding in refused.value.findings]
    assert codes == ["unknown_definition", "needs_review", "needs_review"]

    await target.publish("child", gives(1))
    edited = flow("u2", "u9", node_id="renamed")
    draft = await target.definitions.save_draft("copy", edited, checksum=draft.checksum)
    assert [(flag.value, flag.node) for flag in draft.flags] == [("u2", "renamed")]
    with pytest.raises(InvalidInput, match="No flag"):
        await target.definitions.resolve("copy", ["u3"])
    assert (await target.definitions.resolve("copy", ["u2"])).flags == []
    assert (await target.definitions.publish("copy")).number == 1
    assert (await target.definitions.get("copy")).name == "Flow"


async def test_the_overlay_counts_one_versions_instances_by_node(client, start_worker):
    gate = node("gate", "branch", {"default": "fine", "cases": []})
    gate["config"]["cases"] = [
        {"outcome": name, "when": {"field": "input", "op": "equals", "value": name}}
        for name in ("wait", "fail")
    ]
    ends = [node("bad", "end", {"status": "failed"}), node("done", "end")]
    flow = graph(
        [START, gate, node("go", "wait", {"event": "go"}), *ends],
        ["start gate", "gate wait go", "gate fail bad", "gate fine done", "go received done"],
    )
    acme = client.for_owner("acme")
    await client.publish("flow", flow)
    await client.owners.pause("idle")
    await client.for_owner("idle").start("flow")
    await start_worker()
    await client.run("flow")
    for starter in (client, acme):
        await until_waiting(await starter.start("flow", "wait"))
    await failure_of(await client.start("flow", "fail"))
    await client.publish("flow", WAITS)

    assert await client.definitions.overlay("flow", 1) == {
        "start": NodeCounts(running=1, waiting=0, failed=0),
        "go": NodeCounts(running=0, waiting=2, failed=0),
        "bad": NodeCounts(running=0, waiting=0, failed=1),
    }
    assert await acme.definitions.overlay("flow", 1) == {"go": NodeCounts(0, 1, 0)}
    assert await client.definitions.overlay("flow") == {}


async def test_the_overlay_keeps_an_inline_graphs_nodes_apart(client, launch):
    await launch(chain(node("go", "map", {"items": [1, 2], "graph": WAITS})))

    async def all_waiting():
        return len(await client.instances(status="waiting")) == 3

    await until(all_waiting)
    counts = await client.definitions.overlay("flow")
    assert counts == {"go": NodeCounts(waiting=1), "go.go": NodeCounts(waiting=2)}


async def test_a_version_names_its_publisher_but_not_to_other_owners(client):
    await client.publish("flow", chain(output=1), by="u1")
    await client.definitions.save_draft("flow", chain(output=2))
    await client.definitions.publish("flow", by="u2")

    assert [v.published_by for v in await client.definitions.versions("flow")] == ["u2", "u1"]
    borrowed = await client.for_owner("acme").definitions.versions("flow")
    assert [v.published_by for v in borrowed] == [None, None]
