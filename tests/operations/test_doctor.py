import asyncio
from datetime import timedelta
from uuid import uuid4

import asyncpg
import pytest

from durable import App, Checkup, Client, InvalidInput, Retry
from durable.store.local import LocalDatabase
from durable.store.schema import migrations
from durable_worker import Worker
from tests.support.dumps import until_settled
from tests.support.graphs import chain, node, ref, triggered
from tests.support.waiting import failure_of, until, until_waiting

HEARS = chain(node("go", "wait", {"event": "go"}))
# These depend on how the server was started, and on who else is using it.
OF_SERVER = {"fsync_off", "synchronous_commit_off", "vacuum_blocked"}


async def findings(client, **options):
    checkup = await client.doctor(**options)
    assert all(found.message and found.remedy for found in checkup.findings)
    return {found.code: found for found in checkup.findings if found.code not in OF_SERVER}


async def until_found(client, code):
    async def found():
        return (await findings(client)).get(code)

    return await until(found)


async def test_each_role_needs_a_worker(client, start_worker):
    await client.publish("flow", HEARS)
    await client.start_inline("flow")
    assert set(await findings(client)) == {"no_worker"}
    await start_worker(roles=["steps"])
    assert set(await findings(client)) == {"no_timers_worker"}
    await start_worker(roles=["timers"])
    assert await findings(client) == {}


async def test_an_unserved_step_type_is_named(client, start_worker, broken):
    await client.publish("flow", chain(node("a", "t.do")))
    await start_worker(App())
    instance = await client.start("flow")
    found = await until_found(client, "unserved_step_type")
    assert '"t.do"' in found.message
    assert found.instances == [instance.id]


async def test_work_is_reported_once_it_is_late(client, start_worker, skip_time):
    await client.publish("flow", chain(node("nap", "delay", {"for": "1h"})))
    await client.publish("on", triggered({"trigger": "event", "event": "go"}))
    await client.publish("hourly", triggered({"trigger": "schedule", "cron": "@hourly"}))
    await start_worker(roles=["steps"])
    await until_waiting(instance := await client.start("flow"))
    await client.emit("go")
    assert set(await findings(client)) == {"no_timers_worker"}

    await skip_time(timedelta(hours=3))
    found = await findings(client)
    late = {"late_timers", "undelivered_events", "late_starts", "late_schedule"}
    assert set(found) == {"no_timers_worker", *late}
    assert found["late_timers"].instances == [instance.id]
    assert "3h" in found["undelivered_events"].message
    assert set(await findings(client, patience="4h")) == {"no_timers_worker"}


async def test_a_backlog_is_a_warning(app, client, launch):
    @app.step("t.slow", concurrency=1)
    async def slow():
        await asyncio.Future()

    await launch(chain(node("a", "t.slow")))
    await client.start("flow")

    async def backlog():
        return (await findings(client, patience=0)).get("backlog")

    assert (await until(backlog)).severity == "warning"


async def test_a_step_that_keeps_failing_is_stuck(app, client, launch):
    @app.step("t.busy")
    async def busy(ctx):
        raise Retry("busy", after=ctx.input)

    await until_waiting(await launch(chain(node("a", "t.busy")), "50s"))
    assert await findings(client) == {}
    await until_waiting(instance := await client.start("flow", "1h"))
    assert (await findings(client))["stuck_instances"].instances == [instance.id]


async def test_an_instance_whose_worker_died_is_stuck(client, db):
    await client.publish("flow", HEARS)
    instance = await client.start("flow")
    await db.execute("UPDATE queue SET ready_at = NULL, worker_id = gen_random_uuid()")
    assert (await findings(client))["stuck_instances"].instances == [instance.id]


async def test_the_remedy_for_lost_wait_rows_works(client, db, launch):
    await until_waiting(instance := await launch(HEARS))
    await until_settled(db)
    assert await findings(client) == {}
    await db.execute("DELETE FROM waits")
    assert "Pause and resume" in (await findings(client))["stuck_instances"].remedy
    await instance.pause()
    await instance.resume()
    await until_settled(db)
    assert await findings(client) == {}
    await instance.signal("go")
    await instance.result(30)


async def test_a_listener_that_keeps_failing_or_has_gone_is_named(
    app, client, db, url, schema, skip_time
):
    app.on("instance.started")(lambda event: 1 / 0)
    await client.publish("flow", HEARS)
    async with Worker(app, url, schema=schema, grace=0):
        await client.start("flow")
        await until(lambda: db.fetchval("SELECT last_error FROM outbox"))
    await skip_time(timedelta(hours=1))
    found = await findings(client)
    assert "ZeroDivisionError" in found["failing_messages"].message
    assert '"instance.started"' in found["uncarried_messages"].message


