import asyncio
import json
from collections import Counter

import pytest

from durable import DurableError, NotAllowed, UnknownInstance, limits
from durable.runtime.operations import erasing
from durable.store import owners
from tests.support.dumps import dump, until_settled
from tests.support.graphs import START, chain, graph, node, triggered
from tests.support.waiting import until, until_waiting

WAITS = chain(node("go", "wait", {"event": "go"}), output="went")
BOTH = {"approvers": [{"kind": "user", "id": ["u1", "u2"]}], "rule": "unanimous"}
SIGNED = graph(
    [START, node("sign", "approval", BOTH), node("done", "end")],
    ["start sign", "sign approved done", "sign rejected done"],
)


def starts(key, **config):
    child = node("child", "start_workflow", {"definition": key, "wait": True, **config})
    ends = [node(how, "end", {"output": how}) for how in ("completed", "failed", "cancelled")]
    return graph(
        [START, child, *ends], ["start child", *(f"child {e['id']} {e['id']}" for e in ends)]
    )


async def exported(client, owner):
    return [record async for record in client.owners.export(owner)]


@pytest.fixture
def populate(app, client, db):
    """Gives an owner rows of every kind."""

    @app.step("shop.work")
    async def work(ctx):
        await ctx.progress("half")
        return await ctx.once("book", lambda db: db.fetchval("SELECT 'booked'"))

    async def populate(owner):
        own = client.for_owner(owner)
        big = node("big", "set", {"text": "x" * 5_000})  # Enough for a snapshot.
        waits = [node(name, "wait", {"event": name}) for name in ("first", "second")]
        await own.publish("flow", chain(node("work", "shop.work"), big, *waits))
        await own.publish("hook", triggered({"trigger": "webhook"}))
        await own.publish("yearly", triggered({"trigger": "schedule", "cron": "@yearly"}))
        await own.publish("on", triggered({"trigger": "event", "event": "never"}))
        await own.definitions.create("unfinished", WAITS, name="Later")
        await own.run("hook", {"text": "a\0b"})
        live = await own.start("flow", {"of": owner}, idempotency_key="k", by="u1")
        await live.signal("first", {"to": owner})
        await own.emit("aside", {"by": owner}, correlation=7)
        await until_waiting(live, "second")
        await own.publish("signed", SIGNED)
        await until_waiting(await own.start("signed"))
        (request,) = await own.approvals.pending(user="u1")
        await own.approvals.decide(request.id, user="u1", approve=True, comment="Fine")
        await db.execute(
            "INSERT INTO outbox (instance_id, topic, payload) VALUES ($1, 'unheard', '1')", live.id
        )
        await until_settled(db)
        return live

    return populate


async def test_a_paused_owner_loses_nothing_and_holds_up_no_other(client, db, start_worker):
    await client.publish("flow", WAITS)
    await start_worker()
    acme = client.for_owner("acme")
    waiting = await acme.start("flow")
    await until_settled(db)
    assert [await client.owners.pause("acme") for _ in range(2)] == [True, False]
    assert await client.owners.paused() == await acme.owners.paused() == ["acme"]

    new, other = await acme.start("flow"), await client.for_owner("other").start("flow")
    for instance in (waiting, new, other):
        await instance.signal("go")
    assert await other.result(30) == "went"
    assert len(await new.history()) == 1
    assert (await waiting.describe()).why == 'Its owner "acme" is paused.'

    assert [await client.owners.resume("acme") for _ in range(2)] == [True, False]
    assert [await instance.result(30) for instance in (waiting, new)] == ["went", "went"]


@pytest.mark.parametrize("call", ["pause", "resume", "erase"])
async def test_an_owner_has_no_say_over_itself(client, call):
    with pytest.raises(NotAllowed):
        await getattr(client.for_owner("acme").owners, call)("acme")


async def test_an_export_has_all_of_one_owner_and_no_secret(client, db, populate, start_worker):
    await start_worker()
    live = await populate("acme")
    await populate("other")
    records = await exported(client.for_owner("acme"), "acme")

    kinds = Counter(record["record"] for record in records)
    assert kinds.pop("history") >= 2
    single = ["draft", "event", "signal", "checkpoint", "message", "approval"]
    several = {"definition": 6, "version": 5, "instance": 3, "approver": 2, "audit_entry": 2}
    assert kinds.pop("once") >= 1
    assert kinds == several | dict.fromkeys(single, 1)
    last = {r["record"]: r for r in records if r.get("instance_id", live.id) == live.id}
    (decided,) = (record for record in records if record.get("action") == "approved")
    assert (decided["user_id"], decided["comment"]) == ("u1", "Fine")
    wanted = {"id": live.id, "input": {"of": "acme"}, "status": "live", "started_by": "u1"}
    assert [record for record in records if wanted.items() <= record.items()]
    assert (last["event"]["payload"], last["event"]["correlation"]) == ({"by": "acme"}, "7")
    assert (last["once"]["result"], last["draft"]["graph"]) == ("booked", WAITS)
    text = json.dumps(records)
    assert r"a\u0000b" in text
    secrets = [value for row in await db.fetch("SELECT id, secret FROM hooks") for value in row]
    assert [word for word in ["other", *secrets] if word in text] == []


