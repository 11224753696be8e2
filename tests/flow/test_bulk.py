import asyncio
from datetime import timedelta

import pytest

from durable import BulkResult, InvalidInput, UnknownDefinition, UnknownVersion
from durable.client import bulk
from durable.client.searching import Filters
from tests.support.dumps import until_settled
from tests.support.graphs import chain, ref
from tests.support.travel import book, hear, undoable
from tests.support.waiting import until_cancelled, until_waiting

HEARS = chain(hear())


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(bulk, "_PAGE", 4)


async def test_retrying_goes_past_those_that_refuse(client, db, start_worker, books):
    books.broken = {"b"}
    await client.publish("plain", chain(book("b", ref("input"))))
    await client.publish("saga", chain(undoable("a"), book("b")))
    early = await client.start_many("plain", ["b"] * 5 + ["fine"])
    saga = await client.start("saga")
    late = await client.start_many("plain", ["b"] * 5)
    await start_worker()
    await until_settled(db)
    books.broken = set()
    result = await client.retry_many(failure_code="broken", by="operator")
    assert (result.done, result.refused, list(result.refusals)) == (10, 1, [saga.id])
    assert "compensated" in result.refusals[saga.id]
    assert {await each.result(30) for each in early + late} == {"b", "fine"}
    assert await client.retry_many(definition="plain") == BulkResult()


async def test_cancelling_takes_the_live_ones_that_match(client, start_worker, skip_time):
    for key in ("flow", "other"):
        await client.publish(key, HEARS)
    spared = [await client.start("flow")]
    await skip_time(timedelta(hours=1))
    since = (await spared[0].describe()).started_at + timedelta(minutes=1)
    ended, *chosen = await client.for_owner("acme").start_many("flow", range(11))
    await ended.terminate()
    await chosen[0].pause()
    spared += [await client.for_owner("acme").start("other"), await client.start("flow")]
    result = await client.for_owner("acme").cancel_many("Sold out", definition="flow")
    assert result == BulkResult(done=10)
    await start_worker()
    assert {(await until_cancelled(each)).reason for each in chosen} == {"Sold out"}
    assert (await client.cancel_many(since=since)).done == 2
    await spared[0].signal("go", 1)
    assert await spared[0].result(30) == {"payload": 1}


async def test_upgrading_counts_each_answer(client, db, start_worker, books, monkeypatch):
    monkeypatch.setattr(bulk, "MOST_REFUSALS", 2)
    await client.publish("flow", chain(hear(), book("old"), hear("last")))
    *early, a, b, c = await client.start_many("flow", range(12))
    for late in (a, b, c):
        await late.signal("go")
    await start_worker()
    await until_settled(db)
    version = await client.publish("flow", chain(hear(), book("new")))
    await client.start("flow")
    result = await client.upgrade_many(version, definition="flow")
    assert (result.done, result.unchanged, result.refused) == (9, 1, 3)
    assert list(result.refusals) == [c.id, b.id]
    await client.emit("go")
    assert {await each.result(30) for each in early} == {"new"}


async def test_those_that_a_batch_leaves_are_taken_singly(client, db, start_worker, books):
    books.broken = {"b"}
    await client.publish("flow", chain(book("b"), hear()))
    short, locked, long = instances = await client.start_many("flow", [1, 2, "x" * 100_000])
    await start_worker()
    await until_settled(db)
    books.broken = set()
    async with db.transaction():
        await db.execute("SELECT FROM instances WHERE id = $1 FOR UPDATE", locked.id)
        retrying = asyncio.create_task(client.retry_many(definition="flow", by="operator"))
        await until_waiting(short)
    assert await retrying == BulkResult(done=3)
    await until_waiting(locked)
    await until_waiting(long)
    await until_settled(db)

    await client.publish("flow", chain(book("b"), hear(), book("new")))
    assert await client.upgrade_many(2, definition="flow", by="operator") == BulkResult(done=3)
    await client.emit("go")
    for each in instances:
        assert await each.result(30) == "new"
        await each.verify()
        acts = [(event.type, event.by) for event in (await each.timeline()).acts if event.by]
        assert acts == [("retried", "operator"), ("upgraded", "operator")]


async def test_one_that_cannot_be_decoded_stops_no_other(client, db, start_worker, books):
    books.broken = {"b"}
    await client.publish("flow", chain(book("b"), hear()))
    failed = await client.start_many("flow", [1, 2])
    await start_worker()
    await until_settled(db)
    books.broken = set()
    live = await client.start_many("flow", [3, 4])
    await until_settled(db)
    lost = [failed[0].id, live[0].id]
    rewrite = "UPDATE instances SET input = {} WHERE id = ANY($1::uuid[])"
    await db.execute(rewrite.format("'!gone:' || input"), lost)
    await client.publish("flow", chain(book("b"), hear(), book("new")))

    upgraded = await client.upgrade_many(2, definition="flow")
    retried = await client.retry_many(definition="flow")
    await db.execute(rewrite.format("substr(input, 7)"), lost)  # Every test ends with a replay.
    for result, id in zip((retried, upgraded), lost, strict=True):
        assert (result.done, result.refused) == (1, 1)
        assert 'codec "gone"' in result.refusals[id]


async def test_an_owners_own_definition_is_not_moved_by_the_applications_numbers(client):
    own = client.for_owner("acme")
    for each in (client, own):
        await each.publish("flow", HEARS)
        instance = await each.start("flow")
        await each.publish("flow", chain(hear(), hear("again")))
    result = await client.upgrade_many(2, definition="flow")
    assert (result.done, list(result.refusals)) == (1, [instance.id])
    assert await own.upgrade_many(2, definition="flow") == BulkResult(done=1)


async def test_every_filter_of_a_search_narrows_a_call(client):
    names = Filters.__annotations__
    await client.publish("flow", HEARS)
    instance = await client.start("flow")
    now, hour = (await instance.describe()).started_at, timedelta(hours=1)
    misses = dict.fromkeys(names, "other") | {"status": "paused", "subject": ("invoice", 1)}
    misses |= {"parent": instance.id, "since": now + hour, "until": now - hour, "version": 2}
    for name in names:
        assert (
            await client.cancel_many(**{"definition": "flow", name: misses[name]}) == BulkResult()
        )
    assert (await client.cancel_many(definition="flow", version=1)).done == 1


async def test_a_call_that_is_too_wide_or_misspelt_changes_nothing(client):
    await client.publish("flow", HEARS)
    instance = await client.for_owner("acme").start("flow")
    for error, words, call in [
        (InvalidInput, "no filter", client.retry_many()),
        (InvalidInput, "no filter", client.cancel_many("flow")),
        (InvalidInput, "no filter", client.for_owner("acme").cancel_many(definition=None)),
        (InvalidInput, "non-empty", client.cancel_many(definition="")),
        (InvalidInput, 'Did you mean "definition"', client.cancel_many(definiton="flow")),
        (InvalidInput, "required filter", client.upgrade_many(1, status="running")),
        (UnknownDefinition, 'Did you mean "flow"', client.upgrade_many(1, definition="flwo")),
        (UnknownVersion, "latest is 1", client.upgrade_many(2, definition="flow")),
    ]:
        with pytest.raises(error, match=words):
            await call
    assert await instance.pause()  # Which one that is being cancelled would decline.
