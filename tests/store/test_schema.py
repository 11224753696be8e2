import asyncio
import traceback

import pytest

from durable import Client, ConfigurationError, DatabaseUnavailable, SchemaMismatch
from durable.store.location import locate
from durable.store.schema import migrations


async def test_migrations_are_applied_once_however_many_run_them(url, schema):
    async with Client(url, schema=schema) as client:
        with pytest.raises(SchemaMismatch, match="durable migrate"):
            await client.start("flow")
        applied = await asyncio.gather(*(client.migrate() for _ in range(3)))
        assert sorted(applied) == [[], [], list(range(1, len(migrations()) + 1))]
        assert await client.instances() == []


async def test_a_newer_schema_is_refused(url, schema, db):
    await db.execute("INSERT INTO schema_migrations (number) VALUES (999)")
    async with Client(url, schema=schema) as client:
        for call in (client.migrate, client.instances):
            with pytest.raises(SchemaMismatch, match=r"999, newer.*Upgrade"):
                await call()


@pytest.mark.parametrize("table", ["events", "schema_migrations"])
async def test_a_schema_with_other_tables_of_our_names_is_left_alone(url, schema, db, table):
    taken = f"{schema}_taken"
    await db.execute(f"CREATE SCHEMA {taken}; CREATE TABLE {taken}.{table} (version text)")
    async with Client(url, schema=taken) as client:
        with pytest.raises(SchemaMismatch, match="a schema of its own"):
            await client.migrate()
    assert await db.fetchval("SELECT count(*) FROM pg_tables WHERE schemaname = $1", taken) == 1


async def test_a_url_that_was_written_for_another_driver_connects(url, schema, client):
    options = "connect_timeout=5&keepalives_idle=30&channel_binding=prefer&ssl=prefer"
    async with Client(f"{url}{'&' if '?' in url else '?'}{options}", schema=schema) as other:
        assert await other.instances() == []


def test_ssl_true_requires_tls_as_it_does_in_libpq():
    assert locate("postgresql://db/shop?ssl=true", "durable").url.endswith("?sslmode=require")


async def test_an_unreachable_database_is_named_without_its_password(tmp_path):
    async with Client(f"postgresql://ann:hunter2@/shop?host={tmp_path}") as client:
        with pytest.raises(DatabaseUnavailable, match=r"shop.*Check that it is running") as refused:
            await client.start("flow")
    assert "hunter2" not in "".join(traceback.format_exception(refused.value))


@pytest.mark.parametrize(
    "given",
    [
        "postgresql+asyncpg://ann:hunter2@db/shop",
        "postgresql://ann:a@b/c?hunter2@db/shop",
        "postgresql://ann:password=hunter2@db/shop",
        "postgresql://db/shop?password=a@hunter2",
    ],
)
def test_no_spelling_of_a_password_reaches_a_message(given):
    location = locate(given, "durable")
    assert str(location) == "PostgreSQL at db/shop"
    assert "hunter2" not in repr(location)


@pytest.mark.parametrize(
    ("given", "name", "message"),
    [
        (None, "durable", "DURABLE_DATABASE_URL"),
        ("mysql://db/shop", "durable", "must look like"),
        (5432, "durable", "must be text"),
        ("postgresql:///shop?channel_binding=require", "durable", "asyncpg cannot"),
        ("postgresql:///shop?sslrootcert=no-such.crt", "durable", "sslrootcert.*a file"),
        ("local", 'a"b', "schema name"),
        ("local", "pg_mine", "schema name"),
    ],
)
def test_a_bad_location_is_refused_before_connecting(monkeypatch, given, name, message):
    monkeypatch.delenv("DURABLE_DATABASE_URL", raising=False)
    with pytest.raises(ConfigurationError, match=message):
        Client(given, schema=name)
