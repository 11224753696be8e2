import asyncio
from datetime import timedelta

import pytest
from opentelemetry import trace
from pydantic import BaseModel

from durable import App, Client
from durable.runtime.telemetry import tracing
from durable.runtime.triggers.starts import start_pending
from durable.runtime.triggers.vetting import HOLD
from tests.support.graphs import chain, node, ref, triggered
from tests.support.waiting import until, until_cancelled, until_waiting

PAYLOAD = ref("trigger.payload")
LARGE = {"field": "trigger.payload.n", "op": "gt", "value": 5}


def on(event, *nodes, output=PAYLOAD, actor="system", **config):
    trigger = {"trigger": "event", "event": event, **config}
    return triggered(trigger, *nodes, output=output, actor=actor)


@pytest.fixture
async def plain(url, schema, client):
    """A client that cannot load subjects."""
    async with Client(url, schema=schema) as plain:
        yield plain


@pytest.fixture
def gate(app):
    """Registers the subject type "gated", whose first load stops until `gate.opened` is set."""

    class Gated(BaseModel):
        id: str

    gate = asyncio.Event()
    gate.opened = asyncio.Event()

    async def load(id):
        if not gate.is_set():
            gate.set()
            await gate.opened.wait()
        return Gated(id=id)

    app.subject("gated", Gated, load=load)
    return gate


async def test_an_event_starts_each_definition_that_it_triggers_once(
    client, start_worker, triggers
):
    await client.publish("a", on("sent", output=[ref("trigger"), ref("input")]))
    await client.publish("b", on("sent"))
    await client.publish("c", on("other"))
    await start_worker()
    for _ in range(2):
        await client.emit("sent", {"text": "a\0b"}, idempotency_key="k")
    await until(triggers.started)
    await triggers.settle()
    payload = {"text": "a\0b"}
    assert await triggers.results() == [[{"event": "sent", "payload": payload}, payload], payload]


async def test_an_event_that_triggers_nothing_leaves_no_duty(client, invoices, triggers):
    await client.for_owner("acme").publish("flow", on("sent"))
    await client.emit("other", subject=await invoices.add(tenant="acme"))
    await client.emit("sent")
    await client.for_owner("globex").emit("sent")
    assert await triggers.next_due() is None


async def test_an_emit_holds_no_lock_and_rolls_back_with_its_transaction(client, db, triggers):
    await client.publish("flow", on("sent"))
    transaction = db.transaction()
    await transaction.start()
    await client.emit("sent", 1, conn=db)
    await client.publish("flow", on("sent", output=[PAYLOAD]))
    await client.emit("sent", 2)
    await triggers.settle()
    await transaction.rollback()
    await triggers.settle()
    assert await triggers.results() == [[2]]


async def test_an_owners_definition_is_preferred_for_the_same_key(client, triggers):
    acme = client.for_owner("acme")
    for key in ("shared", "replaced", "made_manual"):
        await client.publish(key, on("sent", output="the application's"))
    await acme.publish("replaced", on("sent", output="acme's"))
    await acme.publish("made_manual", chain(node("a", "set")))
    await client.for_owner("globex").publish("theirs", on("sent"))
    await acme.emit("sent")
    await triggers.settle()
    assert [(i.definition, i.owner) for i in await triggers.started()] == [
        ("shared", "acme"),
        ("replaced", "acme"),
    ]
    assert await triggers.results() == ["the application's", "acme's"]


async def test_a_late_worker_starts_the_current_version_of_what_was_listening(client, triggers):
    acme = client.for_owner("acme")
    for key in ("republished", "replaced", "changed"):
        await client.publish(key, on("sent", output="old"))
    await acme.emit("sent")
    await client.publish("republished", on("sent", output="new"))
    await acme.publish("replaced", on("sent", output="acme's"))
    await client.publish("changed", on("other"))
    await client.publish("too_late", on("sent"))
    await triggers.settle()
    assert await triggers.results() == ["new", "acme's"]


