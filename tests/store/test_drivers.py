"""`conn=` with each real driver. Each opener yields a connection, and the way to end its work."""

import asyncio
import inspect
import subprocess
import sys
from contextlib import asynccontextmanager
from functools import partial

import psycopg
import psycopg.rows
import psycopg2
import psycopg2.extras
import pytest
import sqlalchemy
from django import db as django_db
from django import setup as setup_django
from django.conf import settings
from django.db import transaction as django_transaction
from sqlalchemy import orm
from sqlalchemy.ext import asyncio as aio

from durable import IdempotencyConflict, InvalidInput, SchemaMismatch, SyncClient
from durable.store.drivers import Joined
from tests.support.business import Invoices
from tests.support.graphs import chain, graph, node, ref
from tests.support.waiting import until_waiting

TEXT = r"""100% %s %(p1)s :name :p1 ::text $1 \ \\ \: ' " {a,b} NULL durable.queue é"""
TABLES = ("instances", "queue", "events", "deliveries")


def plain(connect, **options):
    @asynccontextmanager
    async def opener(url):
        conn = await settled(connect(url, **options))
        yield conn, conn
        await settled(conn.close())

    return opener


def alchemy(create_engine, driver, begin):
    @asynccontextmanager
    async def opener(url):
        engine = create_engine(sqlalchemy.make_url(url).set(drivername=f"postgresql+{driver}"))
        conn = await settled(begin(engine))
        yield conn, conn
        await settled(conn.close())
        await settled(engine.dispose())

    return opener


class Atomic:
    def __init__(self):
        self._begin()

    def _begin(self):
        self.block = django_transaction.atomic()
        self.block.__enter__()

    def commit(self):
        self.block.__exit__(None, None, None)
        self._begin()

    def rollback(self):
        django_transaction.set_rollback(True)
        self.commit()


@asynccontextmanager
async def django(url):
    configure_django(url)
    yield django_db.connection, Atomic()
    django_db.connection.close()
    del django_db.connections["default"]


