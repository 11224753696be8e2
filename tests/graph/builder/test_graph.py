import json
from decimal import Decimal

import pytest
from pydantic import BaseModel

from durable import Graph, InvalidGraph, InvalidInput, replay, validate
from durable.graph.builtins.catalogue import BUILT_INS
from tests.support import whole_format
from tests.support.whole_format import SHARED, charge, remind


def edges(g):
    return {
        " ".join(filter(None, [edge["from"], edge.get("outcome"), edge["to"]]))
        for edge in g.to_json()["edges"]
    }


def expense_approval():
    g = Graph(actor="on_behalf_of", timezone="Europe/Vienna")
    g.manual([{"name": "note", "type": "text", "required": True, "rules": ["max:300"]}]).named("go")
    with g.when(g.subject.total > Decimal("250.00")).named("large"):
        week = {"amount": 5, "unit": "business_days"}
        sign = g.approval(g.subject.manager, exclude=g.triggered_by(), expires_in=week).named(
            "sign"
        )
        with sign.escalate("P2D"):
            g.reassign(g.role("finance"))
        with sign.on("rejected", "expired"):
            g.fail("Not approved").named("no")
    g.set_field(g.subject.state, "payable").named("mark")
    g.end().named("ok")
    return g


def invoice_reminders():
    g = Graph()
    g.on_event("invoice.sent").named("sent")
    pay = g.wait("payment.booked", where=g.trigger.full.is_true(), timeout="P7D").named("pay")
    with pay.on("timed_out"), g.loop(3).named("again") as again:
        reminder = g.step(remind, to=g.trigger.payload.email, round=again.output.iteration)
        reminder.retry(max_attempts=5, backoff=[10, 60])
        g.goto(pay)
    return g


def lease_renewal():
    g = Graph()
    ending = g.subject.ends_on == g.now + "P30D"
    g.on_schedule(every="day", at="06:30", for_each=ending, limit=50).named("tick")
    g.delay(until=g.subject.ends_on, offset="-P14D").named("hold")
    g.start_workflow("renewal", {"slot": g.trigger.slot}, subject="same").named("renew")
    return g


@pytest.mark.skipif(not SHARED.exists(), reason="The sample graphs are not here.")
@pytest.mark.parametrize("build", [expense_approval, invoice_reminders, lease_renewal])
def test_it_makes_the_same_json_as_the_samples(build):
    def unordered(document):
        lists = {key: sorted(map(spelt, document[key])) for key in ("nodes", "edges")}
        return lists, document.get("settings")

    def spelt(part):
        return json.dumps(part, sort_keys=True)

    sample = json.loads((SHARED / f"{build.__name__.replace('_', '-')}.json").read_text())
    assert unordered(build().to_json()) == unordered(sample)


def test_it_can_write_every_built_in_step():
    document = validate(whole_format.every_step(), whole_format.app, subject_type="expense")
    types = {node["type"] for node in document["nodes"] + expense_approval().to_json()["nodes"]}
    assert BUILT_INS.keys() - types == {"notify"}  # That one is there as an action.
    nodes = {node["id"]: node for node in document["nodes"]}
    assert nodes["charge"]["compensate"] == {
        "type": "set_field",
        "config": {"field": "subject.state", "value": "new"},
        "retry": {"max_attempts": 2},
        "on": ["paid", "error"],
    }
    late = {"notification": "late", "data": {"at": {"ref": "now"}}}
    assert nodes["approval"]["escalations"][0]["actions"] == [
        {"type": "notify", "recipients": [{"kind": "triggered_by"}]} | late,
        {"type": "start_workflow", "definition": "audit", "subject": None},
    ]
    assert nodes["map"]["config"]["graph"] == nodes["parallel"]["config"]["branches"]["a"]["graph"]
    assert document["settings"]["retry"] == {"max_attempts": None}