async def test_a_refusal_is_logged_and_stops_nothing_else(app, client, invoices, triggers, caplog):
    app.authorizer(lambda: True)
    await client.publish("needs_user", on("sent", actor="on_behalf_of"))
    await client.publish("needs_subject", on("sent"), subject_type="invoice")
    await client.publish("cannot_compare", on("sent", condition=LARGE))
    await client.publish("fine", on("sent"))
    await client.emit("sent", {"n": "n/a"})
    await triggers.settle()
    assert [i.definition for i in await triggers.started()] == ["fine"]
    assert await triggers.results() == [{"n": "n/a"}]
    assert await triggers.next_due() is None
    for words in ('"needs_user". It runs on', '"needs_subject". It needs', '"cannot_compare". Can'):
        assert words in caplog.text


async def test_the_condition_reads_payload_and_subject(client, invoices, triggers):
    unpaid = {"field": "subject.paid", "op": "equals", "value": False}
    graph = on("sent", condition={"all": [LARGE, unpaid]}, output=ref("subject.number"))
    await client.publish("flow", graph, subject_type="invoice")
    for number, paid, n in [("A", False, 9), ("B", True, 9), ("C", False, 1)]:
        await client.emit("sent", {"n": n}, subject=await invoices.add(number=number, paid=paid))
    await client.emit("sent", {"n": 9}, subject=("parcel", 1))
    await triggers.settle()
    assert await triggers.results() == ["A"]


async def test_each_instance_runs_for_its_events_user(app, client, triggers):
    app.authorizer(lambda: True)
    app.step("t.who")(lambda ctx: ctx.actor)
    graph = on("sent", node("a", "t.who"), output=ref("steps.a.output"), actor="on_behalf_of")
    await client.publish("flow", graph)
    await client.emit_many([{"event": "sent", "by": user} for user in ("u1", "u2")])
    await triggers.settle()
    assert await triggers.results() == ["u1", "u2"]


async def test_an_owner_starts_nothing_about_anothers_subject(client, invoices, triggers):
    await client.publish("flow", on("sent"), subject_type="invoice")
    await client.for_owner("globex").emit("sent", subject=await invoices.add(tenant="acme"))
    await triggers.settle()
    assert (await triggers.count(), await triggers.next_due()) == (0, None)


@pytest.mark.parametrize("owner", ["acme", None])
async def test_a_loaders_error_is_retried_and_starts_nothing_twice(
    owner, client, plain, invoices, triggers, caplog
):
    await client.publish("about", on("sent"), subject_type="invoice")
    await client.publish("not_about", on("sent"))
    invoices.broken = True
    sender = plain.for_owner(owner) if owner else plain
    await sender.emit("sent", 1, subject=await invoices.add(tenant="acme"))
    for hours in (0, 24, 24):
        await triggers.settle(hours=hours)
    assert await triggers.count() == (1 if owner else 0)
    assert "The invoices are away" in caplog.text
    invoices.broken = False
    await triggers.settle(hours=1)
    assert sorted((i.definition, i.owner) for i in await triggers.started()) == [
        ("about", "acme"),
        ("not_about", "acme"),
    ]
    assert await triggers.results() == [1, 1]


async def test_an_instance_hears_a_reply_sent_with_its_trigger_but_not_the_trigger(
    client, triggers
):
    waits = [
        node(event, "wait", {"event": event, "correlation": "c"}) for event in ("reply", "ask")
    ]
    heard = [ref("steps.reply.output.payload"), ref("steps.ask.output.payload")]
    await client.publish("flow", on("ask", *waits, condition=LARGE, output=heard))
    await client.emit("reply", "too early", correlation="c")
    await client.emit("ask", {"n": 9}, correlation="c")
    await client.emit("reply", "in time", correlation="c")
    await client.emit("ask", {"n": 1}, correlation="c")
    await triggers.settle(minutes=5)
    assert await triggers.results() == [["in time", {"n": 1}]]


