import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import reduce
from pathlib import Path
from uuid import UUID

import pytest
from pydantic import BaseModel, Field

from durable import InvalidInput, LimitExceeded, limits
from durable.payloads import to_payload
from tests.support.graphs import chain, node, ref
from tests.support.waiting import failure_of

DOCUMENTS = Path(__file__).parents[2] / "shared" / "json-accept"
Colour = Enum("Colour", {"RED": "red"})


class Reading(BaseModel):
    value: float = Field(alias="Value")


@dataclass
class Point:
    x: Decimal


def nested(levels):
    return reduce(lambda inner, _: [inner], range(levels), 1)


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ((Colour.RED, date(2030, 1, 2), UUID(int=0)), ["red", "2030-01-02", str(UUID(int=0))]),
        ([Reading(Value=1), Point(Decimal("1.10"))], [{"Value": 1.0}, {"x": "1.10"}]),
        ({1: "a", None: "b"}, {"1": "a", "null": "b"}),
        (set("qwertyuiop"), list("eiopqrtuwy")),
    ],
)
def test_python_values_become_plain_json(value, stored):
    assert repr(to_payload(value, "input")) == repr(stored)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": [float("nan")]}, "input.a.0 is nan"),
        ({"a": Reading(Value=float("inf"))}, "input.a.Value is inf"),
        ({"a": Decimal("NaN")}, "input.a is NaN"),
        ({"a": {}.keys()}, "input.a is of type dict_keys"),
        ({"a": b"x"}, "input.a is of type bytes"),
        ({"a": "\ud800"}, "input.a holds a lone surrogate"),
        ({"\ud800": 1}, "holds a lone surrogate"),
        ({1: "a", "1": "b"}, "the same as another key"),
        (nested(65), "limit of 64 levels"),
        ([10**4001], "4,000 digits"),
        (["é" * (limits.PAYLOAD_BYTES // 2)], "limit for one payload is 4,194,304"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_what_cannot_be_stored_faithfully_is_refused_by_its_path(value, message):
    with pytest.raises(InvalidInput, match=message):
        to_payload(value, "input")


@pytest.fixture
async def round_trip(app, client, start_worker):
    """Passes a value through input, config, `once`, output, event and result."""

    @app.step("t.echo")
    async def echo(ctx, config):
        async def record(db):
            return config["value"]

        recorded = await ctx.once("record", record)
        await ctx.client.emit("echo", recorded, correlation=ctx.instance_id)
        return recorded

    @app.step("t.same")
    async def same(ctx):
        assert repr(ctx.output("echo")) == repr(ctx.output("hear")["payload"]) == repr(ctx.input)

    flow = chain(
        node("echo", "t.echo", {"value": ref("input")}),
        node("hear", "wait", {"event": "echo", "correlation": ref("instance.id")}),
        node("same", "t.same"),
        output=ref("steps.hear.output.payload"),
        retry={"max_attempts": 1},
    )
    await client.publish("echo", flow)
    await start_worker()

    async def send(values):
        return [await one.result(60) for one in await client.start_many("echo", values)]

    return send


async def test_values_at_the_limits_pass_through_everything(round_trip, client):
    largest = "x" * (limits.PAYLOAD_BYTES - 2)
    values = [largest, nested(64), {"\0": "\0"}, 10**4000, 1.0, 5e-324, {"ref": "input.a"}]
    assert repr(await round_trip(values)) == repr(values)
    with pytest.raises(LimitExceeded, match="4,194,305 bytes"):
        await client.start("echo", largest + "x")


@pytest.mark.skipif(not DOCUMENTS.is_dir(), reason="The corpus of JSON documents is absent.")
async def test_every_valid_json_document_passes_through_unchanged(round_trip):
    values = [json.loads(path.read_bytes()) for path in sorted(DOCUMENTS.glob("*.json"))]
    assert values
    assert list(map(repr, await round_trip(values))) == list(map(repr, values))


async def test_an_output_past_the_limit_fails_its_step_at_once(app, launch):
    app.step("t.big")(lambda ctx: "x" * limits.PAYLOAD_BYTES)
    failure = await failure_of(await launch(chain(node("a", "t.big"))))
    assert failure.code == "payload_too_large"
