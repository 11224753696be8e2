import asyncio
from contextlib import suppress
from datetime import timedelta
from itertools import product

import pytest

from durable import App, Fail, NotRetryable, Retry, Wait
from tests.support.graphs import chain, node
from tests.support.waiting import failure_of, until, until_cancelled, until_waiting

FLOW = chain(node("a", "t.hold"), node("b", "t.later"), timeout="P1D")


async def name(db, text):
    return text


@pytest.fixture
def log(app):
    """What the steps of FLOW did. The input says how the first one behaves."""
    log = []

    @app.step("t.hold")
    async def hold(ctx):
        await ctx.once("x", lambda db: name(db, "taken"))
        log.append("began")
        match ctx.input:
            case "running":
                await asyncio.Event().wait()
            case "stubborn":
                with suppress(asyncio.CancelledError):
                    await asyncio.Event().wait()
                return "finished anyway"
            case "parked":
                return Wait(event="never", state="job")
            case "backoff":
                raise Retry("busy", after="P2D")
        raise Fail("broken")

    hold.resume(lambda ctx: None)

    @hold.cancel
    async def release(ctx, config, state):
        assert ctx.idempotency_key != ctx.original_key == f"{ctx.instance_id}:a:1"
        own = await ctx.once("x", lambda db: name(db, "released"))
        log.append((await ctx.recall("x", original=True), own, state))

    app.step("t.later")(lambda ctx: log.append("later"))
    return log


@pytest.mark.parametrize(
    ("stage", "how"),
    [("running", "cancel"), *product(["parked", "backoff"], ["cancel", "timeout"])],
)
async def test_an_abandoned_visit_is_cleaned_up(launch, log, skip_time, stage, how):
    instance = await launch(FLOW, stage)
    await (until(lambda: log) if stage == "running" else until_waiting(instance))
    if how == "cancel":
        assert await instance.cancel("no\0more")
        await instance.cancel("again")
        assert (await until_cancelled(instance)).reason == "no\0more"
        assert not await instance.cancel()
    else:
        await skip_time(timedelta(days=1))
        assert (await failure_of(instance)).code == "instance_timeout"
    assert log == ["began", ("taken", "released", "job" if stage == "parked" else None)]


async def test_the_instance_timeout_interrupts_a_running_handler(launch, log):
    seconds = 0.2
    while "began" not in log:  # On a slow machine, the time may be up before the handler begins.
        log.clear()
        instance = await launch(FLOW | {"settings": {"timeout": seconds}}, "running")
        assert (await failure_of(instance)).code == "instance_timeout"
        seconds *= 2
    assert log == ["began", ("taken", "released", None)]


async def test_a_visit_that_threw_after_once_is_cleaned_up(launch, log):
    instance = await launch(FLOW, "failing")
    assert (await failure_of(instance)).code == "broken"
    assert log == ["began", ("taken", "released", None)]
    assert (await instance.history())[-2].effects


async def test_a_swallowed_cancellation_keeps_its_result_and_runs_no_later_step(launch, log):
    instance = await launch(FLOW, "stubborn")
    await until(lambda: log)
    await instance.cancel()
    await until_cancelled(instance)
    assert (log, (await instance.steps())[-1].output) == (["began"], "finished anyway")


async def test_a_cancel_before_the_first_step_runs_nothing(client, start_worker, log):
    await client.publish("flow", FLOW)
    instance = await client.start("flow")
    await instance.cancel()
    await start_worker()
    await until_cancelled(instance)
    assert log == []


@pytest.mark.parametrize("stage", ["running", "parked"])
async def test_terminate_runs_no_clean_up_and_leaves_no_live_rows(launch, log, db, stage):
    instance = await launch(FLOW, stage)
    await (until(lambda: log) if stage == "running" else until_waiting(instance))
    assert [await instance.terminate(), await instance.terminate()] == [True, False]
    await until_cancelled(instance)
    with pytest.raises(NotRetryable):
        await instance.retry()
    live = await db.fetch("SELECT FROM queue UNION ALL SELECT FROM waits")
    assert (log, live) == (["began"], [])


async def test_a_hook_that_keeps_failing_is_retried_and_then_lets_go(app, launch):
    step = app.step("t.a", retry={"max_attempts": 2, "backoff": [0]})(lambda ctx: Wait(event="e"))
    step.resume(lambda ctx: None)
    step.cancel(lambda ctx: 1 / 0)
    instance = await launch(chain(node("a", "t.a")))
    await until_waiting(instance)
    await instance.cancel()
    await until_cancelled(instance)
    assert [s.status for s in await instance.steps() if s.phase == "cancel"] == ["failed"] * 2


async def test_an_instance_times_out_though_no_worker_serves_its_step(launch, log, skip_time):
    instance = await launch(FLOW, app=App())
    await skip_time(timedelta(days=1))
    assert (await failure_of(instance)).code == "instance_timeout"
