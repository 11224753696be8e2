"""The `Worker` that another program embeds."""

import asyncio

import anyio
import pytest

from durable import App
from durable.errors import ConfigurationError, SchemaMismatch
from durable_worker import Worker
from tests.support.graphs import node
from tests.support.waiting import until


@pytest.fixture
def story():
    return []


@pytest.fixture
def app(story):
    async def lifespan():
        story.append("entered")
        try:
            yield "pool"
        finally:
            story.append("left")

    app = App(lifespan=lifespan)

    @app.step("shop.deps")
    async def deps(ctx):
        return ctx.deps

    @app.step("shop.hang")
    async def hang(ctx):
        story.append("began")
        try:
            await asyncio.Event().wait()
        finally:
            story.append("interrupted")

    return app


@pytest.fixture
def worker(app, url, schema):
    return Worker(app, url, schema=schema, grace=0.05)


async def test_the_lifespan_is_entered_and_left_once_around_all_steps(worker, begin, story):
    async with worker:
        assert worker.healthy
        for _ in range(3):
            assert await (await begin(node("step", "shop.deps"))).result(30) == "pool"
        assert story == ["entered"]
    assert story == ["entered", "left"]
    assert not worker.healthy


async def test_an_error_in_the_block_passes_through_unwrapped_and_no_task_is_left(worker, story):
    tasks = asyncio.all_tasks()
    with pytest.raises(KeyError):
        async with worker:
            raise KeyError("mine")
    assert story == ["entered", "left"]
    await until(lambda: asyncio.all_tasks() <= tasks)


async def test_a_failure_to_start_passes_through_unwrapped(app, url, schema, story):
    with pytest.raises(SchemaMismatch):
        async with Worker(app, url, schema=schema, migrate=False):
            pass
    assert story == []


async def test_a_worker_cannot_be_entered_while_it_runs(worker, story):
    async with worker:
        with pytest.raises(ConfigurationError, match="already running"):
            await worker.__aenter__()
    assert story == ["entered", "left"]


@pytest.mark.parametrize("how", ["task", "scope"])
async def test_cancelling_the_host_stops_the_worker_in_good_order(how, worker, begin, story, db):
    scope = anyio.CancelScope()

    async def host():
        with scope:
            async with worker:
                await asyncio.Event().wait()

    instance = await begin(node("step", "shop.hang"))
    task = asyncio.create_task(host())
    await until(lambda: "began" in story)
    (task if how == "task" else scope).cancel()
    await asyncio.wait([task])

    assert story == ["entered", "began", "interrupted", "left"]
    assert task.cancelled() == (how == "task")
    assert (await instance.steps())[1].error.code == "shutdown"
    assert await db.fetch("SELECT FROM workers") == []
