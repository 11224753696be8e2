import asyncio
from datetime import timedelta

import pytest

from durable import InstanceEnded
from durable_worker import Worker
from tests.support.graphs import START, chain, graph, node, ref
from tests.support.waiting import until_waiting

MINUTE = timedelta(minutes=1)


def wait(id="w", **config):
    return node(id, "wait", {"event": "e", "correlation": "k"} | config)


def hearing(*waits):
    """A graph that returns the payload of each of its waits."""
    return chain(*waits, output=[ref(f"steps.{w['id']}.output.payload") for w in waits])


def racing(config, *outcomes):
    """A graph that returns its wait's outcome."""
    ends = [node(outcome, "end", {"output": outcome}) for outcome in outcomes]
    edges = ["start w", *(f"w {outcome} {outcome}" for outcome in outcomes)]
    return graph([START, node("w", "wait", config), *ends], edges)


@pytest.fixture
def start(client):
    async def start(flow, input=None):
        await client.publish("flow", flow)
        return await client.start("flow", input)

    return start


async def test_every_instance_takes_early_events_oldest_first_and_each_once(
    client, start, start_worker
):
    await client.emit("e", "before the start", correlation="k")
    first, second = [await start(hearing(wait("a"), wait("b"), wait("c"))) for _ in range(2)]
    await client.emit("e", "another address", correlation="K")
    await client.emit("e", "no address")
    await client.emit("f", "another name", correlation="k")
    await second.signal("e", 0)
    await client.emit_many({"event": "e", "payload": n, "correlation": "k"} for n in (1, 2))
    await start_worker()
    assert await second.result(30) == [0, 1, 2]
    await until_waiting(first, "c")
    await client.emit("e", 3, correlation="k")
    assert await first.result(30) == [1, 2, 3]


async def test_an_event_with_no_address_reaches_only_waits_that_are_open(
    client, start, start_worker, skip_time
):
    instance = await start(hearing(node("w", "wait", {"event": "e"})))
    await client.emit("e", "early")
    await skip_time(MINUTE)
    await start_worker()
    await until_waiting(instance)
    await client.emit("e", "in time")
    assert await instance.result(30) == ["in time"]


async def test_where_passes_over_events_and_leaves_them_for_later_waits(client, launch):
    where = {"field": "trigger.n", "op": "gt", "value": ref("input")}
    instance = await launch(hearing(wait("a", where=where), wait("b")), 118)
    payloads = ["text", {"n": "n/a"}, *({"n": n} for n in range(120))]
    await client.emit_many({"event": "e", "payload": p, "correlation": "k"} for p in payloads)
    assert await instance.result(30) == [{"n": 119}, "text"]


@pytest.mark.parametrize(
    ("since", "heard"),
    [("1h", "before"), (None, "at one"), ({"node": "two"}, "at two"), ("wait", "at w")],
)
async def test_since_says_how_far_back_a_wait_looks(client, launch, skip_time, since, heard):
    gates = [node(id, "wait", {"event": id}) for id in ("one", "two")]
    await client.emit("e", "before", correlation="k")
    instance = await launch(chain(*gates, wait(since=since)))
    for id in ("one", "two"):
        await until_waiting(instance, id)
        await client.emit("e", f"at {id}", correlation="k")
        await skip_time(MINUTE)
        await instance.signal(id)
    if since == "wait":
        await until_waiting(instance, "w")
        await client.emit("e", "at w", correlation="k")
    assert await instance.result(30) == {"payload": heard}


async def test_the_oldest_of_several_events_gives_the_outcome(start, start_worker):
    flow = racing({"events": {"yes": {"event": "y"}, "no": {"event": "n"}}}, "yes", "no")
    instances = {order: await start(flow) for order in ("yn", "ny")}
    for order, instance in instances.items():
        for event in order:
            await instance.signal(event)
    await start_worker()
    assert [await instance.result(30) for instance in instances.values()] == ["yes", "no"]


async def test_an_event_sent_before_the_deadline_wins_however_late_the_worker_is(
    app, url, schema, start, start_worker, skip_time
):
    flow = racing({"event": "e", "timeout": "1h"}, "received", "timed_out")
    instances = early, late, _ = [await start(flow) for _ in range(3)]
    async with Worker(app, url, schema=schema):
        await asyncio.gather(*map(until_waiting, instances))
    await early.signal("e")
    await skip_time(61 * MINUTE)
    await late.signal("e")
    await start_worker()
    assert [await one.result(30) for one in instances] == ["received", "timed_out", "timed_out"]


async def test_a_repeated_send_is_harmless(client, launch):
    instance = await launch(hearing(wait("a"), wait("b"), wait("c")))
    sent = [await client.emit("e", n, correlation="k", idempotency_key="x") for n in (1, 2)]
    for n, key in [(3, "x"), (4, "x"), (5, "y")]:
        await instance.signal("e", n, idempotency_key=key)
    assert (sent, await instance.result(30)) == ([True, False], [1, 3, 5])
    await instance.signal("e", 5, idempotency_key="y")
    with pytest.raises(InstanceEnded, match="completed"):
        await instance.signal("e", 6)


async def test_a_reply_sent_straight_after_its_start_is_never_lost(client, start_worker):
    await client.publish("flow", hearing(wait(correlation=ref("input"))))
    await start_worker()
    await start_worker()

    async def converse(n):
        await asyncio.sleep(n / 500)  # Spreads the replies over the moments of parking.
        instance = await client.start("flow", n)
        await client.emit("e", n, correlation=str(n))
        return await instance.result(30)

    assert await asyncio.gather(*map(converse, range(150))) == [[n] for n in range(150)]


async def test_an_event_that_commits_after_a_newer_one_is_still_heard(client, db, launch):
    instance = await launch(hearing(wait("a"), wait("b")))
    async with db.transaction():
        await client.emit("e", "slow", correlation="k", conn=db)
        await client.emit("e", "quick", correlation="k")
        await until_waiting(instance, "b")
    assert await instance.result(30) == ["quick", "slow"]


async def test_the_history_names_who_sent_each_event(client, start, start_worker):
    instance = await start(hearing(wait("a"), wait("b"), wait("c")))
    await instance.signal("e", by="u1")
    await client.emit("e", correlation="k", by="u2")
    await instance.signal("e")
    await start_worker()
    await instance.result(30)

    history = await instance.history()
    assert [event.by for event in history if event.type == "signalled"] == ["u1", "u2", None]
