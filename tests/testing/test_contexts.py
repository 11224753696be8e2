from datetime import UTC, datetime
from decimal import Decimal

import pytest

from durable import ConfigurationError, Fail
from durable.testing import context


async def test_a_context_tells_a_handler_what_the_test_gave_it():
    ctx = context(
        input={"amount": Decimal("1.10")},
        vars={"n": 1},
        outputs={"quote": 3},
        earlier_outputs={"quote": [1, 2]},
        deps="gateway",
        instance_id="i1",
        node="charge",
        visit=2,
        attempt=3,
        subject=("order", 7),
        owner="acme",
        started_by="u1",
        on_behalf=True,
        now="2030-01-31T09:00",
        timezone="Europe/Vienna",
    )
    assert (ctx.input, ctx.vars, ctx.deps) == ({"amount": "1.10"}, {"n": 1}, "gateway")
    assert (ctx.output("quote"), await ctx.outputs("quote")) == (3, [1, 2, 3])
    assert (ctx.idempotency_key, ctx.attempt) == ("i1:charge:2", 3)
    assert (ctx.subject, ctx.owner, ctx.actor) == (("order", "7"), "acme", "u1")
    assert ctx.after("P1M") == datetime(2030, 2, 28, 8, tzinfo=UTC)
    with pytest.raises(Fail, match='Did you mean "quote"'):
        ctx.output("quotes")
    with pytest.raises(ConfigurationError, match=r"context\(client="):
        await ctx.client.emit("paid")


async def test_progress_is_read_back_as_the_checkpoint():
    ctx = context(checkpoint={"row": 10})
    await ctx.progress({"row": ctx.checkpoint["row"] + 5})
    assert (ctx.checkpoint, context().checkpoint) == ({"row": 15}, None)


async def test_once_runs_once_with_no_database_and_returns_what_it_would_live():
    calls, ctx = [], context()

    async def price(db) -> Decimal:
        calls.append(1)
        return Decimal("1.10")

    assert [await ctx.once("price", price) for _ in range(2)] == [Decimal("1.10")] * 2
    assert (calls, await ctx.recall("price")) == ([1], "1.10")
    assert await context(recorded={"price": "2"}).once("price", price) == Decimal(2)
    with pytest.raises(ConfigurationError, match=r"uses db\.execute\. Pass context\(db="):
        await ctx.once("book", lambda db: db.execute("SELECT"))
    with pytest.raises(Fail, match="inside another once"):
        await ctx.once("outer", lambda db: ctx.once("inner", price))


async def test_once_is_a_transaction_on_a_pool_or_a_connection(env):
    async def book(db):
        await db.execute("INSERT INTO ledger VALUES (1)")

    async def stumble(db):
        await book(db)
        raise LookupError

    await env.db.execute("CREATE TABLE ledger (n integer)")
    async with env.db.acquire() as conn:
        for ctx in (context(db=env.db), context(db=conn)):
            with pytest.raises(LookupError):
                await ctx.once("book", stumble)
            await ctx.once("book", book)
            await ctx.once("book", book)
    assert await env.db.fetchval("SELECT count(*) FROM ledger") == 2
