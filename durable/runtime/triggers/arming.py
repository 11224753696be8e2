"""Keeping a definition's trigger rows in step with it."""

import base64
import secrets
from zoneinfo import ZoneInfo

from durable import payloads
from durable.graph.parsing import parse_graph
from durable.graph.schedules import next_slot
from durable.graph.triggers import EventTrigger, ScheduleTrigger, WebhookTrigger, parse_trigger
from durable.store import queue
from durable.store.database import Connection, Database
from durable.store.triggers import arming
from durable.store.triggers.arming import Active


async def rearm(db: Database, conn: Connection, definition_id: int) -> None:
    """Make a definition's trigger rows match its status and its current version.

    Call it in the transaction that publishes, retires or activates the definition, after the
    change and with its row locked. Calling it when nothing has changed does no harm.
    """
    definition = await arming.active(db, conn, definition_id)
    if definition is None:
        await arming.disarm(db, conn, definition_id, but="")
        return
    graph = parse_graph(payloads.decode(definition.graph))
    trigger = parse_trigger(next(node for node in graph.nodes if node.type == "trigger").config)
    await arming.disarm(db, conn, definition_id, but=trigger.trigger)
    match trigger:
        case EventTrigger():
            await arming.arm_event(db, conn, definition, trigger.event)
        case WebhookTrigger():
            await arming.arm_hook(db, conn, definition, new_hook_id(), new_hook_secret())
        case ScheduleTrigger():
            await _arm_schedule(db, conn, definition, trigger, graph.settings.zone)


def new_hook_id() -> str:
    """Return an id that cannot be guessed."""
    return secrets.token_hex(16)


def new_hook_secret() -> str:
    """Return a secret in the form that Standard Webhooks senders take."""
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


async def _arm_schedule(
    db: Database, conn: Connection, definition: Active, trigger: ScheduleTrigger, zone: ZoneInfo
) -> None:
    # The time is read under the lock, so no slot after it can have been started.
    slot = await arming.lock_schedule(db, conn, definition)
    now = await queue.now(db, conn)
    if slot is None or slot > now:  # One that has fallen due is still owed, by the new version.
        slot = next_slot(trigger, zone, now)
    timetable = str(trigger.preset or trigger.cron)
    await arming.arm_schedule(db, conn, definition, timetable, trigger.timezone or zone.key, slot)
