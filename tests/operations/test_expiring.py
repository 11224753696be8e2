from datetime import timedelta

import pytest

from durable import Wait
from durable.runtime.expiring import expire_events
from durable.store import queue
from tests.support.dumps import until_settled
from tests.support.graphs import START, chain, fan_out, graph, node, ref, triggered
from tests.support.waiting import failure_of, until, until_waiting

GO = node("go", "wait", {"event": "go"})
PAID = node("paid", "wait", {"event": "paid", "correlation": "A1"})
BREAKS = node("breaks", "t.do", {"name": "bad"})
DAY = timedelta(days=1)

pytestmark = pytest.mark.usefixtures("broken")


@pytest.fixture
async def left_after(app, client, db, skip_time):
    """Lets days pass, expires what it can, and returns the names of the users' events."""
    # The workers' own sweep is held off, so that it has no row locked when the names are read.
    await db.execute("INSERT INTO sweeps VALUES ('events', 'infinity', now())")

    async def left_after(days):
        await skip_time(days * DAY)
        store = client._session.db
        async for _ in expire_events(store, app, await queue.now(store), None):
            pass
        rows = await db.fetch("SELECT name FROM events WHERE name NOT LIKE 'durable.%' ORDER BY id")
        return [name for (name,) in rows]

    return left_after


@pytest.fixture
def send(client, db):
    async def send(*names, by=client, **options):
        for name in names:
            await by.emit(name, name, **{"correlation": "A1"} | options)
        await until_settled(db)

    return send


async def test_a_worker_expires_events_keys_and_consumptions_by_default(
    client, db, launch, skip_time, send, left_after, count
):
    instance = await launch(chain(PAID))
    await send("paid", idempotency_key="k")
    await instance.result(30)
    assert await left_after(6.9) == ["paid"]
    assert not await client.emit("paid", idempotency_key="k")

    await db.execute("DELETE FROM sweeps")
    await skip_time(0.2 * DAY)
    await until(lambda: db.fetchval("SELECT count(*) = 0 FROM events"))
    assert await count("consumptions") == 0
    assert await client.emit("paid", idempotency_key="k")


async def test_an_instance_holds_back_only_what_it_could_hear(
    client, db, start_worker, send, left_after
):
    acme = client.for_owner("acme")
    await client.publish("flow", chain(GO, node("a", "t.do"), PAID))
    await start_worker()
    await send("paid", by=acme)
    instance = await acme.start("flow")
    await send("paid", "other", by=acme)
    await send("paid", by=client.for_owner("globex"))
    await send("paid")
    assert await left_after(400) == ["paid"]
    await instance.signal("go")
    assert await instance.result(30) == {"payload": "paid"}
    await until_settled(db)
    assert await left_after(0) == ["go"]


def waits_for(**config):
    return chain(GO, node("paid", "wait", {"correlation": "A1", **config}))


@pytest.mark.parametrize(
    ("flow", "kept"),
    [
        (waits_for(event="paid", since={"node": "go"}), ["paid"]),
        (waits_for(event="paid", since="7d"), ["paid", "paid"]),
        (waits_for(event=ref("input")), ["paid", "other"]),
        (chain(GO, fan_out("both", one=chain(PAID))), ["paid"]),
        (chain(GO, node("each", "map", {"items": [1], "definition": "pays"})), ["paid"]),
        (chain(GO, node("a", "t.waits")), ["paid", "paid", "other"]),
        (chain(GO, node("a", "t.do", compensate={"type": "t.waits"})), ["paid", "paid", "other"]),
    ],
    ids=["by node", "since", "reference", "branch", "definition", "custom", "compensation"],
)
async def test_what_could_be_heard_is_read_from_the_graph(
    app, client, start_worker, send, left_after, flow, kept
):
    app.step("t.waits")(lambda: Wait(event="paid")).resume(lambda: None)
    await client.publish("pays", chain(PAID))
    await client.publish("flow", flow)
    await start_worker()
    await send("paid")
    await client.start("flow", "paid")
    await send("paid", "other")
    assert await left_after(30) == kept


async def test_delayed_paused_and_failed_instances_still_hear_after_a_month(
    client, start_worker, send, left_after, broken
):
    for name, first in (("delayed", GO), ("paused", GO), ("failed", BREAKS)):
        await client.publish(
            name, chain(first, node("b", "wait", PAID["config"] | {"event": name}))
        )
    await start_worker()
    delayed = await client.start("delayed", delay="40d")
    await (paused := await client.start("paused")).pause()
    await failure_of(failed := await client.start("failed"))
    for name in ("delayed", "paused", "failed"):
        await client.emit(name, name, correlation="A1")
    await delayed.signal("go")
    await paused.signal("go")
    await until_waiting(delayed)
    assert len(await left_after(30)) == 5

    broken.clear()
    await left_after(11)
    await paused.resume()
    await failed.retry()
    results = [(await each.result(30))["payload"] for each in (delayed, paused, failed)]
    assert results == ["delayed", "paused", "failed"]


