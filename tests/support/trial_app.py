"""The app that worker processes serve in tests. Its handlers report to a `Trial`."""

import asyncio
import logging
import os
import signal
import threading
import time
from contextlib import suppress

from opentelemetry import trace

from durable import App
from durable.errors import LeaseLost
from tests.support.trial import Trial

APP = f"{__name__}:app"

app = App()
tracer = trace.get_tracer("shop")
running = set()


async def reach(ctx, config, point, **facts):
    """Note a point, and stay there until released if the config's `hold` names it."""
    Trial().note(ctx, point, **facts)
    if config.get("hold") == point:
        await Trial().released(ctx.attempt)


async def add_entry(ctx, db):
    ledger = f"{os.environ['DURABLE_SCHEMA']}.ledger"
    await db.execute(f"INSERT INTO {ledger} VALUES ($1, $2)", ctx.instance_id, ctx.attempt)


@app.step("trial.work", retry={"max_attempts": 1})
async def work(ctx, config: dict):
    """It has no retry to spend, so an instance that loses one fails."""
    try:
        await reach(ctx, config, "began")
    finally:
        Trial().note(ctx, "left")
    return {"attempt": ctx.attempt, "echo": config.get("echo")}


@app.step("trial.book", retry={"max_attempts": 1})
async def book(ctx, config: dict):
    async def insert(db):
        await add_entry(ctx, db)
        await reach(ctx, config, "inside once")
        return ctx.attempt

    await reach(ctx, config, "before once")
    booked_by = await ctx.once("book", insert)
    await reach(ctx, config, "after once")
    return {"attempt": ctx.attempt, "booked_by": booked_by}


@app.step("trial.freeze", retry={"max_attempts": 1})
async def freeze(ctx, config: dict):
    """The first attempt stops its process, and on waking acts before its worker can notice."""
    Trial().note(ctx, "began")
    if ctx.attempt > 1:
        await Trial().released(ctx.attempt)
        return "successor"
    signal.raise_signal(signal.SIGSTOP)
    if config["then"] == "return":
        return "sleeper"

    async def insert(db):
        await add_entry(ctx, db)

    async def record():
        try:
            await (ctx.once("book", insert) if config["then"] == "once" else ctx.progress("stale"))
        except LeaseLost:
            Trial().note(ctx, "tried", refused=True)
        else:
            Trial().note(ctx, "tried", refused=False)

    return await asyncio.shield(record())


@app.step("trial.look")
async def look(ctx, config: dict):
    """Returns which nodes another connection sees as completed."""
    steps = await ctx.client.instance(ctx.instance_id).steps()
    return [step.node for step in steps if step.status == "completed"]


@app.step("trial.stubborn")
async def stubborn(ctx):
    Trial().note(ctx, "began")
    while True:
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()


@app.step("trial.stuck")
def stuck(ctx):
    forever = threading.Thread(target=threading.Event().wait, daemon=False)
    forever.start()
    Trial().note(ctx, "began")
    forever.join()


@app.step("trial.block")
async def block(ctx, config: dict):
    Trial().note(ctx, "blocking")
    time.sleep(config["seconds"])  # noqa: ASYNC251


@app.step("trial.kill")
async def kill(ctx):
    await asyncio.sleep(0.05)
    Trial().note(ctx, "killing", neighbours=len(running))
    signal.raise_signal(signal.SIGKILL)


@app.step("trial.neighbour", retry={"max_attempts": 1})
async def neighbour(ctx):
    running.add(ctx.instance_id)
    await asyncio.sleep(0.3)
    running.remove(ctx.instance_id)
    return "finished"


@app.step("trial.mail", queue="mail")
async def mail(ctx):
    return os.getpid()


@app.step("trial.log")
async def log(ctx, config: dict):
    ctx.logger.info("Heard %s", config["text"], extra={"said": config["text"]})
    logging.getLogger("library").info("Connecting.")


@app.step("trial.start")
async def start(ctx, config: dict):
    return (await ctx.client.start(config["key"])).id


@app.step("trial.traced")
async def traced(ctx, config: dict):
    with tracer.start_as_current_span("query"):
        return config


@app.step("trial.traced_thread")
def traced_thread(ctx, config: dict):
    with tracer.start_as_current_span("render"):
        pass
    if ctx.attempt == 1:
        raise RuntimeError(str(config))
    return config


async def _broken_lifespan():
    raise RuntimeError("the cache is away")
    yield


async def _slow_lifespan():
    try:
        print("Warming up.", flush=True)
        await asyncio.Event().wait()
        yield
    finally:
        print("Cooled down.", flush=True)


async def _traced_lifespan():
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
    trace.set_tracer_provider(provider)
    yield


self_traced = App(lifespan=_traced_lifespan)
broken = App(lifespan=_broken_lifespan)
slow = App(lifespan=_slow_lifespan)
empty = App()


@app.step("trial.echo")
async def echo(ctx, config: dict):
    return config["n"]


@app.step("trial.enter", retry={"max_attempts": 1})
async def enter(ctx, config: dict):
    """Writes a named entry exactly once. Its first attempt never gets past the `hold` point."""

    async def pass_by(point):
        if config["hold"] == point and ctx.attempt == 1:
            Trial().note(ctx, "held")
            await asyncio.Future()

    async def insert(db):
        table = f"{os.environ['DURABLE_SCHEMA']}.entries"
        statement = f"INSERT INTO {table} (instance, entry) VALUES ($1, $2)"
        await db.execute(statement, ctx.instance_id, config["entry"])
        await pass_by("inside once")

    await pass_by("before once")
    await ctx.once("enter", insert)
    await pass_by("after once")
