"""Starting an instance over under its own id."""

from durable import payloads
from durable.machine.events import SEMANTICS
from durable.machine.records import Origin
from durable.store.database import Database
from durable.store.markers import Fence

# Its consumptions stay, so that what it has not consumed carries over and nothing else does.
_RESTART = f"""
WITH fenced AS (
    UPDATE durable.queue SET
        seq = 1, epoch = nextval('durable.epochs'), worker_id = NULL, ready_at = durable.now(),
        step_type = '', node = NULL, waiting = false, orphaned = false
    WHERE instance_id = $1 AND epoch = $2 AND seq = $3 AND mail = $4 RETURNING instance_id
), history AS (
    DELETE FROM durable.history WHERE instance_id = (SELECT instance_id FROM fenced)
), snapshot AS (
    DELETE FROM durable.snapshots WHERE instance_id = (SELECT instance_id FROM fenced)
), markers AS (
    DELETE FROM durable.markers WHERE instance_id = (SELECT instance_id FROM fenced)
), checkpoints AS (
    DELETE FROM durable.checkpoints WHERE instance_id = (SELECT instance_id FROM fenced)
), waits AS (
    DELETE FROM durable.waits WHERE instance_id = (SELECT instance_id FROM fenced)
)
UPDATE durable.instances SET
    version_id = $5, origin = $6, input = $7, semantics = {SEMANTICS},
    start_input = CASE WHEN start_key IS NOT NULL THEN coalesce(start_input, input) END
WHERE id = (SELECT instance_id FROM fenced) RETURNING 1
"""


async def restart(
    db: Database, fence: Fence, mail: int, version_id: int, origin: Origin, input: payloads.Json
) -> bool:
    """Replace the history with a new start, and let go. False if the fence or the mail moved."""
    held = fence.instance_id, fence.epoch, fence.seq, mail
    start = version_id, payloads.encode(origin), db.seal(payloads.encode(input))
    return bool(await db.fetch(_RESTART, *held, *start))