async def test_an_instance_that_its_graph_ended_as_failed_holds_nothing(launch, send, left_after):
    lost = node("lost", "end", {"status": "failed"})
    instance = await launch(graph([START, PAID, lost], ["start paid", "paid received lost"]))
    await instance.signal("unheard")
    await send("paid", "paid")
    await failure_of(instance)
    assert await left_after(8) == []


async def test_a_restart_carries_over_what_the_current_version_will_hear(
    client, launch, send, left_after
):
    again = node("again", "end", {"restart": {}})
    instance = await launch(graph([START, GO, again], ["start go", "go received again"]))
    await send("paid", "other")
    await client.publish("flow", chain(node("first", "wait", {"event": "first"}), PAID))
    assert await left_after(30) == ["paid"]
    await instance.signal("go")
    await until_waiting(instance, "first")
    assert await left_after(30) == ["paid"]
    await instance.signal("first")
    assert await instance.result(30) == {"payload": "paid"}


async def test_a_start_that_is_owed_keeps_its_event_and_what_its_instance_will_hear(
    client, db, start_worker, left_after
):
    on_order = {"trigger": "event", "event": "ordered", "debounce": "20d"}
    await client.publish("flow", triggered(on_order, GO, PAID, output=ref("steps.paid.output")))
    await start_worker()
    for name in ("ordered", "paid", "other"):
        await client.emit(name, name, correlation="A1")
    await until(lambda: db.fetchval("SELECT quiet_at FROM pending_starts"))
    await until(lambda: db.fetchval("SELECT count(*) = 0 FROM deliveries"))
    assert await left_after(10) == ["ordered", "paid"]

    await left_after(11)
    (started,) = await until(client.instances)
    assert await left_after(30) == ["paid"]
    await client.instance(started.id).signal("go")
    assert await client.instance(started.id).result(30) == {"payload": "paid"}


async def test_an_undelivered_event_stays(client, left_after):
    await client.emit("paid")
    assert await left_after(30) == ["paid"]


async def test_the_applications_event_about_a_subject_stays_for_its_owners_instance(
    client, db, invoices, start_worker, send, left_after
):
    await client.publish(
        "flow", chain(GO, node("paid", "wait", {"event": "paid"})), subject_type="invoice"
    )
    await start_worker()
    subject = await invoices.add(tenant="acme")
    instance = await client.start("flow", subject=subject)
    await send("paid", subject=subject)
    await db.execute("UPDATE events SET owner = ''")  # As if it had had no owner when it was sent.
    await send("paid")
    assert await left_after(30) == ["paid"]
    await instance.signal("go")
    assert await instance.result(30) == {"payload": "paid"}


async def test_a_signal_stays_until_consumed_and_its_key_for_a_week(db, launch, left_after):
    instance = await launch(chain(GO, PAID, node("last", "wait", {"event": "last"})))
    await instance.signal("last", 1)
    await instance.signal("go", idempotency_key="k")
    await until_waiting(instance, "paid")
    await until_settled(db)
    await left_after(6)
    await instance.signal("go", idempotency_key="k")
    assert await left_after(0) == ["last", "go"]
    assert await left_after(400) == ["last"]
    await instance.signal("paid")
    assert await instance.result(30) == {"payload": 1}


async def test_a_signal_that_one_branch_took_stays_for_the_other(db, launch, left_after):
    instance = await launch(chain(fan_out("both", one=chain(PAID), two=chain(GO, PAID))))
    await instance.signal("paid", 1)
    await until(lambda: db.fetchval("SELECT count(*) FROM consumptions"))
    await until_settled(db)
    assert await left_after(30) == ["paid"]
    await instance.signal("go")
    assert (await instance.result(30))["results"]["two"] == {"payload": 1}


async def test_a_signal_stays_while_a_branch_of_its_terminated_instance_cleans_up(
    app, client, db, launch, left_after
):
    app.step("t.waits")(lambda: Wait(event="go")).resume(lambda: None)
    branch = chain(node("a", "t.do", compensate={"type": "t.waits"}), PAID)
    instance = await launch(chain(fan_out("both", one=branch)))
    (child,) = await until(lambda: client.instances(parent=instance.id))
    await until_waiting(client.instance(child.id), "paid")
    await instance.signal("unheard")
    await instance.terminate()
    await until_waiting(client.instance(child.id), "a")
    await until_settled(db)
    assert await left_after(30) == ["unheard"]
    await client.instance(child.id).terminate()
    assert await left_after(0) == []
