"""Numbered migrations, and the check that a database has had them."""

from functools import cache
from importlib.resources import files

import asyncpg

from durable.errors import ConfigurationError, SchemaMismatch
from durable.store import locks
from durable.store.database import Connection, Database

_SURVEY = """
SELECT to_regnamespace(quote_ident($1)) IS NOT NULL AS has_schema,
       EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'schema_migrations')
           AS has_ledger,
       current_setting('server_encoding') AS encoding,
       current_setting('server_version_num')::integer / 10000 AS major
"""
_CREATE_LEDGER = """
CREATE TABLE durable.schema_migrations (
    number integer PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now()
)
"""
_APPLIED = "SELECT coalesce(max(number), 0) FROM durable.schema_migrations"
_CODEC = "SELECT name FROM durable.codec"
_REQUIRE_CODEC = """
INSERT INTO durable.codec AS c (name) VALUES ($1) ON CONFLICT (sole) DO UPDATE SET name = c.name
RETURNING name
"""
_RECORD = "INSERT INTO durable.schema_migrations (number) VALUES ($1)"


@cache
def migrations() -> list[str]:
    """Return the SQL of each migration. The first is number 1."""
    found = files("durable.store").joinpath("migrations").iterdir()
    scripts = sorted((file for file in found if file.name.endswith(".sql")), key=lambda f: f.name)
    return [script.read_text(encoding="utf-8") for script in scripts]


async def migrate(db: Database) -> list[int]:
    """Apply the missing migrations, all or none, and return their numbers."""
    try:
        return await _migrate(db, db.location.schema)
    except (asyncpg.DuplicateTableError, asyncpg.DuplicateFunctionError) as error:
        raise _occupied(db, error) from None


async def _migrate(db: Database, schema: str) -> list[int]:
    async with db.transaction() as conn:
        await locks.take(db, "migrations", conn=conn)
        (survey,) = await db.fetch(_SURVEY, schema, conn=conn)
        if survey["major"] < 14 or survey["encoding"] not in ("UTF8", "SQL_ASCII"):
            raise ConfigurationError(
                f"{db.location} is version {survey['major']} with encoding {survey['encoding']}. "
                "Use PostgreSQL 14 or later, and a database created with ENCODING 'UTF8'."
            )
        # IF NOT EXISTS would demand the right to create even where there is nothing to do.
        if not survey["has_schema"]:
            await conn.execute(f'CREATE SCHEMA "{schema}"')
        if not survey["has_ledger"]:
            await conn.execute(db.sql(_CREATE_LEDGER))
        missing = list(range(await _applied(db, conn) + 1, len(migrations()) + 1))
        for number in missing:
            await conn.execute(db.sql(migrations()[number - 1]))
            await db.fetch(_RECORD, number, conn=conn)
    return missing


async def check_version(db: Database) -> None:
    """Raise `SchemaMismatch` unless the tables are the ones that this release expects."""
    applied = await _applied(db, None)
    if applied < len(migrations()):
        raise SchemaMismatch(
            f'The schema "{db.location.schema}" is at version {applied}, and this release needs '
            f"{len(migrations())}. Run `durable migrate` or `await client.migrate()`."
        )


async def check_schema(db: Database) -> None:
    """The same. The first process that comes with a codec makes that a requirement for all."""
    await check_version(db)
    required = await db.fetch(_CODEC)
    if db.sealer.codec and not required:
        required = await db.fetch(_REQUIRE_CODEC, db.sealer.codec.name)
    for (name,) in required:
        db.sealer.require(name)


async def _applied(db: Database, conn: "Connection | None") -> int:
    try:
        applied: int = (await db.fetch(_APPLIED, conn=conn))[0][0]
    except asyncpg.UndefinedColumnError:
        raise _occupied(db, "schema_migrations belongs to another tool") from None
    if applied > len(migrations()):
        raise SchemaMismatch(
            f'The schema "{db.location.schema}" is at version {applied}, newer than the '
            f"{len(migrations())} that this release knows. Upgrade durable-graph."
        )
    return applied


def _occupied(db: Database, cause: object) -> SchemaMismatch:
    return SchemaMismatch(
        f'The schema "{db.location.schema}" holds something else: {cause}. '
        "Give durable a schema of its own."
    )
