"""A service that waits for one queue row holds none with a later id, so it cannot deadlock."""

import asyncio

from tests.support.approvals import until_blocked
from tests.support.graphs import chain, node

HEAR = node("hear", "wait", {"event": "go"})
LOCK = "SELECT true FROM queue WHERE instance_id = $1 FOR UPDATE SKIP LOCKED"


async def is_free_meanwhile(env, db, awaited, later):
    """Run the services while `awaited` is locked, and say whether `later` is free as they wait."""
    assert awaited < later
    async with db.transaction():
        assert await db.fetchval(LOCK, awaited)
        services = asyncio.create_task(env.run_until_idle())
        await until_blocked(db, 1)
        free = await db.fetchval(LOCK, later)
    await services
    return free


async def test_admission_locks_those_it_admits_and_those_it_replaces_in_one_order(env, client, db):
    await client.publish("flow", chain(HEAR, concurrency={"on_conflict": "replace"}))
    await client.publish("other", chain(HEAR, concurrency={}))
    replaced = await client.start("flow")
    await env.run_until_idle()
    await client.start("flow")
    admitted = await client.start("other")

    assert await is_free_meanwhile(env, db, replaced.id, admitted.id)
    await env.assert_status(replaced, "cancelled")
    assert (await admitted.describe()).node == "hear"


async def test_the_children_of_several_fans_are_cancelled_in_one_order(env, client, db):
    each = {"items": [1, 2], "concurrency": 1, "graph": chain(HEAR)}
    await client.publish("flow", chain(node("each", "map", each)))
    parents = await client.start_many("flow", [1, 2])
    await env.run_until_idle()
    (first,) = await client.instances(parent=parents[0].id)
    await client.instance(first.id).signal("go")  # The earlier fan then has the later child.
    await env.run_until_idle()
    later, awaited = [(await client.instances(parent=each.id))[0].id for each in parents]
    for parent in parents:
        await parent.terminate()

    assert await is_free_meanwhile(env, db, awaited, later)
    for child in (awaited, later):
        await env.assert_status(client.instance(child), "cancelled")