def configure_django(url):
    if not settings.configured:
        options = psycopg.conninfo.conninfo_to_dict(url)
        ours = {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname")}
        other = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
        databases = {"default": ours | {"OPTIONS": options}, "other": other}
        settings.configure(DATABASES=databases, DEBUG=True, LOGGING_CONFIG=None, USE_TZ=False)
        setup_django(set_prefix=False)


def scoped(engine):
    return orm.scoped_session(orm.sessionmaker(engine))


def async_scoped(engine):
    return aio.async_scoped_session(aio.async_sessionmaker(engine), asyncio.current_task)


sync_engine = partial(alchemy, sqlalchemy.create_engine)
async_engine = partial(alchemy, aio.create_async_engine)
SYNC = {
    "psycopg": plain(psycopg.connect, row_factory=psycopg.rows.dict_row),
    "psycopg raw cursors": plain(psycopg.connect, cursor_factory=psycopg.RawCursor),
    "psycopg2": plain(psycopg2.connect, cursor_factory=psycopg2.extras.RealDictCursor),
    "connection over psycopg": sync_engine("psycopg", sqlalchemy.Engine.connect),
    "session over psycopg2": sync_engine("psycopg2", orm.Session),
    "scoped session over psycopg": sync_engine("psycopg", scoped),
    "django": django,
}
ASYNC = {
    "async psycopg": plain(psycopg.AsyncConnection.connect, row_factory=psycopg.rows.dict_row),
    "async connection over asyncpg": async_engine("asyncpg", aio.AsyncEngine.connect),
    "async session over asyncpg": async_engine("asyncpg", aio.AsyncSession),
    "async scoped session over psycopg": async_engine("psycopg", async_scoped),
}


async def settled(value):
    return await value if inspect.isawaitable(value) else value


def without_a_loop(coroutine):
    """Run one that never suspends, so that a scenario is written once for both clients."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError("It suspended.")


@pytest.fixture(params=[*SYNC, *ASYNC, "async client, sync session"])
def play(request, url, schema, app, client):
    """Runs `scenario(client, conn, transaction)` as that driver's users would."""
    opener = (SYNC | ASYNC).get(request.param, SYNC["session over psycopg2"])

    async def run(scenario, client):
        async with opener(url) as (conn, transaction):
            return await scenario(client, conn, transaction)

    def run_sync(scenario):
        with SyncClient(url, app=app, schema=schema) as client:
            return without_a_loop(run(scenario, client))

    if request.param in SYNC:
        return partial(asyncio.to_thread, run_sync)
    return partial(run, client=client)


async def test_calls_commit_or_roll_back_with_the_callers_transaction(
    play, client, db, start_worker
):
    waits = [node("a", "wait", {"event": TEXT, "correlation": TEXT})]
    waits.append(node("b", "wait", {"event": "b"}))
    output = [ref("input"), *(ref(f"steps.{id}.output.payload") for id in "ab")]
    await client.for_owner(TEXT).publish(TEXT, chain(*waits, output=output))
    first = await client.for_owner(TEXT).start(TEXT, "first")

    async def scenario(client, conn, transaction, ending):
        client = client.for_owner(TEXT)
        start = partial(client.start, TEXT, idempotency_key=TEXT, by=TEXT, priority=-1)
        results = []
        for call in (
            partial(start, TEXT),
            partial(client.start_many, TEXT, [None, TEXT]),
            partial(client.emit, TEXT, TEXT, correlation=TEXT, idempotency_key=TEXT),
            partial(client.emit_many, []),
            partial(client.instance(first.id).signal, "b", TEXT),
            partial(client.touch, ("invoice", TEXT)),
        ):
            results.append(await settled(call(conn=conn)))  # Each begins a transaction.
            await settled(getattr(transaction, ending)())
        if ending == "commit":
            assert await settled(start(TEXT, conn=conn)) == results[0]
            with pytest.raises(IdempotencyConflict):
                await settled(start("other", conn=conn))
        return results

    await play(partial(scenario, ending="rollback"))
    assert [await db.fetchval(f"SELECT count(*) FROM {t}") for t in TABLES] == [1, 1, 0, 0]
    started, many, *answers = await play(partial(scenario, ending="commit"))
    assert answers == [True, 0, None, None]
    assert [await db.fetchval(f"SELECT count(*) FROM {t}") for t in TABLES] == [4, 4, 3, 3]
    await start_worker()
    assert await first.result(30) == ["first", TEXT, TEXT]
    second = await until_waiting(client.instance(started.id), "b")
    assert (second.input, second.started_by, second.owner) == (TEXT, TEXT, TEXT)
    assert [(await client.instance(each.id).describe()).input for each in many] == [None, TEXT]


@pytest.mark.parametrize("play", ["django", "async session over asyncpg"], indirect=True)
async def test_a_start_sees_a_subject_that_the_transaction_has_written(
    play, app, client, db, schema, start_worker
):
    await Invoices(app, db, schema).create_table()
    sent = {"field": "subject.state", "op": "equals", "value": "sent"}
    nodes = [node("start", "trigger", {"condition": sent})]
    nodes.append(node("done", "end", {"output": ref("subject.tenant")}))
    await client.publish("flow", graph(nodes, ["start done"]), subject_type="invoice")
    insert = f"INSERT INTO {schema}.invoices (tenant, state) VALUES ('t1', 'sent'), ('t1', 'draft')"

    async def scenario(client, conn, transaction):
        if hasattr(conn, "cursor"):
            conn.cursor().execute(insert)
        else:
            await conn.execute(sqlalchemy.text(insert))
        with pytest.raises(InvalidInput, match="does not meet"):
            await settled(client.start("flow", subject=("invoice", 2), conn=conn))
        instance = await settled(client.start("flow", subject=("invoice", 1), conn=conn))
        await settled(transaction.commit())
        return instance.id

    instance = client.instance(await play(scenario))
    await start_worker()
    assert await instance.result(30) == "t1"
    assert (await instance.describe()).owner == "t1"


@pytest.mark.parametrize(
    "play", ["scoped session over psycopg", "async session over asyncpg"], indirect=True
)
async def test_a_condition_sees_what_a_session_has_yet_to_flush(play, app, client, db, schema):
    class Base(orm.DeclarativeBase):
        metadata = sqlalchemy.MetaData(schema)

    class Invoice(Base):
        __tablename__ = "invoices"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        tenant: orm.Mapped[str]
        state: orm.Mapped[str]

    await Invoices(app, db, schema).create_table()
    sent = {"field": "subject.state", "op": "equals", "value": "sent"}
    nodes = [node("start", "trigger", {"condition": sent}), node("done", "end")]
    await client.publish("flow", graph(nodes, ["start done"]), subject_type="invoice")

    async def scenario(client, session, transaction):
        session.add(Invoice(id=1, tenant="t1", state="sent"))
        await settled(client.start("flow", subject=("invoice", 1), conn=session))
        await settled(transaction.commit())

    await play(scenario)
    assert [found.subject for found in await client.instances()] == [("invoice", "1")]


@pytest.mark.parametrize(
    "play", ["django", "session over psycopg2", "async session over asyncpg"], indirect=True
)
async def test_a_connection_that_finds_no_tables_says_so(play, db):
    await db.execute("DROP TABLE deliveries")

    async def scenario(client, conn, transaction):
        with pytest.raises(SchemaMismatch, match="same database"):
            await settled(client.emit("e", conn=conn))

    await play(scenario)


async def test_what_cannot_be_joined_is_refused(client, db, url, schema):
    configure_django(url)
    engine = sqlalchemy.create_engine("sqlite://")
    with psycopg.connect(url) as conn, engine.connect() as sqlite:
        for given, message in [
            (engine, "not Engine"),
            (conn.cursor(), "not Cursor"),
            (django_db.connections, "not ConnectionHandler"),
            (sqlite, "to sqlite"),
            (django_db.connections["other"], "to sqlite"),
            (django_db.connection, "SyncClient"),
        ]:
            with pytest.raises(InvalidInput, match=message):
                await client.emit("e", conn=given)
    async with await psycopg.AsyncConnection.connect(url) as conn:
        with SyncClient(url, schema=schema) as sync:
            for given in (db, conn):
                with pytest.raises(InvalidInput, match="conn is async"):
                    sync.emit("e", conn=given)
    assert await db.fetchval("SELECT count(*) FROM events") == 0


async def test_a_loader_reads_another_drivers_row_as_it_reads_asyncpgs(url, db):
    def reading(row):
        found = row.get("n"), row.get("other", 0), "n" in row, 1 in row
        return dict(row), list(row.items()), list(row.values()), found

    statement = "SELECT 1 AS n, 'a' AS name"
    async with await psycopg.AsyncConnection.connect(url) as conn:
        theirs = await Joined(conn).fetchrow(statement)
    assert reading(theirs) == reading(await db.fetchrow(statement))


def test_no_bridged_package_is_imported_until_it_is_used():
    program = "import sys, durable_worker; from durable import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "durable.store.drivers" in loaded
    bridged = {"psycopg", "psycopg2", "sqlalchemy", "django", "holidays", "apprise"}
    assert bridged & set(loaded) == set()
