from datetime import timedelta

from durable import App, Fail
from tests.support.graphs import chain, node
from tests.support.waiting import failure_of, until, until_waiting


async def test_instances_are_filtered_and_paged_newest_first(app, client, launch, skip_time):
    @app.step("t.fail")
    async def fail(ctx):
        raise Fail("broken")

    failed = await launch(chain(node("a", "t.fail")))
    done = await launch(chain(node("s", "set")))
    await failure_of(failed)
    await done.result(30)
    await skip_time(timedelta(hours=1))
    await client.publish("gate", chain(node("w", "wait", {"event": "go"})))
    waiting, stopped = await client.start_many("gate", [1, 2])
    middle = (await until_waiting(waiting)).started_at
    await stopped.terminate()
    app.step("t.unserved")(lambda ctx: None)
    queued = await launch(chain(node("a", "t.unserved")))

    for filters, expected in [
        ({"status": "failed"}, [failed]),
        ({"status": "completed"}, [done]),
        ({"status": "waiting"}, [waiting]),
        ({"status": "cancelled"}, [stopped]),
        ({"status": "running"}, [queued]),
        ({"failure_code": "broken"}, [failed]),
        ({"definition": "flow", "since": middle}, [queued]),
        ({"until": middle}, [done, failed]),
    ]:
        assert [found.id for found in await client.instances(**filters)] == [i.id for i in expected]

    pages = [await client.instances(limit=2)]
    while cursor := pages[-1].next_cursor:
        pages.append(await client.instances(limit=2, cursor=cursor))
    assert [[client.instance(found.id) for found in page] for page in pages] == [
        [queued, stopped],
        [waiting, done],
        [failed],
    ]


async def test_a_description_says_why_an_instance_is_not_moving(app, client, start_worker):
    app.step("t.a")(lambda ctx: None)
    steps = node("s", "set", {"n": 1}), node("a", "t.a")
    await client.publish("flow", chain(*steps, node("w", "wait", {"event": "e", "correlation": 7})))
    instance = await client.start("flow")

    async def unserved():
        return 'serves the step type "t.a"' in ((await instance.describe()).why or "")

    await start_worker(App())
    await until(unserved)
    await start_worker()
    description = await until_waiting(instance, "w")
    assert description.why == 'It is waiting for the event "e" with correlation "7".'
    assert description.vars == {"n": 1}
    await instance.signal("e")
    await instance.result(30)
    assert (await instance.describe()).why is None
