from datetime import date, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel

from durable import App, Client, ConfigurationError, InvalidInput, UnknownSubject, Wait
from tests.support.graphs import START, chain, graph, node, ref
from tests.support.waiting import failure_of, until, until_waiting

GO = node("go", "wait", {"event": "go"})
PAID = {"field": "subject.paid", "op": "equals", "value": True}
UNTIL_PAID = graph(
    [
        START,
        node("paid", "wait", {"condition": PAID, "timeout": "P1D"}),
        node("yes", "end", {"output": "met"}),
        node("no", "end", {"output": "timed out"}),
    ],
    ["start paid", "paid met yes", "paid timed_out no"],
)


@pytest.fixture
def about(client, start_worker, invoices):
    async def about(flow, subject, through=client):
        await client.publish("flow", flow, subject_type="invoice")
        await start_worker()
        return await through.start("flow", subject=subject)

    return about


async def test_fields_are_read_live_and_one_node_reads_one_record(about, invoices):
    invoice = await invoices.add(total=Decimal("1.50"), tenant="acme")
    after = [ref("vars.before"), ref("subject.total"), ref("subject.tenant"), ref("subject.id")]
    flow = chain(node("note", "set", {"before": ref("subject.total")}), GO, output=after)
    instance = await about(flow, invoice)
    await until_waiting(instance)
    await invoices.change(invoice, total=Decimal("2.50"))
    loads = invoices.loads
    await instance.signal("go")

    assert await instance.result(30) == ["1.50", "2.50", "acme", invoice[1]]
    assert invoices.loads == loads + 1


async def test_a_handler_gets_the_values_first_read_on_every_retry(app, about, invoices):
    invoice, seen = await invoices.add(total=Decimal(1)), []

    @app.step("t.send", retry={"backoff": [0]})
    async def send(ctx, config):
        seen.append((config["total"], ctx.subject))
        await invoices.change(invoice, total=Decimal(2))
        assert ctx.attempt == 2

    await (
        await about(chain(node("a", "t.send", {"total": ref("subject.total")})), invoice)
    ).result(30)
    assert seen == [("1", ("invoice", str(invoice[1])))] * 2


async def test_a_subject_that_has_gone_fails_the_step(about, invoices, db):
    instance = await about(chain(GO, output=ref("subject.total")), await invoices.add())
    await until_waiting(instance)
    await db.execute("DELETE FROM invoices")
    await instance.signal("go")
    assert (await failure_of(instance)).code == "subject_missing"


async def test_a_loader_that_raises_is_retried(about, invoices):
    flow = chain(GO, output=ref("subject.state"), retry={"backoff": [0.05], "max_attempts": None})
    instance = await about(flow, await invoices.add())
    await until_waiting(instance)
    invoices.broken = True
    await instance.signal("go")
    await until_waiting(instance, "done")
    invoices.broken = False

    assert await instance.result(30) == "draft"
    assert "invoices are away" in (await instance.steps())[2].error.message


async def test_a_start_needs_the_subject_that_its_definition_is_for(client, invoices):
    invoice = await invoices.add()
    await client.publish("with", chain(GO), subject_type="invoice")
    await client.publish("without", chain(GO))
    for key, subject in [
        ("with", None),
        ("with", ("order", 1)),
        ("without", invoice),
        ("with", "x"),
    ]:
        with pytest.raises(InvalidInput, match="subject"):
            await client.start(key, subject=subject)
    for id in (999, "not a number"):
        with pytest.raises(UnknownSubject):
            await client.start("with", subject=("invoice", id))
    assert await client.instances() == []


async def test_set_field_writes_false_and_a_date_as_they_are(about, invoices):
    invoice = await invoices.add(paid=True)
    flow = chain(
        node("a", "set_field", {"field": "subject.paid", "value": False}),
        node("b", "set_field", {"field": "subject.due_on", "value": "2030-03-31"}),
        output=ref("subject.due_on"),
        timezone="Pacific/Auckland",
    )
    assert await (await about(flow, invoice)).result(30) == "2030-03-31"
    row = await invoices.get(invoice)
    assert (row["paid"], row["due_on"]) == (False, date(2030, 3, 31))


async def test_a_condition_wait_is_checked_when_its_subject_is_touched(about, client, invoices, db):
    invoice = await invoices.add(tenant="acme")
    instance = await about(UNTIL_PAID, invoice)
    assert "its condition" in (await until_waiting(instance)).why
    async with db.transaction():
        await invoices.change(invoice, paid=True)
        await client.touch(invoice, conn=db)

    assert await instance.result(30) == "met"
    await until(lambda: db.fetchval("SELECT count(*) = 0 FROM events"))


async def test_set_field_touches_the_subject(about, client, invoices):
    invoice = await invoices.add()
    waiting = await about(UNTIL_PAID, invoice)
    await until_waiting(waiting)
    pay = chain(node("a", "set_field", {"field": "subject.paid", "value": True}))
    await client.publish("pay", pay, subject_type="invoice")
    await client.start("pay", subject=invoice)
    assert await waiting.result(30) == "met"


