"""Instances that a worker takes up before their timers. A long lead makes that state last."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from durable.runtime import standby
from durable.runtime.standby import Standby
from tests.support.graphs import chain, node, ref
from tests.support.waiting import until, until_waiting

HELD = "SELECT count(*) FROM queue WHERE worker_id IS NOT NULL AND waiting"


@pytest.fixture
async def sleeper(app, client, monkeypatch):
    """Publishes a delay until `input.at`, then a step that notes the time and its company."""
    monkeypatch.setattr(standby, "LEAD", timedelta(hours=1))
    running = set()

    @app.step("t.note")
    async def note(ctx):
        running.add(ctx.instance_id)
        await asyncio.sleep(0.01)
        company = len(running)
        running.remove(ctx.instance_id)
        return {"at": ctx.now(), "company": company}

    delay = node("sleep", "delay", {"until": ref("input.at")})
    await client.publish("sleeper", chain(delay, node("note", "t.note")))
    await client.publish("quick", chain(node("note", "t.note")))


def after(**span):
    return datetime.now(UTC) + timedelta(**span)


async def test_they_take_no_slot_until_due_and_never_go_early(sleeper, client, start_worker):
    await start_worker(concurrency=2)
    due_at = after(seconds=1)
    instances = await client.start_many("sleeper", [{"at": due_at}] * 12)
    for instance in instances:
        noted = await instance.result(30)
        assert datetime.fromisoformat(noted["at"]) >= due_at
        assert noted["company"] <= 2
        await instance.verify()


async def test_other_work_runs_meanwhile_and_a_stopping_worker_hands_them_on(
    sleeper, client, db, start_worker
):
    worker = await start_worker(concurrency=1)
    await client.start_many("sleeper", [{"at": after(minutes=30)}] * 3)

    async def all_held():
        return await db.fetchval(HELD) == 3

    await until(all_held)
    assert (await client.run("quick", timeout=30))["company"] == 1
    await worker.__aexit__()
    assert await db.fetchval(HELD) == 0
    await start_worker()
    await until(all_held)


@pytest.mark.parametrize(("padding", "lead"), [(0, 1), (standby.MOST_BYTES, 0)])
async def test_only_a_small_one_is_woken_early(sleeper, client, db, start_worker, padding, lead):
    await start_worker()
    due_at = after(hours=5)
    await until_waiting(await client.start("sleeper", {"at": due_at, "pad": "x" * padding}))
    assert await db.fetchval("SELECT due_at FROM waits") == due_at - timedelta(hours=lead)


async def test_one_that_finds_no_slot_in_time_is_turned_away():
    held = ["busy", "due"]
    assert await Standby(1, held, lambda: None).wait(0) is False
    assert await Standby(2, held, lambda: None).wait(0) is True


async def test_slots_that_a_claim_has_asked_for_are_not_given_to_those_that_fall_due():
    held = ["due"]
    waiting = Standby(1, held, lambda: None)
    turn = asyncio.ensure_future(waiting.wait(0))
    with waiting.reserving(1):
        await until(lambda: turn.done() or waiting._due)
        held.append("claimed")
    assert await turn is False


async def test_those_past_the_limit_sleep_until_their_very_time(sleeper, client, db, start_worker):
    await start_worker(concurrency=1)
    due_at = after(minutes=30)
    await client.start_many("sleeper", [{"at": due_at}] * 12)
    asleep = "SELECT count(*) = 2 FROM waits WHERE due_at = $1"
    await until(lambda: db.fetchval(asleep, due_at))
    assert (await client.run("quick", timeout=30))["company"] == 1
