"""Guarantee 5: a step's result is durable before the next handler starts."""

from tests.support.graphs import chain, node, ref
from tests.support.trial_app import APP


async def test_each_handler_finds_every_earlier_result_from_another_connection(client, processes):
    ids = ["a", "b", "c", "d"]
    outputs = [ref(f"steps.{id}.output") for id in ids]
    await client.publish("look", chain(*(node(id, "trial.look") for id in ids), output=outputs))
    await processes.start(APP)

    for instance in await client.start_many("look", [{}] * 30):
        assert await instance.result(30) == [["start", *ids[:n]] for n in range(len(ids))]


async def test_the_next_handler_waits_for_as_long_as_the_commit_is_held_up(
    processes, trial, begin, db
):
    instance = await begin(
        node("first", "trial.work", {"hold": "began"}), node("second", "trial.work")
    )
    await processes.start(APP)
    await trial.reached("began")

    async with db.transaction():
        await db.execute("SELECT FROM queue FOR UPDATE")
        trial.release()
        await trial.reached("left")
        # One locked row stalls no neighbour, whose whole run gives the next handler its chance.
        await (await begin(node("neighbour", "trial.work"))).result(30)
        assert trial.notes("began", node="second") == []

    assert (await instance.result(30))["attempt"] == 1
