"""The sample graphs, which are in the Laravel format, run unchanged and down every edge."""

import json
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise

import pytest
from pydantic import BaseModel

from durable import NotAnApprover
from tests.support.approvals import request_of
from tests.support.graphs import chain, node, ref
from tests.support.processes import ROOT
from tests.support.waiting import failure_of, until, until_waiting

SAMPLES = ROOT.parent / "shared" / "graphs"

pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the sample graphs are not here")


class Expense(BaseModel):
    total: Decimal
    manager: str = "manager"
    state: str = "open"


class Lease(BaseModel):
    ends_on: date


@pytest.fixture
def publish(client, start_worker):
    async def publish(name, subject_type):
        await client.publish(name, SAMPLES / f"{name}.json", subject_type=subject_type)
        await start_worker()

    return publish


async def assert_every_edge_was_followed(client, name):
    followed = set()
    for found in await client.instances(definition=name):
        runs = [run for run in await client.instance(found.id).steps() if run.phase == "run"]
        followed |= {(a.node, a.outcome, b.node) for a, b in pairwise(runs) if a.outcome}
    edges = json.loads((SAMPLES / f"{name}.json").read_text())["edges"]
    assert followed == {(edge["from"], edge.get("outcome", "next"), edge["to"]) for edge in edges}


async def test_expense_approval(app, client, publish, triggers):
    totals = {"small": "250.00"} | dict.fromkeys(["yes", "no", "late", "never", "own"], "250.01")
    expenses = {id: Expense(total=total) for id, total in totals.items()}
    app.subject(
        "expense",
        Expense,
        load=lambda id: expenses[id],
        write=lambda id, field, value: setattr(expenses[id], field, value),
        writable=["state"],
    )
    app.authorizer(lambda actor: actor in ("clerk", "manager"))
    app.directory(roles=lambda role: {"finance": ["controller", "clerk"]}[role])
    await triggers.set_time("2040-03-22T10:00+01:00")  # A Thursday. The clocks change on Sunday.
    await publish("expense-approval", "expense")

    def claim(id, by="clerk"):
        return client.start("expense-approval", {"note": id}, subject=("expense", id), by=by)

    await (await claim("small")).result(30)
    assert (await failure_of(await claim("own", by="manager"))).code == "no_approvers"
    yes, no, late, never = [await claim(id) for id in ("yes", "no", "late", "never")]
    for instance, approve in [(yes, True), (no, False)]:
        request = await request_of(client, instance)
        await client.approvals.decide(request.id, user="manager", approve=approve)
    await yes.result(30)
    assert (await failure_of(no)).message == "Not approved"

    async def both_are_with_finance():
        return len(await client.approvals.pending(user="controller")) == 2

    for instance in (late, never):
        await until_waiting(instance)
    await triggers.set_time("2040-03-24T10:05+01:00")
    await until(both_are_with_finance)
    request = await request_of(client, late)
    for user in ("manager", "clerk"):
        with pytest.raises(NotAnApprover):
            await client.approvals.decide(request.id, user=user, approve=True)
    await client.approvals.decide(request.id, user="controller", approve=True)
    await late.result(30)

    await triggers.set_time("2040-03-29T10:05+02:00")
    assert (await failure_of(never)).message == "Not approved"
    request = await request_of(client, never)
    assert request.status == "expired"
    assert request.expires_at > datetime.fromisoformat("2040-03-29T09:59+02:00")

    payable = [id for id, expense in expenses.items() if expense.state == "payable"]
    assert payable == ["small", "yes", "late"]
    await assert_every_edge_was_followed(client, "expense-approval")


async def test_invoice_reminders(app, client, invoices, publish, skip_time):
    reminders = []
    app.step("billing.remind")(
        lambda ctx, config: reminders.append((config["to"], config["round"]))
    )
    await publish("invoice-reminders", "invoice")

    async def send(email):
        invoice = await invoices.add()
        await client.emit("invoice.sent", {"email": email}, subject=invoice)
        (started,) = await until(lambda: client.instances(subject=invoice))
        return invoice, client.instance(started.id)

    invoice, paid = await send("paid@example.com")
    await client.emit("payment.booked", {"full": True}, subject=invoice)
    await paid.result(30)

    invoice, unpaid = await send("unpaid@example.com")
    await client.emit("payment.booked", {"full": False}, subject=invoice)
    for sent in range(4):
        await until(lambda sent=sent: len(reminders) == sent)
        await until_waiting(unpaid)
        await skip_time(timedelta(days=7))
    await unpaid.result(30)

    assert reminders == [("unpaid@example.com", round) for round in (1, 2, 3)]
    await assert_every_edge_was_followed(client, "invoice-reminders")


async def test_lease_renewal(app, client, publish, triggers):
    ends = {"a": date(2040, 1, 31), "b": date(2040, 2, 1), "c": date(2041, 2, 1)}
    app.subject(
        "lease",
        Lease,
        load=lambda id: Lease(ends_on=ends[id]),
        scan=lambda after: [id for id in ends if id > (after or "")],
    )
    renewal = chain(node("a", "set"), output=[ref("subject.id"), ref("input.slot")])
    await client.publish("renewal", renewal, subject_type="lease")
    await triggers.set_time("2040-01-02T06:00Z")
    await publish("lease-renewal", "lease")

    await triggers.set_time("2040-01-02T06:30:01Z")
    (started,) = await until(lambda: client.instances(definition="lease-renewal"))
    instance = client.instance(started.id)
    (timer,) = (await until_waiting(instance)).waiting_for
    assert timer.due_at == datetime.fromisoformat("2040-01-18T00:00Z")
    await triggers.set_time(timer.due_at + timedelta(seconds=1))
    await instance.result(30)

    (child,) = await client.instances(parent=instance.id)
    assert await client.instance(child.id).result(30) == ["b", "2040-01-02T06:30:00+00:00"]
    await assert_every_edge_was_followed(client, "lease-renewal")
