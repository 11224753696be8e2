import asyncio
from types import SimpleNamespace

import asyncpg
import pytest

from durable import App, ConfigurationError, Graph, InstanceCancelled, InvalidInput
from durable.testing import Environment

SCHEMAS = "SELECT count(*) FROM pg_namespace WHERE starts_with(nspname, $1)"


async def test_its_schemas_go_with_it_and_the_apps_tables_hide_behind_none_of_the_engines(url):
    async def log(ctx):
        return await ctx.once("log", lambda db: db.fetchval("SELECT note FROM events"))

    g = Graph()
    g.end(g.step("t.log").output)
    outside = await asyncpg.connect(url)
    async with Environment(url=url) as env:
        await env.db.execute("CREATE TABLE events AS SELECT 'mine' AS note")
        env.stub("t.log", log)
        await env.client.publish("flow", g)
        assert await env.client.run("flow") == "mine"
        assert await outside.fetchval("SELECT to_regclass('events')") is None
        assert await outside.fetchval(SCHEMAS, env.schema) == 2
    assert await outside.fetchval(SCHEMAS, env.schema) == 0
    await outside.close()
    with pytest.raises(ConfigurationError, match="async with"):
        await env.run_until_idle()


async def test_the_search_path_and_options_of_a_url_are_kept(url):
    url += f"{'&' if '?' in url else '?'}search_path=a,%22b%20c%22&options=-cwork_mem%3D5MB"
    async with Environment(url=url) as env:
        assert await env.db.fetchval("SHOW search_path") == f'{env.schema}_app,a,"b c"'
        assert await env.db.fetchval("SHOW work_mem") == "5MB"


@pytest.mark.parametrize(("given", "entered"), [(None, ["in", "out"]), ("fake", [])])
async def test_the_lifespan_is_entered_unless_the_test_gives_deps(url, g, given, entered):
    log = []

    async def lifespan():
        log.append("in")
        yield "real"
        log.append("out")

    app = App(lifespan=lifespan)
    g.end(g.step(app.step("t.deps")(lambda ctx: ctx.deps)).output)
    async with Environment(app, url) as env:
        env.deps = given
        await env.client.publish("flow", g)
        assert await env.client.run("flow") == env.deps == (given or "real")
        env.deps = "another"
        assert await env.client.run("flow") == "another"
    assert log == entered


async def test_an_app_with_a_codec_runs(url, g):
    codec = SimpleNamespace(name="reversed", encode=lambda b: b[::-1], decode=lambda b: b[::-1])
    g.delay("1d")
    g.end(g.input)
    async with Environment(App(codec=codec), url) as env:
        await env.client.publish("flow", g)
        assert await env.client.run("flow", "secret") == "secret"


async def test_instances_run_one_at_a_time_by_priority_and_then_in_order(app, env, g, start):
    order = []
    app.step("t.note")(lambda ctx: order.append(ctx.input["item"]))
    child = Graph()
    child.step("t.note")
    g.map(child, g.input, concurrency=25)
    await start(g, list(range(60)))
    await start(g, ["urgent"], priority=1)
    await env.run_until_idle()
    assert order == ["urgent", *range(60)]


async def test_a_handler_a_listener_and_several_callers_may_wait_for_results(app, env, g):
    told = []

    @app.step("t.call")
    async def call(ctx):
        return await asyncio.gather(*(ctx.client.run("echo", ctx.input + n) for n in (1, 2)))

    @app.on("instance.completed")
    async def listener(event):
        if event.definition == "flow":
            told.append(await env.client.run("echo", "told"))

    echo = Graph()
    echo.end(echo.input)
    g.end(g.step(call).output)
    await env.client.publish("echo", echo)
    await env.client.publish("flow", g)
    results = await asyncio.gather(*(env.client.run("flow", n) for n in (10, 20)))
    assert (results, told) == ([[11, 12], [21, 22]], ["told", "told"])


async def test_a_running_handler_can_be_cancelled(env, g, start):
    running = asyncio.Event()

    async def hang():
        running.set()
        await asyncio.Event().wait()

    env.stub("t.hang", hang)
    g.step("t.hang")
    instance = await start(g)
    driving = asyncio.create_task(env.run_until_idle())
    await running.wait()
    driving.cancel()
    await instance.cancel()
    with pytest.raises(InstanceCancelled):
        await instance.result()


async def test_work_that_an_open_transaction_holds_is_done_after_it(env, g, start):
    g.delay("1h")
    instance = await start(g)
    await env.run_until_idle()
    async with env.db.acquire() as conn, conn.transaction():
        await conn.execute(f"SELECT FROM {env.schema}.queue FOR UPDATE")
        await env.advance("2h")
        await env.assert_status(instance, "waiting")
    await env.assert_status(instance, "completed")


async def test_a_paused_owners_work_waits(env, g):
    g.end()
    await env.client.publish("flow", g)
    await env.client.owners.pause("acme")
    instance = await env.client.for_owner("acme").start("flow")
    await env.assert_status(instance, "running")
    await env.client.owners.resume("acme")
    await env.assert_status(instance, "completed")


@pytest.fixture
async def stuck(env, g, start):
    env.stub("t.step", None, ConnectionError("no route"))
    g.step("t.step").named("book")
    g.step("t.step").named("pay").retry(backoff=["1d"])
    instance = await start(g)
    await env.advance("1d")
    return instance


async def test_a_path_may_leave_stretches_out(env, stuck):
    assert await env.path(stuck) == ["start", "book", "pay"]
    for nodes in (["start", "book", "pay"], [..., "pay"], ["start", ..., "book", ...]):
        await env.assert_path(stuck, *nodes)
    for nodes, message in (
        (["start", "book"], 'After "book" came "pay", where nothing more was expected'),
        ([..., "pay", "end"], 'After "pay" came nothing, where "end" was expected'),
        (["book", ...], 'At the start came "start", where "book" was expected'),
        (["start", ..., "ship", ...], 'After "start" there is no "ship"'),
    ):
        with pytest.raises(AssertionError, match=message):
            await env.assert_path(stuck, *nodes)
    with pytest.raises(InvalidInput, match="each an argument"):
        await env.assert_path(stuck, ["start"])


async def test_a_wrong_status_tells_the_instances_story(env, stuck):
    with pytest.raises(AssertionError) as failed:
        await env.assert_status(stuck, "completed")
    expected, found, *_, last = str(failed.value).splitlines()
    assert expected == "Expected the instance to be completed."
    assert found.startswith('It is waiting at "pay". It is waiting for the retry at')
    assert last.strip() == (
        "1 day, 0:00:00  pay, attempt 2: failed, exception: ConnectionError: no route"
    )
    for wrong in ({"node": "book"}, {"code": "exception"}):
        with pytest.raises(AssertionError):
            await env.assert_status(stuck, "waiting", **wrong)
    with pytest.raises(InvalidInput, match='Did you mean "completed"'):
        await env.assert_status(stuck, "complete")