def test_blocks_rejoin_the_flow_and_ids_come_from_the_steps():
    g = Graph()
    with g.when(g.input.n > 1):
        first = g.step(remind)
    with g.otherwise(), g.step(charge).on("declined"):
        pass
    with g.loop(2) as loop, g.wait("go.on", timeout=1).on("received"):
        loop.leave()
    g.step(remind)
    with first.on("error"):
        g.step("billing.remind")
    assert edges(g) == {
        *("start if_n", "if_n true remind", "if_n false charge"),
        *("remind loop", "charge paid loop", "charge declined loop"),
        *("loop continue go_on", "go_on timed_out loop"),
        *("go_on received remind_2", "loop exhausted remind_2"),
        *("remind error remind_3", "remind_2 done", "remind_3 done"),
    }
    assert g.to_json() == g.to_json()


def test_a_step_whose_outcomes_are_unknown_follows_only_its_blocks():
    g = Graph()
    with g.step("shop.charge", amount=1).on("declined"):
        g.fail()
    with pytest.raises(InvalidGraph, match='"paid" has no edge') as refused:
        validate(g, whole_format.app)
    assert refused.value.source is None


async def test_a_built_graph_is_published_run_and_replayed(app, client):
    class Order(BaseModel):
        amount: Decimal
        copies: int = 2
        note: str | None = None

    echo = app.step("t.echo")(lambda ctx, config: config)
    data = [
        {"ref": "input.amount"},
        {"format": "{now}"},
        {"relative": 1},
        {"literal": {"ref": "x"}},
    ]
    g = Graph()
    g.manual(Order)
    with g.when((g.input.amount > 1000) | ~g.input.note.is_empty()):
        g.fail("Too much")
    text = g.format("{{{}}} {n:02} {}", g.input.amount, "{now}", n=1)
    g.end([g.step(echo, ref="main").output, g.step(echo, data=data).output.data, text])

    await client.publish("flow", g)
    instance = await client.start_inline("flow", Order(amount="19.90"))
    assert await instance.result(30) == [{"ref": "main"}, data, "{19.90} 01 {now}"]
    assert replay(g, await instance.history()).status == "completed"
    for bad, message in [({"amount": 1}, "copies"), ({"amount": "n/a", "copies": 1}, "amount")]:
        with pytest.raises(InvalidInput, match=message):
            await client.start("flow", bad)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("g.step(charge); g.end()", '"paid", "declined" are left'),
        ("g.approval('u1')", '"approved", "rejected" are left'),
        ("g.when(g.input.n > 1)", '"true", "false" are left'),
        ("g.step(charge).on('payed')", 'Did you mean "paid"'),
        ("g.step(remind).on('error')", "`with` block"),
        ("with g.step(charge).on('paid', 'paid'): pass", "two blocks"),
        ("g.end(); g.step(remind)", "nothing leads here"),
        ("g.end(); g.goto('start')", "no path leads here"),
        ("g.step(remind); g.on_event('e')", "before its steps"),
        ("g.step(lambda ctx: 1)", "@app.step"),
        ("g.step(remind, {'a': 1}, b=2)", "not as both"),
        ("g.step(remind); g.set().named('remind')", "another node has this id"),
        ("node = g.step(remind); node.output; node.named('x')", "as you add it"),
        ("with g.when(g.input.n > 1): pass\ng.set()\ng.otherwise()", "straight after"),
        ("g.loop(1).leave()", "inside the loop"),
        ("g.reassign('u1')", "escalate"),
        ("with g.step(remind).compensate(): pass", "exactly one step"),
        ("with g.step(remind).compensate(): g.step(remind).output", "no id, output or edges"),
        ("with g.wait('e').escalate(1), g.when(g.input.n > 1): pass", "no blocks"),
        ("Graph().end(g.input.n)", "another graph"),
        ("g.set(); g.goto(Graph().set())", "no node of this graph"),
        ("g.map(g, [])", "another Graph"),
        ("g.on_schedule('@daily', limit=1)", "for_each"),
    ],
)
def test_a_misuse_of_the_flow_is_refused(code, message):
    with pytest.raises(InvalidGraph, match=message):
        exec(f"{code}\ng.to_json()", globals() | {"g": Graph()})
