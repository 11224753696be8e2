"""With three workers. A test holds a lock that the rivals need, so that they surely overlap."""

import asyncio
from collections import Counter
from datetime import timedelta

import pytest

from durable import ApprovalClosed
from tests.support.approvals import actions, asks, outcome_of, request_of, until_blocked, users
from tests.support.waiting import until, until_cancelled

ASLEEP = "SELECT count(*) = $1 FROM queue WHERE waiting AND worker_id IS NULL AND ready_at IS NULL"
REASSIGN = {"type": "reassign", "to": users("u2")}


@pytest.fixture
def start(client, start_worker, db):
    """Returns instances that are asleep, each with its request."""

    async def start(flow, count=1):
        await client.publish("flow", flow)
        for _ in range(3):
            await start_worker(concurrency=3)
        instances = await client.start_many("flow", [None] * count)
        await until(lambda: db.fetchval(ASLEEP, count))
        return [(instance, await request_of(client, instance)) for instance in instances]

    return start


@pytest.fixture
def decide(client):
    """Begins a decision. Its task gives whether it was acknowledged."""

    async def decide(request, user, approve=True):
        try:
            return bool(await client.approvals.decide(request.id, user=user, approve=approve))
        except ApprovalClosed:
            return False

    return lambda *arguments: asyncio.create_task(decide(*arguments))


@pytest.mark.parametrize(
    ("rule", "second", "accepted"),
    [({}, True, 1), ({"rule": "unanimous"}, True, 2), ({"rule": "quorum", "quorum": 2}, False, 2)],
)
async def test_two_approvers_who_decide_at_the_same_moment_give_one_outcome(
    start, decide, db, rule, second, accepted
):
    ((instance, request),) = await start(asks("u1", "u2", **rule))
    async with db.transaction():
        await db.execute("SELECT FROM approvers FOR UPDATE")
        both = decide(request, "u1"), decide(request, "u2", second)
        await until_blocked(db, 2)

    assert sum(await asyncio.gather(*both)) == accepted
    result = await instance.result(30)
    assert result["outcome"] == ("approved" if second else "rejected")
    assert len(result["decisions"]) == accepted
    assert await db.fetchval("SELECT count(*) FROM events") == 1


async def test_a_decision_made_in_time_wins_though_it_commits_after_the_expiry_began(
    client, start, decide, skip_time, schema
):
    ((instance, request),) = await start(asks("u1", expires_in="PT1H"))
    async with client._session.db.transaction() as holder:
        await holder.execute(f"SELECT FROM {schema}.approvers FOR UPDATE")
        decision = decide(request, "u1")
        await until_blocked(holder, 1)  # It has the request, and has seen that it is in time.
        await skip_time(timedelta(hours=1))
        await until_blocked(holder, 2)

    assert await decision
    assert await outcome_of(instance) == "approved"
    assert await actions(client, request) == ["requested", "approved"]


async def test_a_decision_that_gets_its_turn_after_the_deadline_is_refused(
    client, start, decide, skip_time, schema
):
    ((instance, request),) = await start(asks("u1", expires_in="PT1H"))
    async with client._session.db.transaction() as holder:
        await holder.execute(f"SELECT FROM {schema}.approvals FOR UPDATE")
        decision = decide(request, "u1")
        await until_blocked(holder, 1)
        await skip_time(timedelta(hours=1))
        await until_blocked(holder, 2)

    assert not await decision
    assert await outcome_of(instance) == "expired"
    assert await actions(client, request) == ["requested", "expired"]


async def test_of_many_decisions_racing_the_expiry_exactly_the_acknowledged_count(
    start, decide, skip_time
):
    started = await start(asks("u1", expires_in="PT1H"), 20)
    decisions = [decide(request, "u1") for _, request in started]
    await asyncio.wait(decisions, return_when=asyncio.FIRST_COMPLETED)
    await skip_time(timedelta(hours=1))

    for (instance, _), decision in zip(started, decisions, strict=True):
        assert await outcome_of(instance) == ("approved" if await decision else "expired")


async def test_an_escalation_level_fires_once(app, client, start, decide, skip_time):
    told = Counter()
    app.notifier(lambda notification: told.update([notification.instance_id]))
    tell = {"type": "notify", "notification": "late", "recipients": users("u2")}
    flow = asks("u1", escalations=[{"after": "PT1H", "actions": [tell, REASSIGN]}])
    started = await start(flow, 12)
    await skip_time(timedelta(hours=1))

    async def all_reassigned():
        return len(await client.approvals.pending(user="u2")) == len(started)

    await until(all_reassigned)
    for instance, request in started:
        await decide(request, "u2")
        assert await outcome_of(instance) == "approved"
        assert await actions(client, request) == ["requested", "reassigned", "approved"]
        assert told[instance.id] == 1


async def test_a_terminate_and_a_reassignment_do_not_deadlock(client, start, skip_time, schema):
    flow = asks("u1", escalations=[{"after": "PT1H", "actions": [REASSIGN]}])
    ((instance, request),) = await start(flow)
    async with client._session.db.transaction() as holder:
        await holder.execute(f"SELECT FROM {schema}.approvals FOR UPDATE")
        await skip_time(timedelta(hours=1))
        await until_blocked(holder, 1)
        terminating = asyncio.create_task(instance.terminate())
        await until_blocked(holder, 2)

    assert await terminating
    await until_cancelled(instance)
    assert await actions(client, request) == ["requested", "reassigned", "cancelled"]