async def test_failing_schedules_and_starts_give_their_errors(
    client, db, invoices, start_worker, skip_time
):
    subject = await invoices.add()
    large = {"field": "subject.total", "op": "gte", "value": 0}
    each = {"trigger": "schedule", "cron": "@daily", "for_each": {"where": large, "limit": 1}}
    on_change = {"trigger": "event", "event": "changed", "condition": large}
    await client.publish("daily", triggered(each), subject_type="invoice")
    await client.publish("on", triggered(on_change), subject_type="invoice")
    await client.emit("changed", subject=subject)
    invoices.broken = True
    await start_worker()
    await skip_time(timedelta(days=1))
    for code in ("failing_schedule", "failing_starts"):
        assert "The invoices are away." in (await until_found(client, code)).message

    await invoices.add()
    invoices.broken = False
    await skip_time(timedelta(days=1))
    assert (await until_found(client, "schedule_cut_short")).severity == "warning"


async def test_an_owner_is_told_only_of_its_own(client, db, start_worker, broken):
    undone = node("a", "t.do", compensate={"type": "t.do", "config": {"name": ref("input")}})
    await client.publish("flow", chain(undone, node("b", "t.do", {"name": "bad"})))
    await start_worker()
    acme = client.for_owner("acme")
    await failure_of(instance := await acme.start("flow", "bad"))
    await failure_of(await acme.start("flow", "good"))
    await client.owners.pause("acme")

    async with db.transaction():
        await db.execute("SELECT pg_current_xact_id()")
        own = await acme.doctor(patience=0)
        other = await client.for_owner("globex").doctor(patience=0)
    assert [(found.code, found.severity, found.instances) for found in own.findings] == [
        ("failed_compensations", "problem", [instance.id]),
        ("paused_owner", "warning", []),
    ]
    assert (own.ok, other.ok, other.findings) == (False, True, [])


async def test_a_transaction_that_blocks_vacuum_is_named(client, url):
    name = f"report {uuid4()}"
    conn = await asyncpg.connect(url, server_settings={"application_name": name})

    async def blames(**options):
        return [f for f in (await client.doctor(**options)).findings if name in f.message]

    try:
        assert await blames(patience=0) == []
        async with conn.transaction(isolation="repeatable_read"):
            user = await conn.fetchval("SELECT current_user")
            assert await blames(patience="1h") == []
            (found,) = await blames(patience=0)
    finally:
        await conn.close()
    assert found.code == "vacuum_blocked"
    assert f'Process {conn.get_server_pid()} (user "{user}", application "{name}")' in found.message


async def test_slots_and_prepared_transactions_that_block_vacuum_are_named(app, tmp_path):
    server = LocalDatabase(tmp_path / "postgres")
    try:
        conn = await asyncpg.connect(server.start())
        for setting in ("wal_level = logical", "max_prepared_transactions = 1"):
            await conn.execute(f"ALTER SYSTEM SET {setting}")
        await conn.close()
        server.stop()
        conn = await asyncpg.connect(url := server.start())
        async with Client(url) as client:
            async with Worker(app, url, grace=0):
                assert await client.doctor() == Checkup(ok=True, findings=[])
            await conn.execute("SELECT pg_create_logical_replication_slot('audit', 'pgoutput')")
            await conn.execute("BEGIN; CREATE TABLE t (); PREPARE TRANSACTION 'transfer'")
            checkup = await client.doctor(patience=0)
        await conn.close()
    finally:
        server.stop(immediate=True)
    blamed = " ".join(f.message for f in checkup.findings if f.code == "vacuum_blocked")
    assert 'The replication slot "audit", which nobody reads' in blamed
    assert 'The transaction "transfer"' in blamed


@pytest.mark.parametrize("value", ["on", "off"])
async def test_commits_that_are_not_durable_are_a_problem(url, schema, db, value):
    setting = f"{'&' if '?' in url else '?'}synchronous_commit={value}"
    async with Client(url + setting, schema=schema) as client:
        codes = {found.code for found in (await client.doctor()).findings}
    assert ("synchronous_commit_off" in codes) == (value == "off")
    assert ("fsync_off" in codes) == (await db.fetchval("SHOW fsync") == "off")


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ("DROP TABLE schema_migrations", "durable migrate"),
        ("DELETE FROM schema_migrations WHERE number > 1; DROP TABLE sweeps", "durable migrate"),
        (f"INSERT INTO schema_migrations VALUES ({len(migrations()) + 1})", "Upgrade"),
    ],
    ids=["missing", "older", "newer"],
)
async def test_it_works_on_any_schema(client, db, change, remedy):
    await db.execute(change)
    (found,) = (await findings(client)).values()
    assert found.code == "schema_mismatch"
    assert remedy in found.remedy


async def test_a_patience_that_is_no_duration_is_refused(client):
    with pytest.raises(InvalidInput, match="patience"):
        await client.doctor(patience="a while")
