import pytest

from durable import InvalidGraph, UnknownDefinition, UnknownVersion
from tests.support.graphs import chain, node, ref


def says(text):
    return chain(node("a", "set"), output=text)


PARENT = chain(
    node("each", "map", {"items": [1], "definition": "child"}),
    output=ref("steps.each.output.results.0"),
)


async def test_the_draft_is_walked_unless_a_version_is_named(client):
    definitions = client.definitions
    await client.publish("flow", says("one"))
    await client.publish("flow", says("two"))
    assert (await definitions.dry_run("flow")).output == "two"
    await definitions.save_draft("flow", says("draft"))
    assert (await definitions.dry_run("flow")).output == "draft"
    assert (await definitions.explore("flow", version=1)).paths[0].output == "one"
    assert len(await client.instances()) == 0
    with pytest.raises(UnknownVersion):
        await definitions.dry_run("flow", version=3)
    with pytest.raises(UnknownDefinition):
        await definitions.dry_run("flw")
    await definitions.save_draft(
        "flow", chain(node("a", "no.such")), checksum=(await definitions.get("flow")).draft.checksum
    )
    with pytest.raises(InvalidGraph, match=r"no\.such"):
        await definitions.dry_run("flow")


async def test_children_are_those_that_the_owner_would_start(client):
    await client.publish("child", says("the application's"))
    await client.publish("parent", PARENT)
    await client.for_owner("acme").publish("child", says(ref("owner.id")))

    async def walk(owner):
        return await client.for_owner(owner).definitions.dry_run(
            "parent", owner_fields={"id": "other"}
        )

    assert [(await walk(owner)).output for owner in ("acme", "zeta")] == [
        "acme",
        "the application's",
    ]
    await client.definitions.retire("child")
    assert (await walk("zeta")).faults[0].failure.code == "unknown_definition"
