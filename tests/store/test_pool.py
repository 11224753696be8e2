import asyncio
from contextlib import suppress

import asyncpg
import pytest

from durable.store.database import Database
from durable.store.location import locate
from tests.support.waiting import until

PID = "SELECT pg_backend_pid()"
SESSION = """
SELECT current_user, nullif(current_setting('app.tenant', true), ''), current_setting('jit'),
       to_regclass('scratch'), pg_backend_pid()
"""


@pytest.fixture
async def store(url, schema):
    store = Database(locate(url, schema), size=1)
    yield store
    await store.close()


async def test_statements_and_borrowers_take_turns_on_one_connection(store):
    async def borrow():
        async with store.connection() as conn:
            return await conn.fetch(PID)

    answers = await asyncio.gather(*(c for _ in range(20) for c in (store.fetch(PID), borrow())))
    assert len({rows[0][0] for rows in answers}) == 1


async def test_a_borrowers_handle_stops_working_though_the_connection_was_kept(store):
    await store.fetch(PID)
    async with store.connection() as conn:
        prepared = await conn.prepare(PID)
    await store.fetch(PID)
    for use in (lambda: conn.fetch(PID), prepared.fetch):
        with pytest.raises(asyncpg.InterfaceError, match="released"):
            await use()


async def test_a_kept_connection_that_the_server_has_closed_is_replaced(store, db):
    ((pid,),) = await store.fetch(PID)
    await db.execute("SELECT pg_terminate_backend($1, 30000)", pid)
    await db.execute("SELECT")  # A turn of the loop, in which the closed socket is noticed.
    assert (await store.fetch(PID))[0][0] != pid


async def test_a_failed_or_cancelled_statement_gives_its_turn_back(store, db):
    with pytest.raises(asyncpg.DivisionByZeroError):
        await store.fetch("SELECT 1 / 0")
    ((pid,),) = await store.fetch(PID)
    sleeping, queued = (asyncio.create_task(store.fetch("SELECT pg_sleep(5)")) for _ in range(2))
    asleep = "SELECT wait_event = 'PgSleep' FROM pg_stat_activity WHERE pid = $1"
    await until(lambda: db.fetchval(asleep, pid))
    queued.cancel()
    sleeping.cancel()
    assert (await store.fetch("SELECT 7"))[0][0] == 7


@pytest.mark.parametrize("ending", ["SELECT", "BEGIN", "SELECT 1 / 0"])
async def test_what_the_applications_code_sets_does_not_reach_the_next_user(store, ending):
    before = await store.fetch(SESSION)
    with suppress(asyncpg.DivisionByZeroError):
        async with store.lend() as conn:
            await conn.execute("SET app.tenant = 'a'; CREATE TEMP TABLE scratch (); SET jit = on")
            await conn.execute("SET ROLE pg_monitor")
            await conn.execute(ending)
    assert await store.fetch(SESSION) == before
