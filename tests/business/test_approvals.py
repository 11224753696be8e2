from datetime import timedelta
from decimal import Decimal

import pytest

from durable import AlreadyDecided, ApprovalClosed, NotAnApprover
from tests.support.approvals import actions, asks, outcome_of, request_of, users
from tests.support.graphs import START, graph, node, ref
from tests.support.waiting import failure_of, until, until_waiting

FINANCE = {"kind": "role", "role": "finance"}
STARTER = {"kind": "triggered_by"}
STAGES = [
    {"name": "manager", "approvers": users("u1")},
    {"name": "board", "approvers": users("u2", "u3"), "rule": "unanimous"},
]


def reassign(*to):
    return [{"after": "PT1H", "actions": [{"type": "reassign", "to": list(to)}]}]


@pytest.fixture
def vote(client):
    """Each vote is "+user" or "-user". Returns the request after the last."""

    async def vote(request, votes):
        for each in votes.split():
            approve = each[0] == "+"
            request = await client.approvals.decide(request.id, user=each[1:], approve=approve)
        return request

    return vote


@pytest.fixture
def escalate(skip_time):
    """Returns the step run of the action that an hour brings on."""

    async def escalate(instance):
        async def ended():
            runs = [run for run in await instance.steps() if run.type == "reassign"]
            return runs and runs[0].status != "running" and runs[0]

        await until_waiting(instance)
        await skip_time(timedelta(hours=1))
        return await until(ended)

    return escalate


async def test_each_rule_settles_at_the_deciding_vote(client, launch, vote):
    three = ("u1", "u2", "u3")
    weighted = asks(*users("u1", weight=3), "u2", "u3", rule="weighted", quorum=4)
    for flow, votes, last, outcome in [
        (asks(*three), "-u1", "+u2", "approved"),
        (asks(*three), "-u1 -u2", "-u3", "rejected"),
        (asks(*three, rule="unanimous"), "+u1 +u2", "+u3", "approved"),
        (asks(*three, rule="quorum", quorum=2), "+u1 -u2", "-u3", "rejected"),
        (weighted, "+u2 +u3", "+u1", "approved"),
        (asks(stages=STAGES), "+u1 +u2", "+u3", "approved"),
        (asks(stages=STAGES), "", "-u1", "rejected"),
        (asks(stages=STAGES, continue_on_rejection=True), "-u1 +u2", "+u3", "approved"),
        (asks(stages=STAGES, continue_on_rejection=True), "+u1", "-u2", "rejected"),
    ]:
        instance = await launch(flow)
        request = await vote(await request_of(client, instance), votes)
        assert request.status == "open"
        request = await vote(request, last)
        assert (request.status, request.approvers) == (outcome, [])
        assert await outcome_of(instance) == outcome


async def test_every_decision_is_kept_with_who_when_and_why(client, launch):
    instance = await launch(asks(stages=STAGES))
    request = await request_of(client, instance)
    assert (await until_waiting(instance)).why == f"It is waiting for the approval {request.id}."
    await client.approvals.decide(request.id, user="u1", approve=True)
    request = await client.approvals.decide(request.id, user="u3", approve=False, comment="No\0'")

    first, second = (decision.at.isoformat() for decision in request.decisions)
    assert await instance.result(30) == {
        "outcome": "rejected",
        "request_id": request.id,
        "decisions": [
            {"user": "u1", "approved": True, "comment": None, "at": first, "stage": 1},
            {"user": "u3", "approved": False, "comment": "No\0'", "at": second, "stage": 2},
        ],
    }
    assert [(e.action, e.stage, e.user, e.approvers) for e in request.trail] == [
        ("requested", 1, None, ["u1"]),
        ("approved", 1, "u1", []),
        ("requested", 2, None, ["u2", "u3"]),
        ("rejected", 2, "u3", []),
    ]
    assert request.created_at < request.decisions[1].at == request.closed_at


async def test_only_a_current_approver_decides_and_only_once(client, launch, vote):
    request = await request_of(client, await launch(asks(stages=STAGES)))
    for before, refused, error in [
        ("", "+u9", NotAnApprover),
        ("", "+u2", NotAnApprover),
        ("+u1", "+u1", AlreadyDecided),
        ("+u2", "-u2", AlreadyDecided),
        ("+u3", "-u3", ApprovalClosed),
    ]:
        await vote(request, before)
        with pytest.raises(error):
            await vote(request, refused)
    assert len((await client.approvals.get(request.id)).decisions) == 3


async def test_a_form_sent_twice_does_not_decide_the_next_stage(client, launch):
    request = await request_of(client, await launch(asks(stages=[STAGES[0]] * 2)))
    await client.approvals.decide(request.id, user="u1", approve=True, stage=1)
    with pytest.raises(ApprovalClosed, match="at stage 2, not 1"):
        await client.approvals.decide(request.id, user="u1", approve=True, stage=1)
    request = await client.approvals.decide(request.id, user="u1", approve=True, stage=2)
    assert request.status == "approved"


async def test_the_approver_sees_the_subject_as_it_was(client, invoices, start_worker):
    invoice = await invoices.add(tenant="acme", total=Decimal("9.50"), manager="u1", number="A1")
    flow = asks(
        {"kind": "field", "field": "subject.manager"},
        title={"format": "Pay {subject.number}\0"},
        data={"total": ref("subject.total")},
    )
    await client.publish("flow", flow, subject_type="invoice")
    await start_worker()
    await request_of(client, await client.start("flow", subject=invoice, by="u7"))
    await invoices.change(invoice, total=Decimal(9500), manager="u2")

    (request,) = await client.for_owner("acme").approvals.pending(user="u1")
    assert (request.title, request.data) == ("Pay A1\0", {"total": "9.50"})
    assert (request.owner, request.subject, request.started_by) == ("acme", ("invoice", "1"), "u7")


