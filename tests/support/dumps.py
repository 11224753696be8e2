"""Every row of the engine's tables, found from the catalog and not from the code under test."""

_TABLES = """
SELECT tablename FROM pg_tables
WHERE schemaname = current_schema() AND tablename NOT IN ('workers', 'invoices')
"""


async def dump(db):
    """Return a set of (table, row as text)."""
    return {
        (table, row)
        for (table,) in await db.fetch(_TABLES)
        for (row,) in await db.fetch(f"SELECT t::text FROM {table} t")
    }
