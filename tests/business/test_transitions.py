import asyncio
from enum import Enum

import pytest
from pydantic import BaseModel, Field

from durable import ConfigurationError, InvalidGraph
from tests.support.approvals import until_blocked
from tests.support.graphs import START, chain, graph, node, ref
from tests.support.waiting import failure_of, until_waiting

MOVES = {"send": ("draft", "sent"), "void": (["draft", "sent"], "void")}


def moves(transition, outcomes=("transitioned", "denied"), **config):
    return graph(
        [
            START,
            node("move", "transition", {"transition": transition, **config}),
            node("done", "end", {"output": ref("steps.move.output")}),
        ],
        ["start move", *(f"move {outcome} done" for outcome in outcomes)],
        retry={"max_attempts": 1},
    )


@pytest.fixture
def billing(app, invoices):
    return lambda name="billing", **options: app.lifecycle(
        name, **{"subject_type": "invoice", "field": "state", "transitions": MOVES} | options
    )


@pytest.fixture
def about(client, start_worker):
    workers = []

    async def about(subject, flow, input=None):
        await client.publish("flow", flow, subject_type=subject[0])
        workers[:] = workers or [await start_worker()]
        return await client.start("flow", input, subject=subject)

    return about


async def test_a_move_is_made_only_from_its_states_and_wakes_condition_waits(
    billing, invoices, about
):
    billing()
    invoice = await invoices.add()
    is_sent = {"field": "subject.state", "op": "equals", "value": "sent"}
    flow = graph(
        [START, node("w", "wait", {"condition": is_sent}), node("done", "end", {"output": "met"})],
        ["start w", "w met done"],
    )
    waiting = await about(invoice, flow)
    await until_waiting(waiting)

    assert await (await about(invoice, moves("send"))).result(30) == {"transition": "send"}
    assert await waiting.result(30) == "met"
    assert await (await about(invoice, moves("send"))).result(30) == {
        "code": "invalid_state",
        "message": '"send" cannot be made from the state "sent".',
    }


async def test_only_a_plain_yes_from_the_guard_moves_the_subject(billing, invoices, about):
    asked = []

    async def guard(subject, transition, fields, owner, reason):
        asked.append((subject, transition, fields["state"], owner))
        return {"no": False, "none": None, "rows": [1], "yes": True}.get(reason, reason)

    billing(guard=guard)
    invoice, flow = await invoices.add(tenant="acme"), moves("void", reason=ref("input"))
    generic = 'The guard refused "void".'
    for reason, message in [("no", generic), ("none", generic), ("Too late.", "Too late.")]:
        denial = await (await about(invoice, flow, reason)).result(30)
        assert denial == {"code": "guard_refused", "message": message}
    assert "bool or text" in (await failure_of(await about(invoice, flow, "rows"))).message

    assert await (await about(invoice, flow, "yes")).result(30) == {"transition": "void"}
    assert asked == [(("invoice", "1"), "void", "draft", "acme")] * 5


async def test_a_denial_with_no_edge_fails_and_a_retry_asks_afresh(billing, invoices, about):
    billing()
    invoice = await invoices.add(state="void")
    instance = await about(invoice, moves("send", ["transitioned"]))
    failure = await failure_of(instance)
    assert failure.message.startswith(
        'The transition step was denied: "send" cannot be made from the state "void". '
        'The outcome "denied" has no edge.'
    )
    assert failure.details["code"] == "invalid_state"
    await invoices.change(invoice, state="draft")
    await instance.retry()
    assert await instance.result(30) == {"transition": "send"}


async def test_of_moves_that_race_only_one_is_made(billing, invoices, about, start_worker, db):
    billing()
    invoice = await invoices.add()
    await start_worker()
    async with db.transaction():
        await db.execute("SELECT FROM invoices FOR UPDATE")
        instances = [await about(("invoice", id), moves("send")) for id in (1, "1", "01")]
        await until_blocked(db, 3)

    results = await asyncio.gather(*(instance.result(30) for instance in instances))
    assert sorted(result.get("code", "") for result in results) == ["", *["invalid_state"] * 2]
    assert (await invoices.get(invoice))["state"] == "sent"


async def test_a_set_field_waits_for_a_move_that_has_read_the_state(billing, invoices, about, db):
    async def guard(db):
        await db.execute("SELECT pg_advisory_xact_lock($1)", gate)
        return True

    billing(guard=guard)
    invoice, gate = await invoices.add(), db.get_server_pid()
    write = chain(node("a", "set_field", {"field": "subject.state", "value": "void"}))
    async with db.transaction():
        await db.execute("SELECT pg_advisory_xact_lock($1)", gate)
        moving = await about(invoice, moves("send"))
        await until_blocked(db, 1)
        writing = await about(invoice, write)
        await until_blocked(db, 2)

    await asyncio.gather(moving.result(30), writing.result(30))
    assert (await invoices.get(invoice))["state"] == "void"


async def test_a_lifecycle_writes_a_typed_field_that_set_field_cannot(app, about):
    class State(Enum):
        NEW, DONE = 1, 2

    class Task(BaseModel):
        state: State = Field(State.NEW, serialization_alias="State")

    written = []
    app.subject(
        "task", Task, load=lambda: Task(), write=lambda field, value: written.append((field, value))
    )
    app.lifecycle("work", subject_type="task", field="state", transitions={"do": tuple(State)})
    await (await about(("task", 1), moves("do"))).result(30)

    assert written == [("state", State.DONE)]
    with pytest.raises(InvalidGraph, match="writable"):
        await about(
            ("task", 1), chain(node("a", "set_field", {"field": "subject.State", "value": 1}))
        )


async def test_a_name_that_is_unknown_or_ambiguous_is_refused(billing, invoices, about):
    billing()
    billing("paying", field="paid", transitions={"void": (True, False)})
    invoice = await invoices.add(paid=True)
    for name, remedy in [("sned", 'Did you mean "send"'), ("void", 'Say which with "lifecycle"')]:
        with pytest.raises(InvalidGraph, match=remedy):
            await about(invoice, moves(name))
        assert remedy in (await failure_of(await about(invoice, moves(ref("input")), name))).message

    await (await about(invoice, moves("void", lifecycle="paying"))).result(30)
    row = await invoices.get(invoice)
    assert (row["paid"], row["state"]) == (False, "draft")


async def test_a_lifecycle_is_checked_when_it_is_registered(billing):
    for wrong, cause in [
        ({"subject_type": "invoce"}, 'Did you mean "invoice"'),
        ({"field": "stat"}, 'Did you mean "state"'),
        ({"field": "tenant"}, "another owner"),
        ({"transitions": {}}, "maps each name"),
        ({"transitions": {"send": "sent"}}, "maps each name"),
        ({"transitions": {"send": ("draft", 5)}}, "valid string"),
        ({"guard": "yes"}, "must be an async function"),
    ]:
        with pytest.raises(ConfigurationError, match=cause):
            billing(**wrong)
