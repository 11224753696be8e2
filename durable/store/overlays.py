"""A version's overlay: how many of its instances stand at each node."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from durable.machine.program import Program
from durable.store import plans
from durable.store.database import Database

# Live instances are found from the queue and failed ones from an index of their own, so those
# that completed are never read.
_OVERLAY = """
SELECT definition, node, standing, count(*) FROM (
    SELECT i.definition, q.node, CASE WHEN q.waiting OR q.paused THEN 'waiting' ELSE 'running' END
    FROM durable.queue q JOIN durable.instances i ON i.id = q.instance_id
    WHERE i.definition = ANY($3) AND i.version_id = $1 AND ($2::text = '' OR q.owner = $2)
    UNION ALL
    SELECT definition, node, 'failed' FROM durable.instances
    WHERE version_id = $1 AND failure_code IS NOT NULL AND ($2 = '' OR owner = $2)
) found (definition, node, standing)
GROUP BY 1, 2, 3
"""


@dataclass(frozen=True, slots=True)
class NodeCounts:
    """How many instances are running or waiting at a node, and how many failed there."""

    running: int = 0
    waiting: int = 0
    failed: int = 0


async def read(
    db: Database, version_id: int, key: str, program: Program, owner: str
) -> dict[str, NodeCounts]:
    """Count an owner's instances by node, or with "" everyone's."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    programs = {"/".join([key, *inner.branch]): inner for inner in _nested(program)}
    async with plans.afresh(db) as conn:
        await plans.allow_sorts_and_scans(conn)
        await conn.execute("SET LOCAL enable_bitmapscan = on")
        rows = await db.fetch(_OVERLAY, version_id, owner, list(programs), conn=conn)
    for name, node, standing, count in rows:
        inner = programs[name]
        counts[".".join([*inner.branch, node or inner.trigger.id])][standing] += count
    return {node: NodeCounts(**counts[node]) for node in sorted(counts)}


def _nested(program: Program) -> list[Program]:
    return [program, *(each for inner in program.inline.values() for each in _nested(inner))]
