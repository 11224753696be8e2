"""Every row of the engine's tables, found from the catalog and not from the code under test."""

from tests.support.waiting import until

_SETTLED = """
SELECT NOT EXISTS (SELECT FROM deliveries) AND NOT EXISTS (SELECT FROM pending_starts)
   AND NOT EXISTS (SELECT FROM admissions) AND NOT EXISTS (SELECT FROM fan_words)
   AND NOT EXISTS (SELECT FROM queue WHERE worker_id IS NOT NULL OR ready_at IS NOT NULL)
"""
_TABLES = """
SELECT tablename FROM pg_tables
WHERE schemaname = current_schema()
  AND tablename NOT IN ('workers', 'sweeps', 'subscriptions', 'invoices')
"""


async def dump(db):
    """Return a set of (table, row as text)."""
    each = [f"SELECT '{table}', t::text FROM {table} t" for (table,) in await db.fetch(_TABLES)]
    return set(map(tuple, await db.fetch(" UNION ALL ".join(each))))


async def until_settled(db):
    """Wait until the workers have nothing left to do."""
    await until(lambda: db.fetchval(_SETTLED))
