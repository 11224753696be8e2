"""Planner settings for the reads that people ask for, whose filters differ from call to call."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from durable.store.database import Database
from durable.store.pool import AsyncpgConnection

_AFRESH = """
SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL enable_seqscan = off;
SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off; SET LOCAL jit = off;
SET LOCAL enable_incremental_sort = off; SET LOCAL max_parallel_workers_per_gather = 0
"""
_SORTS_AND_SCANS = "SET LOCAL enable_seqscan = on; SET LOCAL enable_sort = on"


@asynccontextmanager
async def afresh(db: Database) -> AsyncIterator[AsyncpgConnection]:
    """Open a transaction whose statements are planned for their arguments, and walk an index."""
    async with db.transaction() as conn:
        await conn.execute(_AFRESH)
        yield conn


async def allow_sorts_and_scans(conn: AsyncpgConnection) -> None:
    """For the next statements, which sort a bounded number of rows or read a whole table."""
    await conn.execute(_SORTS_AND_SCANS)