async def test_a_worker_gives_an_event_its_subjects_owner(
    client, plain, invoices, start_worker, triggers
):
    acme, invoice = client.for_owner("acme"), await invoices.add(tenant="acme")
    await acme.publish("flow", on("sent"))
    await client.for_owner("globex").publish("flow", on("sent"))
    await client.publish("waits", chain(node("a", "wait", {"event": "paid", "correlation": "c"})))
    await start_worker()
    waiting = await acme.start("waits")
    await until_waiting(waiting)

    assert await plain.emit("sent", subject=invoice, idempotency_key="k")
    await plain.emit("paid", 1, subject=invoice, correlation="c")
    assert await waiting.result(30) == {"payload": 1}
    assert [i.owner for i in await until(lambda: triggers.started("flow"))] == ["acme"]
    for sender in (plain, client):
        assert not await sender.emit("sent", subject=invoice, idempotency_key="k")
    await triggers.results()


async def test_a_repeat_is_known_after_its_subject_has_gone(client, db, invoices):
    invoice = await invoices.add(tenant="acme")
    assert await client.emit("sent", subject=invoice, idempotency_key="k")
    await db.execute("DELETE FROM invoices")
    assert not await client.emit("sent", subject=invoice, idempotency_key="k")


async def test_a_worker_without_the_subject_type_leaves_the_event(
    client, plain, invoices, start_worker, triggers, caplog
):
    await client.publish("flow", on("sent"), subject_type="invoice")
    await start_worker(App())
    invoice = await invoices.add(tenant="acme")
    await plain.emit("sent", 1, subject=invoice)
    await client.emit("sent", 1, subject=invoice)
    await until(lambda: 'no subject type "invoice"' in caplog.text)
    await start_worker()
    await until(lambda: client._session.db.fetch("SELECT FROM durable.instances OFFSET 1"))
    assert await triggers.results() == [1, 1]


async def test_a_debounce_starts_once_for_the_last_event_of_each_address(client, triggers):
    await client.publish("flow", on("saved", debounce="10m"))
    for payload in ("a1", "b1"):
        await client.emit("saved", payload, correlation=payload[0])
    await client.for_owner("acme").emit("saved", "acme's", correlation="a")
    await client.emit("saved", "s1", subject=("page", 1))
    await triggers.settle(minutes=6)
    assert timedelta(minutes=3) < await triggers.next_due() - await triggers.now()
    await client.emit("saved", "a2", correlation="a")
    await client.emit("saved", "s2", subject=("page", 1), correlation="another")
    await triggers.settle(minutes=6)
    assert await triggers.results() == ["b1", "acme's"]
    await triggers.settle(minutes=6)
    assert (await triggers.results())[2:] == ["a2", "s2"]


async def test_a_debounce_goes_by_when_events_were_sent_however_late_the_worker(
    client, triggers, skip_time
):
    await client.publish("flow", on("saved", debounce="10m"))
    await client.emit("saved", 0)
    await triggers.settle()
    for payload, minutes in [(1, 9), (2, 9), (3, 11), (4, 1)]:
        await skip_time(timedelta(minutes=minutes))
        await client.emit("saved", payload)
    await triggers.settle(days=1)
    assert await triggers.results() == [2, 4]


async def test_an_event_that_fails_the_condition_does_not_replace_one_that_met_it(client, triggers):
    await client.publish("flow", on("saved", debounce="10m", condition=LARGE))
    await client.emit_many([{"event": "saved", "payload": {"n": n}} for n in (8, 9, 1)])
    await triggers.settle(minutes=11)
    assert await triggers.results() == [{"n": 9}]


async def test_a_debounced_instance_hears_the_quiet_time_but_is_not_timed_for_it(client, triggers):
    graph = on("saved", node("a", "wait", {"event": "reply", "correlation": "c"}), debounce="1h")
    graph["settings"]["timeout"] = "10m"
    await client.publish("flow", graph)
    await client.emit("saved", 1)
    await client.emit("reply", correlation="c")
    await triggers.settle(hours=1)
    assert await triggers.results() == [1]


