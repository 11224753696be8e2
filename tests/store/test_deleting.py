from durable.store.deleting import delete_instances
from tests.support.dumps import dump, until_settled
from tests.support.graphs import chain, node


async def test_a_signal_that_commits_after_its_instance_has_gone_is_not_kept(
    client, db, start_worker
):
    await client.publish("flow", chain(node("go", "wait", {"event": "go"})))
    before, store = await dump(db), client._session.db
    instance = await client.start("flow")
    async with db.transaction():
        await instance.signal("go", "private", conn=db)
        async with store.transaction() as conn:
            assert await delete_instances(store, [instance.id], conn) == [instance.id]
    await start_worker()
    await until_settled(db)
    assert await dump(db) == before
