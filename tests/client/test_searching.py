from datetime import timedelta

import pytest
from pydantic import BaseModel

from durable import App, Fail, InvalidInput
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


class Record(BaseModel):
    id: str


async def load(db, id):
    return Record(id=id)


async def found(client, **filters):
    return [client.instance(each.id) for each in await client.instances(**filters)]


async def test_one_text_finds_an_id_a_key_a_subject_or_a_correlation(app, client, launch):
    awaiting = await launch(chain(node("w", "wait", {"event": "e", "correlation": 4711})))
    await until_waiting(awaiting)
    keyed = await client.start("flow", idempotency_key="checkout-9")
    await keyed.terminate()
    about = {}
    for type in ("order", "order2", "parcel"):
        app.subject(type, Record, load=load)
        await client.publish(type, chain(node("s", "set")), subject_type=type)
        about[type] = await client.start(type, subject=(type, 4711))

    assert await found(client, idempotency_key="checkout-9") == [keyed]
    for text, expected in [
        (keyed.id.upper(), [keyed]),
        ("checkout-9", [keyed]),
        ("order:4711", [about["order"]]),
        ("parcel 4711", [about["parcel"]]),
        ("4711", [*reversed(about.values()), awaiting]),
        ("471", []),
    ]:
        assert await found(client, matching=text) == expected, text
    assert await found(client, matching="4711", definition="flow") == [awaiting]


async def test_instances_are_found_by_version_and_node(client, launch):
    old = await launch(chain(node("first", "wait", {"event": "e"})))
    new = await launch(chain(node("second", "wait", {"event": "e"})))
    for instance in (old, new):
        await until_waiting(instance)
    await old.terminate()
    assert await found(client, definition="flow", version=1) == [old]
    assert await found(client, node="first") == [old]
    assert await found(client, definition="flow", version=2, node="second") == [new]
    with pytest.raises(InvalidInput, match="belongs to one definition"):
        await client.instances(version=1)


@pytest.mark.parametrize("days", [-3, 3])
async def test_a_search_by_time_finds_starts_from_a_wrong_clock(client, skip_time, days):
    await client.publish("flow", chain(node("s", "set")))
    await client.start("flow")
    await skip_time(timedelta(days=days))
    astray = await client.start("flow")
    at, second = (await astray.describe()).started_at, timedelta(seconds=1)
    assert await found(client, since=at - second, until=at + second) == [astray]
