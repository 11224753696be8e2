import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from uuid import UUID

import asyncpg
import pytest
from pydantic import BaseModel

from durable import LeaseLost, Retry
from durable_worker import Worker
from tests.support.graphs import chain, node
from tests.support.waiting import failure_of

CALL = chain(node("a", "t.a"), retry={"max_attempts": 2, "backoff": [0]})
ROW = "SELECT 1.10 AS amount, '2030-01-31Z'::timestamptz AS at, repeat('0', 32)::uuid AS id"


class Entry(BaseModel):
    amount: Decimal
    at: datetime
    id: UUID


@pytest.fixture
async def book(db, schema):
    await db.execute("CREATE TABLE ledger (n integer UNIQUE)")

    async def book(conn, n=1) -> int:
        return await conn.fetchval(f"INSERT INTO {schema}.ledger VALUES ($1) RETURNING n", n)

    return book


@pytest.fixture
def booked(db):
    return lambda: db.fetchval("SELECT ARRAY(SELECT n FROM ledger ORDER BY n)")


async def test_a_result_is_the_same_the_first_time_as_on_a_retry(app, launch, book, booked):
    text, seen = "it's \\ \\' {0} {} $1 %s durable.x \"é\"; --", []

    async def typed(db) -> list[Entry]:
        return await db.fetch(ROW)

    async def awkward(db) -> tuple[str, str]:
        return text, "\0"

    async def nothing(db) -> None:
        await book(db, 3)

    @app.step("t.a")
    async def handler(ctx):
        fns = {"t": typed, "l": lambda db: db.fetchrow(ROW), "p": partial(book, n=2), "n": nothing}
        seen.append([await ctx.once(name, fn) for name, fn in (fns | {text: awkward}).items()])
        if ctx.attempt == 1:
            raise Retry("again")
        return [await ctx.recall(text), await ctx.recall("never")]

    assert await (await launch(CALL)).result(30) == [[text, "\0"], None]
    entry = Entry(amount="1.10", at=datetime(2030, 1, 31, tzinfo=UTC), id=UUID(int=0))
    assert seen == [[[entry], entry.model_dump(mode="json"), 2, None, (text, "\0")]] * 2
    assert await booked() == [2, 3]


async def test_a_function_that_goes_wrong_commits_nothing(app, launch, book, booked):
    async def swallow(ctx, db):
        with suppress(asyncpg.UniqueViolationError):
            await book(db)

    async def unstorable(ctx, db):
        return object()

    cases = [
        (swallow, "caught an SQL error"),
        (lambda ctx, db: book(db), "UniqueViolationError"),
        (lambda ctx, db: db.execute("ROLLBACK"), "must not COMMIT or ROLLBACK"),
        (lambda ctx, db: ctx.once("inner", book), "inside another once"),
        (unstorable, "is of type object"),
        (lambda ctx, db: db.fetchrow("SELECT 1, 2"), "two columns of one name"),
    ]

    @app.step("t.a")
    async def handler(ctx):
        async def effect(db):
            await book(db)
            return await cases[ctx.input][0](ctx, db)

        await ctx.once("outer", effect)

    for index, (_, message) in enumerate(cases):
        assert message in (await failure_of(await launch(CALL, index))).message
    assert await booked() == []


async def test_a_name_with_nul_or_a_result_of_the_wrong_type_fails_for_good(
    app, launch, book, booked
):
    async def wrong(db) -> Entry:
        return await book(db)

    app.step("t.a")(lambda ctx: ctx.once(ctx.input, wrong))
    codes = [(await failure_of(await launch(CALL, name))).code for name in ("a\0", "a")]
    assert (codes, await booked()) == (["invalid_config", "invalid_output"], [])


async def test_transaction_blocks_and_cursors_work_inside(app, launch, book, booked):
    async def effect(db):
        async with db.transaction():
            await book(db, 1)
            with suppress(asyncpg.UniqueViolationError):
                async with db.transaction():
                    await book(db, 2)
                    await book(db, 1)
            await book(db, 3)
        return [row[0] async for row in db.cursor("SELECT generate_series(1, 2)")]

    app.step("t.a")(lambda ctx: ctx.once("x", effect))
    assert (await (await launch(CALL)).result(30), await booked()) == ([1, 2], [1, 3])


