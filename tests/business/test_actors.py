import pytest

from durable import App, InvalidInput
from tests.support.graphs import chain, node
from tests.support.waiting import failure_of, until_waiting

FLOW = chain(
    node("first", "shop.pay"),
    node("go", "wait", {"event": "go"}),
    node("second", "shop.pay"),
    actor="on_behalf_of",
)


async def test_a_permission_withdrawn_in_mid_run_holds(app, client, start_worker):
    allowed, asked, ran, cleaned = {"ana"}, [], [], []
    pay = app.step("shop.pay", ability="pay")(lambda ctx: ran.append(ctx.actor))
    pay.cancel(lambda ctx: cleaned.append(ctx.node))

    @app.authorizer
    async def may(actor, owner, ability, subject, node):
        asked.append((actor, owner, ability, subject, node))
        return actor in allowed

    await client.publish("flow", FLOW)
    await start_worker()
    with pytest.raises(InvalidInput, match="on behalf of a user"):
        await client.start("flow")
    instance = await client.for_owner("acme").start("flow", by="ana")
    await until_waiting(instance)
    allowed.clear()
    await instance.signal("go")

    assert (await failure_of(instance)).code == "authorization_denied"
    assert asked == [("ana", "acme", "pay", None, node) for node in ("first", "second")]
    assert (ran, cleaned) == (["ana"], ["second"])


@pytest.mark.parametrize(("answer", "code"), [("no", "exception"), (None, "adapter_missing")])
async def test_nothing_runs_without_a_plain_yes(app, client, start_worker, answer, code):
    ran, served = [], App()
    served.step("shop.pay", retry={"max_attempts": 1})(lambda ctx: ran.append(1))
    app.include(served)
    app.authorizer(lambda: answer)
    await client.publish("flow", FLOW)
    await start_worker(app if answer else served)

    assert (await failure_of(await client.start("flow", by="ana"))).code == code
    assert ran == []
