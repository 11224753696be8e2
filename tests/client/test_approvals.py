from uuid import uuid4

import pytest
from opentelemetry import trace

from durable import Client, InvalidInput, LimitExceeded, UnknownApproval, UnknownInstance
from tests.support.approvals import asks, outcome_of, request_of


async def test_a_pending_list_is_paged_oldest_first(client, launch):
    ids = [(await request_of(client, await launch(asks("u1", "7")))).id for _ in range(4)]
    await client.approvals.decide(ids[1], user=7, approve=False)

    first = await client.approvals.pending(user=7, limit=2)
    rest = await client.approvals.pending(user="7", limit=2, cursor=first.next_cursor)
    assert ([r.id for r in first + rest], rest.next_cursor) == ([ids[0], *ids[2:]], None)
    assert [request.id for request in await client.approvals.pending(user="u1")] == ids


async def test_another_owners_requests_do_not_exist(client, start_worker):
    await client.publish("flow", asks("u1"))
    await start_worker()
    acme, other = client.for_owner("acme"), client.for_owner("other").approvals
    requests = [await request_of(who, await who.start("flow")) for who in (acme, client)]

    assert await other.pending(user="u1") == []
    assert await acme.approvals.pending(user="u1") == requests[:1]
    for request in requests:
        for call in (other.get, other.cancel, lambda id: other.decide(id, user="u1", approve=True)):
            with pytest.raises(UnknownApproval):
                await call(request.id)
        with pytest.raises(UnknownInstance):
            await other.for_instance(request.instance_id)
    assert await client.approvals.pending(user="u1") == requests


async def test_bad_arguments_are_refused_and_decide_nothing(client, launch):
    request = await request_of(client, await launch(asks("u1")))
    for wrong, error in [
        ({"approve": "false"}, InvalidInput),
        ({"approve": None}, InvalidInput),
        ({"user": None}, InvalidInput),
        ({"user": "u1\0"}, InvalidInput),
        ({"stage": "1"}, InvalidInput),
        ({"comment": 5}, InvalidInput),
        ({"comment": "\ud800"}, InvalidInput),
        ({"comment": "x" * 10_001}, LimitExceeded),
        ({"id": "nonsense"}, UnknownApproval),
        ({"id": str(uuid4())}, UnknownApproval),
    ]:
        with pytest.raises(error):
            await client.approvals.decide(
                **{"id": request.id, "user": "u1", "approve": True} | wrong
            )
    for wrong in ({"user": None}, {"limit": 0}, {"cursor": "x"}):
        with pytest.raises(InvalidInput):
            await client.approvals.pending(**{"user": "u1"} | wrong)
    assert await client.approvals.get(request.id) == request


async def test_a_decision_needs_no_app_and_carries_its_callers_trace(
    client, launch, url, schema, db
):
    instance = await launch(asks("u1"))
    request = await request_of(client, instance)
    span = trace.NonRecordingSpan(trace.SpanContext(0xABC, 0xDEF, is_remote=False))
    async with Client(url, schema=schema) as plain:
        with trace.use_span(span):
            await plain.approvals.decide(request.id, user="u1", approve=True)

    assert await outcome_of(instance) == "approved"
    assert f"{0xABC:032x}-{0xDEF:016x}" in await db.fetchval("SELECT trace FROM events")
