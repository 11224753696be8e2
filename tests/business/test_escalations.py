import asyncio
from datetime import timedelta

import pytest

from durable import Fail, Wait
from tests.support.graphs import chain, node, ref
from tests.support.waiting import failure_of, until, until_cancelled, until_waiting


def reassign(after, *users):
    return {
        "after": after,
        "actions": [{"type": "reassign", "to": [{"kind": "user", "id": u}]} for u in users],
    }


def ticket(*levels, **keys):
    return chain(node("ticket", "desk.ticket", escalations=list(levels), **keys))


@pytest.fixture
def desk(app):
    @app.step("desk.ticket")
    async def handler(ctx):
        return Wait(event="closed")

    handler.resume(lambda ctx, signal: signal.payload)
    return handler


async def due(instance):
    """Return when the next level is due."""

    async def next_level():
        waiting_for = (await instance.describe()).waiting_for
        return next((part.due_at for part in waiting_for if part.kind == "escalation"), None)

    return await until(next_level)


async def test_each_level_counts_from_the_one_before_and_has_its_own_keys(desk, launch, skip_time):
    calls = []
    desk.reassign(lambda ctx, users: calls.append((users, ctx.idempotency_key, ctx.original_key)))
    instance = await launch(
        ticket(reassign("PT1H", "bo", "cy"), reassign(ref("input"), "di")), "PT2H"
    )
    first = await due(instance)
    assert first - (await instance.describe()).started_at == timedelta(hours=1)

    await skip_time(timedelta(hours=10))
    await until(lambda: len(calls) == 2)
    fired = next(event.at for event in await instance.history() if event.type == "escalated")
    assert await due(instance) == fired + timedelta(hours=2)
    await skip_time(timedelta(hours=2))
    await until(lambda: len(calls) == 3)
    await instance.signal("closed", "solved")

    assert await instance.result(30) == "solved"
    assert [users for users, *_ in calls] == [["bo"], ["cy"], ["di"]]
    assert len({key for _, key, _ in calls} | {original for *_, original in calls}) == 4
    assert [(step.type, step.phase, step.status) for step in await instance.steps()][1:5] == [
        ("desk.ticket", "run", "completed"),
        *[("reassign", "escalation", "completed")] * 3,
    ]


async def test_a_failing_action_is_retried_and_never_fails_the_step(desk, launch):
    attempts = []

    @desk.reassign
    async def flaky(ctx, users):
        attempts.append((*users, ctx.attempt))
        if users == ["bo"]:
            raise RuntimeError("no such desk")

    retry = {"max_attempts": 3, "backoff": [0.01]}
    instance = await launch(ticket(reassign(0.01, "bo"), reassign(0.01, "cy"), retry=retry))
    await until(lambda: len(attempts) == 4)
    await instance.signal("closed", "solved")

    assert await instance.result(30) == "solved"
    assert sorted(attempts) == [("bo", 1), ("bo", 2), ("bo", 3), ("cy", 1)]


async def test_the_wait_still_hears_while_an_action_backs_off(desk, launch, db):
    tried = []
    desk.reassign(lambda ctx: tried.append(1) or 1 / 0)
    instance = await launch(
        ticket(reassign(0.01, "bo"), reassign("P1D", "cy"), retry={"backoff": [3600]})
    )
    await until(lambda: tried)
    await instance.signal("closed", "solved")

    assert await instance.result(30) == "solved"
    assert (tried, await db.fetchval("SELECT count(*) FROM waits")) == ([1], 0)


async def test_a_cancel_in_mid_action_still_cleans_up_the_visit(desk, launch):
    running, cleaned = asyncio.Event(), []
    desk.cancel(lambda ctx: cleaned.append(ctx.node))

    @desk.reassign
    async def hang(ctx):
        running.set()
        await asyncio.Event().wait()

    instance = await launch(ticket(reassign(0.01, "bo")))
    await running.wait()
    await instance.cancel()
    await until_cancelled(instance)
    assert cleaned == ["ticket"]


async def test_escalations_are_armed_again_after_a_failed_resume_is_retried(desk, launch, env):
    reassigned = []
    desk.reassign(lambda ctx, users: reassigned.extend(users))

    @desk.resume
    async def resume(ctx):
        if ctx.attempt == 1:
            raise Fail("broken")
        return Wait(event="closed")

    instance = await launch(ticket(reassign("PT1H", "bo")))
    await instance.signal("closed")
    await failure_of(instance)
    await instance.retry()
    await env.advance("1h")
    assert reassigned == ["bo"]


async def test_an_escalation_of_a_built_in_wait_starts_a_workflow_if_it_may(app, client, launch):
    asked = []
    app.authorizer(lambda ability: asked.append(ability) or len(asked) > 1)
    await client.publish("page", chain(node("a", "set"), output=ref("input")))
    actions = [{"type": "start_workflow", "definition": "page", "input": {"n": n}} for n in (1, 2)]
    level = {"after": 0.01, "actions": actions}
    instance = await launch(chain(node("w", "wait", {"event": "go"}, escalations=[level])))

    (child,) = await until(lambda: client.instances(parent=instance.id))
    assert await client.instance(child.id).result(30) == {"n": 2}
    await until_waiting(instance)
    assert (await instance.steps())[2].error.code == "authorization_denied"