async def test_concurrent_calls_of_one_name_write_once_on_few_connections(
    app, client, start_worker, book, booked
):
    @app.step("t.a")
    async def handler(ctx):
        return await asyncio.gather(*(ctx.once("x", partial(book, n=ctx.input)) for _ in range(3)))

    await client.publish("flow", CALL)
    await start_worker(once_connections=2)
    results = [await one.result(30) for one in await client.start_many("flow", range(30))]
    assert (results, await booked()) == ([[n] * 3 for n in range(30)], list(range(30)))


async def test_a_function_that_commits_by_itself_is_not_run_again(app, launch, book, booked):
    @app.step("t.a")
    async def handler(ctx):
        async def effect(db):
            await book(db, ctx.attempt)
            await db.execute("COMMIT")

        await ctx.once("book", effect)

    assert (await failure_of(await launch(CALL))).code == "invalid_config"
    assert await booked() == [1]


async def test_one_that_commits_and_then_fails_writes_once_and_leaves_no_setting(
    app, launch, book, booked
):
    @app.step("t.a")
    async def handler(ctx):
        async def effect(db):
            await book(db, ctx.attempt)
            await db.execute("SET app.tenant = 'a'; COMMIT")
            raise Retry("busy")

        await ctx.once("book", effect)
        return await ctx.once("look", lambda db: db.fetchval("SHOW app.tenant"))

    assert await (await launch(CALL, once_connections=1)).result(30) == ""
    assert await booked() == [1]


async def test_unrelated_calls_do_not_conflict_where_the_default_is_serializable(
    app, client, url, schema, book, booked
):
    together = asyncio.Barrier(4)

    @app.step("t.a")
    async def handler(ctx):
        async def effect(db):
            await book(db, ctx.input)
            await together.wait()
            assert await db.fetchval("SHOW transaction_isolation") == "serializable"

        await ctx.once("book", effect)

    await client.publish("flow", chain(node("a", "t.a"), retry={"max_attempts": 1}))
    strict = url + ("&" if "?" in url else "?") + "default_transaction_isolation=serializable"
    async with Worker(app, strict, schema=schema, grace=0):
        for instance in await client.start_many("flow", range(4)):
            await instance.result(30)
    assert await booked() == [0, 1, 2, 3]


async def test_a_returned_verdict_says_to_raise_it(app, launch):
    @app.step("t.a")
    async def handler(ctx):
        return Retry("busy")

    assert "Raise it instead" in (await failure_of(await launch(CALL))).message


async def test_session_state_does_not_reach_the_next_function(app, launch):
    async def look(db):
        return await db.fetchrow(
            "SELECT current_user, current_setting('search_path'), to_regclass('scratch')::text,"
            " (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"
            " AND pid = pg_backend_pid())"
        )

    async def meddle(db):
        await db.execute(
            "CREATE TEMP TABLE scratch (); SELECT pg_advisory_lock(pg_backend_pid());"
            "SET search_path = nowhere; SET ROLE pg_monitor"
        )

    @app.step("t.a")
    async def handler(ctx):
        return [await ctx.once(str(n), fn) for n, fn in enumerate([look, meddle, look])]

    before, _, after = await (await launch(CALL, once_connections=1)).result(30)
    assert after == before


@pytest.mark.parametrize("inside", [False, True], ids=["before once", "inside once"])
async def test_an_attempt_that_outlived_its_timeout_records_nothing(
    app, launch, book, booked, inside
):
    release, refused = asyncio.Event(), asyncio.get_running_loop().create_future()

    async def linger():
        with suppress(asyncio.CancelledError):
            await release.wait()
        await release.wait()

    async def effect(db):
        await book(db)
        await linger()

    @app.step("t.a", timeout=0.3, retry={"max_attempts": 1})
    async def zombie(ctx):
        if not inside:
            await linger()
        # On a slow machine, the cancellation may come before `effect` begins.
        with suppress(LeaseLost, asyncio.CancelledError):
            await ctx.once("x", effect)
        try:
            await ctx.progress(1)
        except LeaseLost as error:
            refused.set_result(error)

    assert (await failure_of(await launch(CALL))).code == "step_timeout"
    release.set()
    await asyncio.wait_for(refused, 30)
    assert await booked() == []
