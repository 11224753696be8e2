from datetime import UTC, datetime, timedelta

import pytest

from durable import Done, Graph, InvalidInput, Rate, ResultTimeout, Retry

pytestmark = pytest.mark.durable(now="2030-01-31T09:00Z")

T0 = datetime(2030, 1, 31, 9, tzinfo=UTC)
DAY, HOUR = timedelta(days=1), timedelta(hours=1)


@pytest.fixture
def times(app):
    """When each call of "t.note" happened, counted from the start."""
    times = []
    app.step("t.note")(lambda ctx: times.append(ctx.now() - T0))
    return times


async def test_nothing_moves_until_the_test_says_so(env, g, start, times):
    g.step("t.note")
    g.delay(0.001)
    g.step("t.note")
    instance = await start(g)
    assert ((await instance.describe()).status, times) == ("running", [])
    await env.assert_status(instance, "waiting")
    assert (await env.now(), len(times)) == (T0, 1)


async def test_deadlines_chain_and_each_is_met_at_its_own_time(env, g, start, times):
    with g.loop(5):
        g.delay("1d")
        g.step("t.note")
    await start(g)
    await env.advance(3 * DAY)
    assert times == [DAY, 2 * DAY, 3 * DAY]
    await env.advance(DAY - timedelta.resolution)
    assert len(times) == 3
    await env.advance("2030-03-01")
    assert (times[3:], await env.now()) == ([4 * DAY, 5 * DAY], datetime(2030, 3, 1, tzinfo=UTC))


async def test_default_retries_have_no_jitter(env, g, start):
    env.stub("t.flaky", ConnectionError)
    g.step("t.flaky")
    instance = await start(g)
    await env.advance(15)
    began = [(run.started_at - T0).total_seconds() for run in (await instance.steps())[1:]]
    assert began == [0, 1, 3, 7, 15]


async def test_escalations_count_from_one_another_until_the_instance_times_out(app, env, start):
    sent = []
    app.notifier(lambda notification: sent.append(notification.name))
    g = Graph(timeout="10d")
    sign = g.approval("u1")
    for name, after in (("reminder", "1d"), ("warning", "2 business_days")):
        with sign.escalate(after=after):
            g.notify(name, "u1")
    with sign.on("rejected"):
        g.fail("No.")
    instance = await start(g)
    await env.advance("P1M")
    await env.assert_status(instance, "failed", code="instance_timeout")
    fired = [event.at - T0 for event in await instance.history() if event.type == "escalated"]
    assert (sent, fired) == (["reminder", "warning"], [DAY, 5 * DAY])  # It began on a Thursday.
    assert (await instance.describe()).ended_at == T0 + 10 * DAY


async def test_a_schedule_fires_at_every_slot(env, g, times):
    g.on_schedule("0 6 * * *")
    g.step("t.note")
    await env.client.publish("flow", g)
    await env.advance("3d")
    assert times == [days * DAY - 3 * HOUR for days in (1, 2, 3)]


async def test_a_debounce_starts_once_after_the_last_event(env, g, times):
    g.on_event("edited", debounce="1h")
    g.step("t.note")
    g.end(g.trigger.payload)
    await env.client.publish("flow", g)
    for number in range(3):
        await env.client.emit("edited", number)
        await env.advance("30m")
    await env.advance("1d")
    (started,) = await env.client.instances()
    assert await env.client.instance(started.id).result() == 2
    assert times == [2 * HOUR + 2 * timedelta.resolution]


async def test_a_rate_lets_work_through_as_its_window_slides(app, env, g):
    calls = []
    app.step("t.call", rate=Rate(2, per="1h"))(
        lambda ctx: calls.append((ctx.input, ctx.now() - T0))
    )
    g.step("t.call")
    await env.client.publish("flow", g)
    await env.client.start_many("flow", range(5))
    await env.advance("1d")
    assert calls == [(n, n // 2 * HOUR) for n in range(5)]


async def test_delayed_starts_take_turns_at_a_concurrency_key(env, g, start, times):
    g.limit_concurrency(1)
    g.step("t.note")
    g.delay("1d")
    await start(g, delay="2h")
    await start(g, delay="1h")
    await env.advance("1w")
    assert times == [HOUR, DAY + HOUR]


async def test_a_condition_is_polled(env, g, start, times):
    g.wait_until(g.now.is_after("2030-01-31T11:30:00Z"), poll="1h")
    g.step("t.note")
    await start(g)
    await env.advance("1d")
    assert times == [3 * HOUR]


async def test_listeners_hear_in_order_and_one_that_fails_hears_again_later(app, env, g, start):
    heard = []

    def listener(event):
        heard.append(event.node or event.name)
        if len(heard) == 1:
            raise ConnectionError

    for name in ("instance.started", "step.completed", "instance.completed"):
        app.on(name)(listener)
    env.stub("t.step")
    for name in "abcdef":
        g.step("t.step").named(name)
    g.end().named("end")
    await start(g)
    await env.run_until_idle()
    assert heard == ["instance.started", *"abcdef", "end"]
    await env.advance("1s")
    assert heard[8:] == ["instance.started"]


async def test_events_keep_their_order_though_the_clock_stands_still(env, g, start):
    g.wait("paid", correlation="A1")
    await env.client.emit("paid", "before the start", correlation="A1")
    instance = await start(g)
    await env.assert_status(instance, "waiting")
    await env.client.emit("paid", correlation="A1")
    await env.assert_status(instance, "completed")


async def test_a_handlers_event_is_older_than_the_wait_after_it(env, g, start):
    async def announce(ctx):
        await ctx.client.emit("ping")

    env.stub("t.announce", announce)
    with g.loop(2):
        g.step("t.announce")
        with g.wait("ping", timeout="1d").on("received"):
            g.fail("It heard an event with no address from before it was open.")
    instance = await start(g)
    await env.advance("2d")  # The two ticks do not put the second timeout out of reach.
    await env.assert_status(instance, "completed")


async def test_the_clock_does_not_go_back(env):
    for by in ("-1d", "2029-01-01", -0.5):
        with pytest.raises(InvalidInput, match="cannot go back"):
            await env.advance(by)


@pytest.mark.parametrize("inline", [False, True])
async def test_waiting_for_a_result_skips_just_as_far_as_it_must(env, g, inline):
    env.stub("t.charge", Retry("busy", after="1h"), Done("next", 7))
    charge = g.step("t.charge")
    g.delay("30d")
    g.end(charge.output)
    await env.client.publish("flow", g)
    assert await env.client.run("flow", inline=inline) == 7
    assert await env.now() == T0 + 30 * DAY + HOUR


async def test_the_timeout_of_a_result_is_in_skipped_time(env, g, start):
    g.delay("2d")
    with pytest.raises(ResultTimeout, match="waiting for the timer"):
        await (await start(g)).result("1d")
    assert await env.now() == T0 + DAY


async def test_a_result_that_time_cannot_bring_is_an_error(env, g, start):
    g.wait("paid")
    with pytest.raises(ResultTimeout, match=r'(?s)will not end.*the event "paid"'):
        await (await start(g)).result()


async def test_a_result_is_not_waited_for_through_endless_deadlines(env, g, start, monkeypatch):
    monkeypatch.setattr("durable.testing.environment._MOST_SKIPS", 10)
    g.wait_until(g.input.ready.is_true())
    with pytest.raises(ResultTimeout, match="not ended after 10 deadlines"):
        await (await start(g, {"ready": False})).result()
