"""A clock that tests can move, in place of `durable.now()`.

A sequence holds the microseconds skipped, so moving it takes no lock and spoils no plan.
"""

from datetime import datetime, timedelta

from durable.store.database import Database

# An interval is multiplied in floating point, which would lose microseconds after some centuries.
_INSTALL = """
CREATE SEQUENCE durable.skipped MINVALUE -9223372036854775807 START 0;
SELECT nextval('durable.skipped');
CREATE OR REPLACE FUNCTION durable.now() RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT {} + last_value / 1000000 * interval '1 s'
                      + last_value % 1000000 * interval '1 us' FROM durable.skipped);
END $$;
"""
# The engine tells what came first by time, so on a stopped clock an event would count as new for
# whatever follows it. The engine's own events are addressed to waits that take them regardless.
# The outbox's order has no such meaning, and only needs to be the same in every run.
_KEEP_ORDER = """
CREATE FUNCTION durable.tick() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN PERFORM nextval('durable.skipped'); RETURN NULL; END $$;
CREATE TRIGGER tick AFTER INSERT ON durable.events
FOR EACH ROW WHEN (split_part(NEW.name, '.', 1) <> 'durable')
EXECUTE FUNCTION durable.tick();
CREATE SEQUENCE durable.messages;
ALTER TABLE durable.outbox ALTER id SET DEFAULT (
    lpad(to_hex(nextval('durable.messages')), 8, '0') || substr(gen_random_uuid()::text, 9))::uuid;
"""
_SKIP = """
WITH moved AS MATERIALIZED (SELECT setval('durable.skipped', last_value + $1) FROM durable.skipped)
SELECT durable.now() FROM moved
"""


async def install(db: Database, stopped_at: datetime | None = None) -> None:
    """Make the clock movable. It goes on running, unless it is stopped at an instant.

    A stopped clock moves by one microsecond with each event that is sent.
    """
    if stopped_at is None:
        script = _INSTALL.format("statement_timestamp()")
    else:
        script = _INSTALL.format(f"timestamptz '{stopped_at.isoformat()}'") + _KEEP_ORDER
    async with db.connection() as conn:
        await conn.execute(db.sql(script))


async def skip(db: Database, by: timedelta) -> datetime:
    """Move an installed clock, and return its new time."""
    instant: datetime = (await db.fetch(_SKIP, by // timedelta.resolution))[0][0]
    return instant