async def test_an_export_and_an_erase_go_on_past_a_page(client, db):
    acme = client.for_owner("acme")
    await client.publish("flow", WAITS)
    large = ["x" * (limits.PAYLOAD_BYTES // 2)] * 3
    started = await acme.start_many("flow", [*large, *range(1_100)])
    await acme.emit_many({"event": "e", "payload": n} for n in range(2_100))

    await db.execute(
        "INSERT INTO markers SELECT id, 'a:1', n, n FROM unnest($1::uuid[]) id,"
        " generate_series(1, 1500) n",
        [instance.id for instance in started[:2]],
    )

    records = await exported(client, "acme")
    assert sorted(r["result"] for r in records if r["record"] == "once") == sorted(
        [*range(1, 1_501)] * 2
    )
    assert [r["id"] for r in records if r["record"] == "instance"] == sorted(i.id for i in started)
    assert [r["payload"] for r in records if r["record"] == "event"] == list(range(2_100))
    assert await client.owners.erase("acme") == len(started)
    assert await exported(client, "acme") == []


async def test_an_erase_leaves_exactly_what_is_not_the_owners(client, db, populate, start_worker):
    await start_worker()
    await client.publish("shared", WAITS)
    other = await populate("other")
    before = await dump(db)
    live = await populate("acme")
    await until_waiting(await client.for_owner("acme").start("shared"))
    waiter = asyncio.create_task(live.result(30))

    assert await client.owners.erase("acme") == 4
    assert await dump(db) == before
    with pytest.raises(UnknownInstance):
        await waiter
    await other.signal("second")
    await other.result(30)


async def test_an_erase_is_safe_against_running_workers(
    app, client, db, start_worker, monkeypatch, caplog
):
    monkeypatch.setattr(owners, "_INSTANCES_AT_ONCE", 7)
    steps = []

    @app.step("shop.busy")
    async def busy(ctx):
        await ctx.progress(ctx.visit)
        await ctx.once("write", lambda db: db.fetchval("SELECT 1"))
        steps.append(ctx.instance_id)

    await start_worker()
    await start_worker()
    before = await dump(db)
    acme = client.for_owner("acme")
    await acme.publish("child", chain(node("a", "shop.busy"), concurrency={"max": 5}))
    again = [
        node("loop", "loop", {"max": 1_000}),
        node("a", "shop.busy"),
        node("each", "map", {"items": [1, 2, 3], "concurrency": 2, "definition": "child"}),
        node("child", "start_workflow", {"definition": "child"}),
    ]
    edges = [
        "start loop",
        "loop continue a",
        "a each",
        "each child",
        "child started loop",
        "loop exhausted done",
    ]
    await acme.publish("flow", graph([START, *again, node("done", "end")], edges))
    await acme.start_many("flow", range(30))
    await until(lambda: len(steps) > 100)

    assert await client.owners.erase("acme") > 30
    await until_settled(db)
    assert "failed with" not in caplog.text  # A step that failed might have set off its undoing.
    assert await dump(db) == before


async def test_an_erase_interrupts_a_running_handler(app, client, launch):
    began, interrupted = asyncio.Event(), asyncio.Event()

    @app.step("shop.slow")
    async def slow(ctx):
        if ctx.owner:
            began.set()
            try:
                await asyncio.Future()
            finally:
                interrupted.set()

    await launch(chain(node("a", "shop.slow")))
    await client.for_owner("acme").start("flow")
    await until(began.is_set)
    await client.owners.erase("acme")
    await until(interrupted.is_set)


async def test_the_applications_instance_hears_that_its_child_was_erased(
    client, db, invoices, launch
):
    _, id = await invoices.add(tenant="acme")
    await client.publish("child", WAITS, subject_type="invoice")
    parent = await launch(starts("child", subject={"field": "input.id"}), {"id": id})
    await until(lambda: client.for_owner("acme").instances(status="waiting"))
    await parent.pause()  # Or else it might still read that the child was cancelled.
    await until_settled(db)
    assert await client.owners.erase("acme") == 1
    await parent.resume()
    assert await parent.result(30) == "cancelled"


@pytest.mark.parametrize("holding", ["a start", "queue", "approvals"])
async def test_an_open_transaction_holds_an_erase_up_and_the_next_finishes_it(
    client, db, start_worker, monkeypatch, holding
):
    await start_worker()
    before, acme = await dump(db), client.for_owner("acme")
    await acme.publish("flow", SIGNED)
    await acme.start("flow")
    await until_settled(db)
    async with db.transaction():
        if holding == "a start":
            await acme.start("flow", conn=db)
        else:
            await db.execute(f"SELECT FROM {holding} FOR UPDATE")
        with monkeypatch.context() as patch:
            patch.setattr(erasing, "PATIENCE_SECONDS", 0)
            with pytest.raises(DurableError, match=r"open transaction.*Erase it again"):
                await client.owners.erase("acme")
    assert await client.owners.paused() == ["acme"]
    await client.owners.erase("acme")
    assert await dump(db) == before