@pytest.mark.parametrize(
    ("paid", "skip", "result"), [(True, 0.26, "met"), (False, 25, "timed out")]
)
async def test_a_condition_wait_is_polled_until_its_timeout(
    about, invoices, skip_time, db, paid, skip, result
):
    invoice = await invoices.add()
    instance = await about(UNTIL_PAID, invoice)
    await until(lambda: db.fetchval("SELECT waiting AND worker_id IS NULL FROM queue"))
    await invoices.change(invoice, paid=paid)
    await skip_time(timedelta(hours=skip))
    assert await instance.result(30) == result


async def test_a_custom_step_waits_on_a_condition_through_a_broken_loader(
    app, about, client, invoices
):
    @app.step("t.until")
    async def until_paid(ctx):
        invoices.broken = True
        return Wait(condition=PAID, poll=0.1)

    until_paid.resume(lambda ctx, signal: [signal.kind, signal.payload])
    invoice = await invoices.add(paid=True)
    instance = await about(chain(node("a", "t.until", retry={"max_attempts": 1})), invoice)

    async def failed_twice():
        return sum(step.status == "failed" for step in await instance.steps()) >= 2

    await until(failed_twice)
    invoices.broken = False
    assert await instance.result(30) == ["condition", {"subject.paid": True}]


async def test_a_wait_hears_its_own_subject_unless_it_matches_any(about, client, invoices):
    ours, other = await invoices.add(tenant="acme"), await invoices.add(tenant="acme")
    anything = node("any", "wait", {"event": "paid", "match": "any"})
    heard = [ref("steps.own.output.payload"), ref("steps.any.output.payload")]
    instance = await about(
        chain(node("own", "wait", {"event": "paid"}), anything, output=heard), ours
    )
    await client.emit("paid", "other's", subject=other)
    await client.emit("paid", "ours", subject=ours)
    assert await instance.result(30) == ["ours", "other's"]


async def test_an_instance_started_without_the_app_goes_to_its_subjects_owner(
    about, invoices, client, url, schema
):
    invoice = await invoices.add(tenant="acme")
    async with Client(url, schema=schema) as plain:
        instance = await about(chain(GO, node("b", "wait", {"event": "b"})), invoice, through=plain)
        await instance.signal("go")
        await plain.emit("b", subject=invoice)
        await instance.result(30)
    assert [(i.id, i.owner) for i in await client.for_owner("acme").instances()] == [
        (instance.id, "acme")
    ]


async def test_no_handler_runs_for_another_owners_subject(app, about, invoices, url, schema):
    ran = []
    app.step("t.act")(lambda ctx: ran.append(ctx.subject))
    async with Client(url, schema=schema, owner="globex") as plain:
        instance = await about(chain(node("a", "t.act")), await invoices.add(tenant="acme"), plain)
        assert (await failure_of(instance)).code == "subject_missing"
    assert ran == []


async def test_a_worker_without_the_subject_type_leaves_the_instance(
    client, invoices, start_worker
):
    await client.publish("flow", chain(GO), subject_type="invoice")
    await start_worker(App())
    instance = await client.start("flow", subject=await invoices.add())

    async def says_so():
        return 'subject type "invoice"' in ((await instance.describe()).why or "")

    await until(says_so)
    await start_worker()
    await until_waiting(instance, "go")


async def test_owner_fields_are_the_instances_owners(app, client, start_worker):
    class Tenant(BaseModel):
        plan: str

    async def load(db, id):
        return Tenant(plan=f"{id}'s plan")

    app.owner(Tenant, load=load)
    await client.publish(
        "flow", chain(node("a", "set"), output=[ref("owner.id"), ref("owner.plan")])
    )
    await start_worker()
    assert await client.for_owner("acme").run("flow", timeout=30) == ["acme", "acme's plan"]
    assert await client.run("flow", timeout=30) == [None, None]


async def test_an_owner_reaches_a_type_with_no_owner_field_only_if_it_is_shared(app, client, env):
    class Price(BaseModel):
        amount: int

    async def load(id):
        return Price(amount=7)

    for key, shared in (("private", False), ("public", True)):
        app.subject(key, Price, load=load, shared=shared)
        await client.publish(key, chain(output=ref("subject.amount")), subject_type=key)
        assert await client.run(key, subject=(key, 1)) == 7
    acme = client.for_owner("acme")
    assert await acme.run("public", subject=("public", 1)) == 7
    with pytest.raises(ConfigurationError, match="owner_field=, or with shared=True"):
        await acme.start("private", subject=("private", 1))

    async with Client(env.url, owner="acme", schema=env.schema) as with_no_app:
        unchecked = await with_no_app.start("private", subject=("private", 1))
    await env.advance("1d")
    await env.assert_status(acme.instance(unchecked.id), "failed")
    assert "shared=True" in (await acme.instance(unchecked.id).describe()).failure.message
    with pytest.raises(ConfigurationError, match="not both"):
        app.subject("both", Price, load=load, owner_field="amount", shared=True)
