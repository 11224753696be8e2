from decimal import Decimal
from unittest.mock import AsyncMock, Mock

import pytest
from pydantic import BaseModel

from durable import ConfigurationError, Done, Fail, InvalidGraph, Retry, Wait


class Charge(BaseModel):
    amount: Decimal


@pytest.fixture
def real(app, g):
    """The calls of a real step type, with which `g` begins."""
    calls = []

    @app.step("t.charge", outcomes=["paid", "declined"], retry={"max_attempts": 2})
    async def charge(ctx, config: Charge):
        calls.append("handler")
        return Done("paid")

    charge.cancel(lambda ctx: calls.append("hook"))
    payment = g.step(charge, amount=g.input).named("charge")
    with payment.on("declined"):
        g.fail("Declined.")
    g.end(payment.output)
    return calls


async def test_a_stub_keeps_the_real_config_model_and_retries_but_no_hook(env, g, start, real):
    stub = env.stub("t.charge", Retry("busy"))
    tried, refused = await start(g, "19.90"), await start(g, "a lot")
    await env.advance("1h")
    await env.assert_status(tried, "failed", code="busy")
    await env.assert_status(refused, "failed", code="invalid_config")
    assert (stub.calls, real) == ([Charge(amount="19.90")] * 2, [])


async def test_a_stub_may_be_any_callable_and_replaces_the_one_before(app, env, g, start, real):
    def as_json(ctx, config: dict):
        return Done("paid", config["amount"])

    before = dict(app.step_types)
    for answer in (
        as_json,
        lambda ctx, config: Done("paid", config.amount),
        lambda ctx: Done("paid", ctx.input),
        lambda: Done("paid", "5"),
        Mock(return_value=Done("paid", "5")),
        AsyncMock(return_value=Done("paid", "5")),
    ):
        env.stub("t.charge", answer)
        assert await (await start(g, "5")).result() == "5"
    assert (real, app.step_types) == ([], before)


async def test_a_step_type_that_the_app_lacks_can_be_stubbed_and_can_wait(app, env, g, start):
    ticket = g.step("desk.ticket")
    with ticket.on("solved"):
        g.end(ticket.output)
    with pytest.raises(InvalidGraph, match=r"desk\.ticket"):
        await start(g)
    stub = env.stub("desk.ticket", Wait(event="closed"), outcomes=["solved"])
    stub.resume(lambda ctx, signal: Done("solved", signal.payload))
    instance = await start(g)
    await instance.signal("closed", "rebooted")
    assert (await instance.result(), dict(app.step_types)) == ("rebooted", {})


async def test_built_in_steps_can_be_stubbed_even_with_no_notifier(app, env, g, start):
    notify = env.stub("notify")
    env.stub("approval", Done("approved"))
    with g.approval("u1").on("rejected"):
        g.fail("No.")
    with g.delay("2d").escalate(after="1d"):
        g.notify("halfway", "u2")
    g.notify("done", "u1")
    await (await start(g)).result()
    assert [call.notification for call in notify.calls] == ["halfway", "done"]
    assert app.registry.notifier is None


async def test_a_stubs_failed_assertion_reaches_the_test(env, g, start, real):
    def picky(ctx, config):
        assert config.amount == 6

    env.stub("t.charge", picky, Fail("never"))
    await start(g, 5)
    with pytest.raises(AssertionError, match="== 6"):
        await env.run_until_idle()


async def test_what_cannot_be_stubbed_is_refused(env, real):
    with pytest.raises(ConfigurationError, match="no handler"):
        env.stub("condition", True)
    with pytest.raises(ConfigurationError, match="outcomes of its own"):
        env.stub("t.charge", outcomes=["paid"])
    with pytest.raises(ConfigurationError, match="words joined by dots"):
        env.stub("charge")
