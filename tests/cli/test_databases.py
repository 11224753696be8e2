import asyncpg

from durable.store.local import LocalDatabase


async def test_migrate_creates_the_named_schema_once(durable, schema):
    other = ("--schema", f"{schema}_other")
    assert (await durable("migrate", *other, "--json")).json["applied"][0] == 1
    assert "up to date" in (await durable("migrate", *other)).out
    assert (await durable("list", *other, "--json")).json == []
    assert (await durable("list")).status == 1


async def test_with_no_url_the_local_database_is_announced_and_managed(durable, monkeypatch):
    monkeypatch.delenv("DURABLE_DATABASE_URL")
    assert "has not been created" in (await durable("db", "status")).out
    try:
        listed = await durable("list", "--json")
        assert listed.json == []
        assert "uses the local one" in listed.err
        assert (await durable("list", "--database", "local", "--json")).err == ""
        assert "is running" in (await durable("db", "start")).out

        conn = await asyncpg.connect((await durable("db", "url")).out.strip())
        assert await conn.fetchval("SELECT count(*) FROM pg_tables WHERE tablename = 'queue'") == 1
        await conn.close()

        assert "Stopped" in (await durable("db", "stop")).out
        assert (await durable("db", "status", "--json")).json["running"] is False
    finally:
        LocalDatabase().stop(immediate=True)
