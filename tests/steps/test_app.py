from __future__ import annotations

from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING

import pytest
from pydantic import BaseModel, ConfigDict, Field

from durable import App, ConfigurationError, Done, InvalidGraph, validate
from durable_worker import Worker
from tests.support.graphs import START, chain, graph, node, ref
from tests.support.waiting import failure_of

if TYPE_CHECKING:
    from durable import Context


class Charge(BaseModel):
    model_config = ConfigDict(strict=True)

    amount: Decimal
    due: date = Field(alias="dueOn")


class Choice(BaseModel):
    options: list[str]


async def charge(ctx: Context, config: Charge) -> Done[Charge]:
    """Take the money."""
    return Done("next", config.model_copy(update={"amount": config.amount * 3}))


CHARGE = node("a", "t.charge", {"amount": ref("input"), "dueOn": "2030-01-31"})


async def test_a_config_is_read_by_its_model_and_a_bad_one_fails_at_once(app, launch):
    app.step("t.charge")(charge)
    for amount, tripled in [("19.90", "59.70"), (0.1, "0.3")]:
        instance = await launch(chain(CHARGE), amount)
        assert await instance.result(30) == {"amount": tripled, "dueOn": "2030-01-31"}
    failure = await failure_of(await launch(chain(CHARGE), "plenty"))
    assert (failure.code, failure.message[:14]) == ("invalid_config", "config.amount:")


def test_the_return_annotation_is_the_output_schema(app):
    assert app.step("t.charge")(charge).shape().description == "Take the money."
    validate(chain(CHARGE, output=ref("steps.a.output.dueOn")), app)
    with pytest.raises(InvalidGraph, match="amout"):
        validate(chain(CHARGE, output=ref("steps.a.output.amout")), app)


async def test_a_decorated_handler_can_be_called_directly(app):
    done = await app.step("t.charge")(charge)(None, Charge(amount=Decimal(2), dueOn=date.min))
    assert done.output.amount == 6


async def test_outcomes_may_depend_on_the_config(app, launch):
    @app.step("t.pick", outcomes=lambda config: config.options)
    async def pick(ctx, config: Choice):
        return Done(config.options[-1])

    nodes = [START, node("a", "t.pick", {"options": ["x", "y"]})]
    nodes += [node(id, "end", {"output": id}) for id in "xy"]
    assert await (await launch(graph(nodes, ["start a", "a x x", "a y y"]))).result(30) == "y"
    with pytest.raises(InvalidGraph, match='"y"'):
        validate(graph(nodes[:-1], ["start a", "a x x"]), app)


async def test_included_steps_share_the_lifespan_of_their_worker(app, client, url, schema):
    log = []

    async def lifespan():
        log.append("opened")
        yield {"token": 7}
        log.append("closed")

    other = App(lifespan=lifespan)
    other.step("t.a")(lambda ctx: ctx.deps)
    app.include(other)
    await client.publish("flow", chain(node("a", "t.a")))
    async with Worker(app, url, schema=schema):
        assert [await client.run("flow", timeout=30) for _ in range(2)] == [{"token": 7}] * 2
    assert log == ["opened", "closed"]


@pytest.mark.parametrize(
    ("register", "message"),
    [
        (lambda app: app.step("nodot"), "joined by dots"),
        (lambda app: app.step(charge), "joined by dots"),
        (lambda app: app.step("t.a", outcomes="paid"), "must be a list"),
        (lambda app: app.step("t.a", outcomes=5), "must be a list"),
        (lambda app: app.step("t.a", outcomes=["error"]), "Raise Fail"),
        (lambda app: app.step("t.a", retry={"max_attempts": 0}), "max_attempts"),
        (lambda app: app.step("t.a", timeout=0), "longer than zero"),
        (lambda app: app.step("t.a", queue="a,b"), "no spaces or commas"),
        (lambda app: app.step("t.a")(lambda ctx, config, more: 0), r"must take \(ctx, config\)"),
        (lambda app: [app.step("t.a")(charge) for _ in range(2)], "registered twice"),
    ],
)
def test_a_malformed_step_type_is_refused_as_it_is_registered(app, register, message):
    with pytest.raises(ConfigurationError, match=message):
        register(app)


async def test_one_function_may_have_two_keys(app, env, launch):
    @app.step("t.new")
    @app.step("t.old")
    async def first(ctx, config: Choice):
        return config.options[0]

    assert await (await launch(chain(node("a", "t.new", {"options": ["x"]})))).result() == "x"
