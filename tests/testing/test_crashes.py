import pytest

from durable import Fail, Graph, Retry
from durable.testing import Environment


@pytest.fixture
async def effects(app, env):
    """Registers "t.pay", and lists the keys that it sent out. It writes `ledger` through `once`."""
    sent = []
    await env.db.execute("CREATE TABLE ledger (key text)")

    @app.step("t.pay")
    async def pay(ctx):
        key = ctx.idempotency_key.partition(":")[2]
        sent.append(key)
        await ctx.once("book", lambda db: db.execute("INSERT INTO ledger VALUES ($1)", key))

    return sent


async def ledger(env):
    return [key for (key,) in await env.db.fetch("SELECT key FROM ledger")]


async def test_a_crash_repeats_the_handler_and_not_its_once(env, g, start, effects):
    g.step("t.pay").named("a").retry(max_attempts=1)
    g.step("t.pay").named("b")
    env.crash_after("a")
    instance = await start(g)
    await env.assert_status(instance, "completed")
    assert (effects, await ledger(env)) == (["a:1", "a:1", "b:1"], ["a:1", "b:1"])
    lost = (await instance.steps())[1]
    assert (lost.status, lost.error.code) == ("interrupted", "lease_expired")


async def test_a_compensation_can_crash(env, g, start, effects):
    with g.step("t.pay").named("a").compensate():
        g.step("t.pay")
    g.fail("No.").named("no")
    env.crash_after("a", phase="compensate", times=2)
    await env.assert_path(await start(g), "start", "a", "no", "undo a")
    assert effects == ["a:1", *["a:1:compensate"] * 3]
    assert await ledger(env) == ["a:1", "a:1:compensate"]


async def test_a_step_that_keeps_crashing_fails_as_it_would_live(env, g, start, effects):
    g.step("t.pay").named("a")
    env.crash_after("a", times=5)
    await env.assert_status(await start(g), "failed", code="lease_expired")


async def test_a_crash_that_never_came_fails_the_test(url, g):
    async def misspell():
        async with Environment(url=url) as env:
            env.stub("t.charge")
            env.crash_after("chrage")
            await env.client.publish("flow", g)
            await env.client.run("flow")

    g.step("t.charge")
    with pytest.raises(AssertionError, match=r'never happened.*Did you mean "charge"'):
        await misspell()


@pytest.mark.durable(twice=True)
async def test_twice_repeats_every_call_and_changes_nothing_else(app, env, g, start, effects):
    notices = []
    app.notifier(lambda notification: notices.append(notification.idempotency_key))
    flaky = env.stub("t.flaky", Retry("busy"), None, Fail("broken"))
    item = Graph()
    with item.step("t.pay").named("a").compensate():
        item.step("t.pay")
    g.map(item, [1])
    g.step("t.flaky").retry(max_attempts=2)
    with g.approval("u1").on("rejected"):
        g.notify("rejected", "u1")
    g.step("t.flaky")
    instance = await start(g)
    await env.advance("1m")
    (request,) = await env.client.approvals.pending(user="u1")
    await env.client.approvals.decide(request.id, user="u1", approve=False)

    await env.assert_status(instance, "failed", code="broken")
    assert effects == ["a:1", "a:1", "a:1:compensate", "a:1:compensate"]
    assert await ledger(env) == ["a:1", "a:1:compensate"]
    assert (len(flaky.calls), len(notices), len(set(notices))) == (6, 2, 1)
