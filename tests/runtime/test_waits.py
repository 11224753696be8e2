from datetime import UTC, datetime, timedelta

import pytest

from durable import Fail, Graph, Listen, Retry, Wait
from tests.support.graphs import chain, node, ref
from tests.support.waiting import failure_of

CALL = chain(node("a", "t.a"), retry={"backoff": [0]})
FAR = datetime(2100, 1, 1, tzinfo=UTC)


async def test_each_part_of_a_wait_resumes_it_and_a_resume_may_wait_again(app, launch, env):
    signals = []
    waits = [
        {"event": "never", "probe": True},
        {"event": "ping", "timeout": "1h"},
        {"events": {"no": "never", "yes": Listen("pong")}},
        {"until": timedelta(hours=1), "timeout": FAR},
        {"until": FAR, "timeout": 0},
    ]

    @app.step("t.a")
    async def handler(ctx):
        return Wait(**waits[0], state=0)

    @handler.resume
    async def resume(ctx, config, signal):
        signals.append((signal.kind, signal.key, signal.payload))
        done = signal.state + 1
        return Wait(**waits[done], state=done) if done < len(waits) else ctx.attempt

    instance = await launch(CALL)
    await instance.signal("pong", 2)
    await instance.signal("ping", 1)
    await env.advance("1h")
    assert await instance.result(30) == 1
    assert signals == [
        ("probe", None, None),
        ("event", "ping", 1),
        ("event", "yes", 2),
        ("timer", None, None),
        ("timeout", None, None),
    ]


async def test_a_timeout_of_zero_takes_a_signal_that_has_come_and_waits_for_no_other(launch, env):
    g = Graph()
    with g.loop(3), g.wait("steer", timeout=0).on("timed_out"):
        g.end(g.steps.loop.output.iteration)
    instance = await launch(g)
    await instance.signal("steer")
    assert await instance.result(30) == 2


async def test_a_retried_resume_gets_the_same_signal_and_key(app, launch):
    calls = []

    @app.step("t.a")
    async def handler(ctx):
        return Wait(event="ping", state=["mine"])

    @handler.resume
    def resume(ctx, signal):
        calls.append((ctx.idempotency_key, signal.payload.pop(), signal.state.pop()))
        if ctx.attempt < 3:
            raise Retry("soon") if ctx.attempt == 1 else Fail("never")

    instance = await launch(CALL)
    await instance.signal("ping", ["sent"])
    assert (await failure_of(instance)).code == "never"
    await instance.retry()
    await instance.result(30)
    assert calls == [(f"{instance.id}:a:1", "sent", "mine")] * 3


async def test_a_wait_that_makes_no_sense_fails_its_step_at_once(app, launch):
    cases = [
        (Wait(), "would never end"),
        (Wait(correlation="x"), "no event"),
        (Wait(events="ping"), "use `event`"),
        (Wait(event="a\0"), "NUL"),
        (Wait(timeout="soon"), "soon"),
        (Wait(timeout=1e300), "at most 1,000 years"),
        (Wait(probe=True, state=object()), "state is of type object"),
        (Wait(events={"k": Listen("e", since={"node": "b"})}), 'no node "b"'),
    ]
    app.step("t.a")(lambda ctx: cases[ctx.input][0]).resume(lambda ctx: None)
    app.step("t.bare")(lambda ctx: Wait(probe=True))
    for index, (_, message) in enumerate(cases):
        failure = await failure_of(await launch(CALL, index))
        assert failure.code == "invalid_output"
        assert message in failure.message
    assert ".resume" in (await failure_of(await launch(chain(node("a", "t.bare"))))).message


@pytest.mark.parametrize(
    "config",
    [{"for": "P2D"}, {"until": {"relative": "P2D"}}, {"until_field": "input", "offset": "P2D"}],
)
async def test_a_delay_sleeps_as_a_row_until_it_is_due(launch, db, env, config):
    now = await env.now()
    instance = await launch(chain(node("rest", "delay", config)), now)
    await env.advance("47h")
    assert await db.fetchval("SELECT worker_id IS NULL AND ready_at IS NULL FROM queue")
    assert await instance.result("1h") == {"due_at": (now + timedelta(days=2)).isoformat()}


async def test_a_null_correlation_fails_the_wait_instead_of_hearing_everything(launch):
    instance = await launch(chain(node("w", "wait", {"event": "e", "correlation": ref("input")})))
    assert (await failure_of(instance)).code == "invalid_config"