async def test_triggered_instances_keep_to_the_definitions_concurrency(
    client, start_worker, triggers
):
    graph = on("sent", node("go", "wait", {"event": "go"}))
    graph["settings"]["concurrency"] = {"key": PAYLOAD, "max": 1, "on_conflict": "skip"}
    await client.publish("flow", graph)
    await client.emit_many([{"event": "sent", "payload": key} for key in "aab"])
    await triggers.settle()
    await start_worker()
    first, second, third = await triggers.started()
    await until_cancelled(client.instance(second.id))
    assert [await triggers.finish(instance) for instance in (first, third)] == ["a", "b"]


async def test_retiring_or_erasing_drops_the_starts_that_are_still_pending(client, triggers):
    acme = client.for_owner("acme")
    await client.publish("shared", on("saved", debounce="1h"))
    await client.publish("retired", on("sent"))
    await acme.emit("saved")
    await triggers.settle()
    await client.emit("sent")
    await client.definitions.retire("retired")
    await client.owners.erase("acme")
    await triggers.settle(hours=1)
    assert (await triggers.count(), await triggers.next_due()) == (0, None)


@pytest.mark.parametrize("fate", ["dies", "comes back"])
async def test_a_stalled_workers_event_is_started_once_by_another(
    fate, client, plain, gate, triggers
):
    await client.publish("flow", on("sent"), subject_type="gated")
    await plain.emit("sent", 1, subject=("gated", "g"))
    stalled = asyncio.create_task(start_pending(await triggers.engine()))
    await gate.wait()
    await triggers.settle(seconds=HOLD.total_seconds())
    stalled.cancel() if fate == "dies" else gate.opened.set()
    await asyncio.gather(stalled, return_exceptions=fate == "dies")
    assert await triggers.results() == [1]


async def test_a_start_that_a_publish_overtakes_lands_on_the_new_version(
    client, plain, gate, triggers
):
    await client.publish("flow", on("sent", output="old"), subject_type="gated")
    await plain.emit("sent", subject=("gated", "g"))
    settling = asyncio.create_task(triggers.settle())
    await gate.wait()
    await client.publish("flow", on("sent", output="new"), subject_type="gated")
    gate.opened.set()
    await settling
    assert await triggers.results() == ["new"]


async def test_three_workers_start_each_of_many_events_once(client, db, start_worker):
    await client.publish("flow", on("sent"))
    for _ in range(3):
        await start_worker()
    await client.emit_many([{"event": "sent", "payload": n} for n in range(2_000)])
    await until(lambda: db.fetchval("SELECT NOT EXISTS (TABLE pending_starts)"))
    await until(lambda: db.fetchval("SELECT NOT EXISTS (TABLE queue)"))
    inputs = await db.fetchval("SELECT array_agg(input::integer) FROM instances")
    assert sorted(inputs) == list(range(2_000))


async def test_a_batch_of_large_events_is_bounded(client, triggers):
    await client.publish("flow", on("sent", output=1))
    await client.emit_many([{"event": "sent", "payload": "x" * 2**21}] * 3)
    await start_pending(await triggers.engine())
    assert await triggers.count() == 2
    await triggers.settle()
    assert await triggers.results() == [1, 1, 1]


async def test_an_instance_is_traced_under_its_emitter(client, db, triggers):
    await client.publish("flow", on("sent"))
    with tracing.under(f"00-{'a' * 32}-{'b' * 16}-01"):
        await client.emit("sent")
    await client.emit("sent")
    with tracing.under(f"00-{'c' * 32}-{'d' * 16}-01"):
        assert trace.get_current_span().get_span_context().is_valid
        await triggers.settle()
    traced, untraced = [row[0] for row in await db.fetch("SELECT trace FROM instances ORDER BY id")]
    assert "a" * 32 in traced
    assert "c" * 32 not in (untraced or "")
    await triggers.results()
