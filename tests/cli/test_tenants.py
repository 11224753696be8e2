import sys
from types import ModuleType

import pytest

from tests.support.business import Invoices
from tests.support.graphs import chain, node, ref, triggered
from tests.support.waiting import until_waiting

TOTAL = chain(node("a", "set"), output=ref("subject.total"))


@pytest.fixture
async def invoices(app, db, schema, monkeypatch):
    """Commands find the test's app as shop:app."""
    shop = ModuleType("shop")
    shop.app = app
    monkeypatch.setitem(sys.modules, "shop", shop)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("DURABLE_APP", "shop:app")
    return await Invoices(app, db, schema).create_table()


async def test_owner_confines_a_command(durable, client):
    await client.publish("flow", chain(node("a", "set")))
    id = (await durable("start", "flow", "--owner", "acme", "--by", "u1")).out.strip()
    shown = (await durable("show", id, "--owner", "acme")).out
    assert {"Owner acme", "Started by u1"} <= {" ".join(each.split()) for each in shown.split("\n")}
    assert (await durable("list", "--owner", "other", "--json")).json == []
    assert "No instance" in (await durable("cancel", id, "--owner", "other")).err
    # An unset shell variable must not turn into the whole application.
    assert "non-empty" in (await durable("cancel", id, "--owner", "")).err
    assert (await durable("terminate", id, "--by", "u2")).status == 0
    assert (await client.instance(id).history())[1].by == "u2"


async def test_subjects_are_named_as_type_and_id(durable, client, write, invoices, start_worker):
    paid = {"condition": {"field": "subject.paid", "op": "equals", "value": True}}
    flow = chain(node("sent", "wait", {"event": "sent"}), node("paid", "wait", paid), output=1)
    flow["edges"][-1]["outcome"] = "met"
    assert (await durable("validate", write("flow.json", flow))).status == 1
    for command in ("validate", "publish"):
        assert (await durable(command, "flow.json", "--subject-type", "invoice")).status == 0
    subject = await invoices.add()
    await start_worker()
    instance = client.instance((await durable("start", "flow", "--subject", "invoice:1")).out)
    for name, found in (("invoice:1", [instance.id]), ("invoice:2", [])):
        listed = (await durable("list", "--subject", name, "--json")).json
        assert [each["id"] for each in listed] == found

    await durable("emit", "sent", "--subject", "invoice:1")
    await until_waiting(instance, "paid")
    await invoices.change(subject, paid=True)
    assert (await durable("touch", "invoice:1")).out == "Touched invoice:1.\n"
    assert await instance.result(30) == 1
    assert "TYPE:ID" in (await durable("touch", "invoice")).err


async def test_run_publishes_for_the_type_of_its_subject(durable, write, invoices):
    await invoices.add(total=5)
    assert (await durable("run", write("flow.json", TOTAL), "--subject", "invoice:1")).json == "5"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--input", '{"amout": 9}', "--subject", "invoice:1"], 'Did you mean "amount"'),
        (["--input", '{"amount": 1}', "--subject", "invoice:1"], "trigger's condition"),
        (["--input", '{"amount": 9}', "--subject", "invoice:9"], "No invoice has the id"),
        (["--input", '{"amount": 9}', "--subject", "invoice:2"], "would run instead"),
        (["--input", '{"amount": 9}', "--idempotency-key", "used"], "different input"),
        (["--input", '{"amount": 9}', "--key", "retired"], "is retired"),
    ],
)
async def test_run_publishes_nothing_if_its_start_would_be_refused(
    durable, client, db, write, invoices, options, message
):
    old = chain(node("a", "set"))
    for tenant in (None, "acme"):
        await invoices.add(tenant=tenant)
    for publisher, key in [
        (client, "flow"),
        (client, "retired"),
        (client.for_owner("acme"), "flow"),
    ]:
        await publisher.publish(key, old)
    await client.definitions.retire("retired")
    await client.start("flow", idempotency_key="used")
    trigger = {
        "inputs": [{"name": "amount", "type": "decimal"}],
        "condition": {"field": "input.amount", "op": "gt", "value": 5},
    }
    outcome = await durable("run", write("flow.json", triggered(trigger)), *options)
    assert outcome.status == 1
    assert message in outcome.err
    assert await db.fetchval("SELECT count(*) FROM versions") == 3
