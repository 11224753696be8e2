"""However its step ends, no request is left open, and a manual retry takes it up again."""

from datetime import timedelta

import pytest

from durable import ApprovalClosed
from tests.support.approvals import actions, asks, outcome_of, request_of
from tests.support.graphs import chain, node
from tests.support.waiting import failure_of, until, until_cancelled, until_waiting


@pytest.mark.parametrize("end", ["cancel", "terminate"])
async def test_ending_the_instance_closes_its_request(app, client, launch, end):
    closed = []
    app.on("approval.closed")(closed.append)
    instance = await launch(asks("u1"))
    request = await request_of(client, instance)
    await getattr(instance, end)()
    await until_cancelled(instance)

    assert await client.approvals.pending(user="u1") == []
    with pytest.raises(ApprovalClosed, match="is cancelled"):
        await client.approvals.decide(request.id, user="u1", approve=True)
    assert [event.data["status"] for event in await until(lambda: closed)] == ["cancelled"]


async def test_a_cancel_closes_the_request_of_a_step_that_threw_after_opening_it(
    client, launch, db, schema
):
    # Storing the request works. Reading it back fails, unless that is inside a `once`.
    await db.execute(f"""
        ALTER TABLE approval_trail RENAME TO trail;
        CREATE FUNCTION inside_once() RETURNS boolean LANGUAGE sql
            AS 'SELECT 1 / count(txid_current_if_assigned()) = 1';
        CREATE VIEW approval_trail AS SELECT * FROM trail WHERE {schema}.inside_once();
    """)
    instance = await launch(asks("u1", settings={"retry": {"backoff": [3600]}}))
    assert [part.kind for part in (await until_waiting(instance)).waiting_for] == ["retry"]
    assert await db.fetchval("SELECT status FROM approvals") == "open"
    await instance.cancel()
    await until_cancelled(instance)
    assert await db.fetchval("SELECT status FROM approvals") == "cancelled"


async def test_a_branch_that_loses_closes_its_request(client, launch):
    branches = {user: {"graph": asks(user)} for user in ("u1", "u2")}
    instance = await launch(
        chain(node("either", "parallel", {"branches": branches, "join": "any"}))
    )
    (winner,) = await until(lambda: client.approvals.pending(user="u1"))
    (loser,) = await until(lambda: client.approvals.pending(user="u2"))
    await client.approvals.decide(winner.id, user="u1", approve=True)

    assert (await instance.result(30))["winner"] == "u1"
    await until_cancelled(client.instance(loser.instance_id))
    assert await actions(client, loser) == ["requested", "cancelled"]


async def test_each_retry_after_a_timeout_asks_those_who_have_not_decided(
    client, launch, skip_time
):
    instance = await launch(asks("u1", "u2", rule="unanimous", settings={"timeout": "P1D"}))
    request = await request_of(client, instance)
    await client.approvals.decide(request.id, user="u1", approve=True)
    for _ in range(2):
        await until_waiting(instance)
        await skip_time(timedelta(days=1))
        assert (await failure_of(instance)).code == "instance_timeout"
        assert await client.approvals.pending(user="u2") == []
        await instance.retry()
        (again,) = await until(lambda: client.approvals.pending(user="u2"))
        assert (again.id, again.approvers, again.closed_at) == (request.id, ["u2"], None)

    await client.approvals.decide(request.id, user="u2", approve=True)
    assert await outcome_of(instance) == "approved"
    assert (await actions(client, request))[2:] == [*["cancelled", "reopened"] * 2, "approved"]


@pytest.mark.parametrize("outcome", ["approved", "expired"])
async def test_a_failed_resume_that_is_retried_has_the_same_outcome(
    app, client, launch, skip_time, outcome
):
    allowed = [True]
    app.authorizer(lambda: bool(allowed))
    instance = await launch(asks("u1", expires_in="P1D"))
    await until_waiting(instance)
    allowed.clear()
    if outcome == "approved":
        await client.approvals.decide(
            (await request_of(client, instance)).id, user="u1", approve=True
        )
    await skip_time(timedelta(days=1))
    assert (await failure_of(instance)).code == "authorization_denied"

    allowed.append(True)
    await instance.retry()
    assert await outcome_of(instance) == outcome
    assert (await request_of(client, instance)).status == outcome


async def test_a_retry_finds_the_approvers_that_were_missing(app, client, launch):
    holders = []
    app.directory(roles=lambda: holders)
    instance = await launch(asks({"kind": "role", "role": "finance"}))
    assert (await failure_of(instance)).code == "no_approvers"
    holders.append(7)
    await instance.retry()
    assert (await request_of(client, instance)).approvers == ["7"]


async def test_a_withdrawn_request_follows_its_edge(client, launch):
    instance = await launch(asks("u1"))
    request = await request_of(client, instance)
    assert await client.approvals.cancel(request.id, by="u7", reason="Not needed")
    assert not await client.approvals.cancel(request.id)

    assert await outcome_of(instance) == "cancelled"
    _, entry = (await client.approvals.get(request.id)).trail
    assert (entry.action, entry.user, entry.comment) == ("cancelled", "u7", "Not needed")


async def test_with_no_edge_a_withdrawal_fails_the_instance_and_a_retry_asks_and_escalates(
    app, client, launch, skip_time
):
    sent = []
    app.notifier(sent.append)
    remind = {"type": "notify", "notification": "late", "recipients": [{"kind": "user", "id": 7}]}
    levels = [{"after": "PT1H", "actions": [remind]}]
    instance = await launch(asks("u1", outcomes=["approved", "rejected"], escalations=levels))
    request = await request_of(client, instance)
    await client.approvals.cancel(request.id, reason="Over budget.")
    assert (await failure_of(instance)).message.startswith(
        'The approval step was cancelled: Over budget. The outcome "cancelled" has no edge.'
    )

    await instance.retry()
    await until_waiting(instance)
    await skip_time(timedelta(hours=1))
    assert [notification.recipients for notification in await until(lambda: sent)] == [["7"]]
    await client.approvals.decide(request.id, user="u1", approve=False)
    assert await outcome_of(instance) == "rejected"