async def test_a_row_that_holds_false_makes_no_one_a_member(app, env, client):
    app.directory(is_member=lambda db: db.fetchrow("SELECT false"))
    await client.publish("flow", asks("outsider", settings={"retry": {"max_attempts": 1}}))
    instance = await client.for_owner("acme").start("flow")

    assert "is_member must return a bool" in (await failure_of(instance)).message


async def test_too_few_approvers_fail_the_step_and_open_nothing(app, client, start_worker, db):
    app.directory(roles=lambda: ["u1", "u2"], is_member=lambda user: user != "outsider")
    await start_worker()
    for flow in [
        asks(approvers=[]),
        asks("u1", rule="unanimous", exclude=[STARTER]),
        asks("outsider"),
        asks("u2", "u2", rule="quorum", quorum=2),
        asks(FINANCE, rule="quorum", quorum=2, exclude=[STARTER]),
        asks(*users("u2", weight=2), rule="weighted", quorum=2.5),
        asks(stages=[{"approvers": users("u2")}, {"approvers": users("u1")}], exclude=[STARTER]),
    ]:
        await client.publish("flow", flow)
        instance = await client.for_owner("acme").start("flow", by="u1")
        assert (await failure_of(instance)).code == "no_approvers"
    assert await db.fetchval("SELECT count(*) FROM approvals") == 0


async def test_a_request_expires_and_keeps_its_decisions(client, launch, vote, skip_time):
    instance = await launch(asks("u1", "u2", rule="unanimous", expires_in="P2D"))
    request = await vote(await request_of(client, instance), "+u1")
    await skip_time(timedelta(days=2))

    result = await instance.result(30)
    assert (result["outcome"], len(result["decisions"])) == ("expired", 1)
    assert await actions(client, request) == ["requested", "approved", "expired"]


async def test_a_deadline_holds_while_no_timer_runs(client, launch, vote, skip_time):
    request = await request_of(client, await launch(asks("u1", expires_in="P2D"), roles=["steps"]))
    await skip_time(timedelta(days=2))
    assert await client.approvals.pending(user="u1") == []
    with pytest.raises(ApprovalClosed, match="is expired"):
        await vote(request, "+u1")


async def test_a_reassignment_replaces_the_undecided_but_never_with_the_excluded(
    app, client, launch, vote, escalate
):
    roles = {"finance": ["u1", "u3", "u4", "u5"], "audit": ["u4"]}
    app.directory(roles=lambda role: roles[role])
    audit = {"kind": "role", "role": "audit"}
    instance = await launch(
        asks("u1", "u2", rule="quorum", quorum=2, exclude=[audit], escalations=reassign(FINANCE))
    )
    request = await vote(await request_of(client, instance), "+u1")
    roles["audit"] = ["u5"]
    await escalate(instance)

    assert (await client.approvals.get(request.id)).approvers == ["u3"]
    assert await client.approvals.pending(user="u2") == []
    for user in ("u2", "u4", "u5"):
        with pytest.raises(NotAnApprover):
            await vote(request, f"+{user}")
    await vote(request, "+u3")
    assert await outcome_of(instance) == "approved"
    assert await actions(client, request) == ["requested", "approved", "reassigned", "approved"]


@pytest.mark.parametrize(
    ("rule", "to"), [({"rule": "unanimous"}, "u1"), ({"rule": "quorum", "quorum": 3}, "u4")]
)
async def test_a_reassignment_to_too_few_changes_nothing(client, launch, vote, escalate, rule, to):
    instance = await launch(asks("u1", "u2", "u3", escalations=reassign(*users(to)), **rule))
    request = await vote(await request_of(client, instance), "+u1")

    assert (await escalate(instance)).error.code == "no_approvers"
    assert await client.approvals.get(request.id) == request


async def test_each_pass_of_a_loop_is_a_new_request(client, launch, vote):
    flow = graph(
        [START, node("sign", "approval", {"approvers": users("u1")}), node("done", "end")],
        ["start sign", "sign rejected sign", "sign approved done"],
    )
    instance = await launch(flow)
    for votes in ("-u1", "+u1"):
        (request,) = await until(lambda: client.approvals.pending(user="u1"))
        await vote(request, votes)
    await instance.result(30)

    first = await client.approvals.for_instance(instance.id, limit=1)
    rest = await client.approvals.for_instance(instance.id, cursor=first.next_cursor)
    assert [request.status for request in first + rest] == ["rejected", "approved"]


async def test_listeners_hear_who_is_asked_who_decides_and_how_it_closes(app, client, launch, vote):
    heard = []
    for name in ("approval.requested", "approval.decided", "approval.closed"):
        app.on(name)(heard.append)
    request = await request_of(client, await launch(asks(stages=STAGES, title="Buy")))
    await vote(request, "+u1 -u2")
    await until(lambda: len(heard) == 5)

    about = {"request_id": request.id, "title": "Buy"}
    assert {event.node for event in heard} == {"sign"}
    assert [(e.name, e.data) for e in sorted(heard, key=lambda event: event.at)] == [
        ("approval.requested", about | {"stage": 1, "approvers": ["u1"]}),
        ("approval.decided", about | {"stage": 1, "user": "u1", "approved": True, "comment": None}),
        ("approval.requested", about | {"stage": 2, "approvers": ["u2", "u3"]}),
        (
            "approval.decided",
            about | {"stage": 2, "user": "u2", "approved": False, "comment": None},
        ),
        ("approval.closed", about | {"status": "rejected"}),
    ]
