import json

import pytest

from durable import InvalidInput
from tests.support.business import Invoices
from tests.support.graphs import START, chain, graph, node

LEAF = chain(node("a", "set"), output=1)


def starts(key):
    child = node("child", "start_workflow", {"definition": key})
    return graph([START, child, node("done", "end")], ["start child", "child started done"])


def template(key, graph, review=(), **heading):
    return {"definition": {"key": key, **heading}, "graph": graph, "review": list(review)}


@pytest.fixture
def sync(client, tmp_path):
    """Writes files, syncs their folder, and maps each name to its outcome or its findings."""

    async def sync(**files):
        for name, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content)
            (tmp_path / f"{name}.json").write_text(text)
        return {
            result.file.stem: [finding.code for finding in result.findings] or result.outcome
            for result in await client.definitions.sync(tmp_path)
        }

    return sync


async def test_children_are_published_before_their_parents(sync, db):
    files = {"a": starts("c"), "b": LEAF, "c": starts("b")}
    assert await sync(**files) == dict.fromkeys(files, "published")
    order = await db.fetch("SELECT key FROM definitions ORDER BY version_id")
    assert [key for (key,) in order] == ["b", "c", "a"]
    assert await sync(a=LEAF) == {"a": "published", "b": "unchanged", "c": "unchanged"}


async def test_definitions_may_start_each_other(sync):
    files = {"a": starts("b"), "b": starts("c"), "c": starts("a"), "d": starts("d")}
    assert await sync(**files) == dict.fromkeys(files, "published")


async def test_a_bad_file_stops_only_what_cannot_run_without_it(client, sync):
    await client.publish("old", LEAF)
    outcomes = await sync(
        garbled="{",
        fine=LEAF,
        new=chain(node("a", "nope.nope")),
        parent=starts("new"),
        grandparent=starts("parent"),
        old=chain(node("a", "nope.nope")),
        uses_old=starts("old"),
        twin=LEAF,
        other=template("twin", LEAF),
    )
    assert outcomes == {
        "garbled": ["invalid_structure"],
        "fine": "published",
        "new": ["unknown_node_type"],
        "parent": ["unknown_definition"],
        "grandparent": ["unknown_definition"],
        "old": ["unknown_node_type"],
        "uses_old": "published",
        "twin": ["duplicate_definition"],
        "other": ["duplicate_definition"],
    }
    assert [d.key for d in await client.definitions.list()] == ["fine", "old", "uses_old"]


async def test_it_neither_retires_nor_activates(client, sync):
    for key in ("absent", "retired"):
        await client.publish(key, starts(key))
    await client.definitions.retire("retired")
    outcomes = await sync(retired=LEAF, parent=starts("retired"))
    assert outcomes == {"retired": "published", "parent": ["unknown_definition"]}
    assert [d.status for d in await client.definitions.list()] == ["active", "retired"]


async def test_a_bare_graph_keeps_what_a_template_said(app, client, db, schema, sync):
    Invoices(app, db, schema)
    await sync(flow=template("flow", LEAF, name="Flow", subject_type="invoice"))
    assert await sync(flow=LEAF) == {"flow": "unchanged"}
    found = await client.definitions.get("flow")
    assert (found.name, found.subject_type) == ("Flow", "invoice")


async def test_a_template_is_held_back_until_its_review_is_empty(app, sync):
    app.step("shop.ask")(lambda ctx: None)
    asks = chain(node("ask", "shop.ask", {"whom": {"kind": "user", "id": "u1"}}))
    files = {"a": template("a", asks, ["u1"]), "b": template("b", starts("c"), ["c"]), "c": LEAF}
    assert await sync(**files) == {"a": ["needs_review"], "b": "published", "c": "published"}
    assert (await sync(a=template("a", asks)))["a"] == "published"


async def test_a_folder_with_nothing_to_publish_is_an_error(client, tmp_path):
    (tmp_path / "._flow.json").write_bytes(b"\0\5\26\7")
    for folder, message in [(tmp_path, r"no \.json file"), (tmp_path / "no", "Check the path")]:
        with pytest.raises(InvalidInput, match=message):
            await client.definitions.sync(folder)
