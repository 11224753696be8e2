"""What the doctor asks of PostgreSQL itself: its settings, and who keeps vacuum from its work."""

from dataclasses import dataclass
from datetime import timedelta

from durable.store.database import Database

_MANY_TRANSACTIONS = 100_000  # About a minute of a busy engine.

_SETTINGS_OFF = """
SELECT name FROM unnest(ARRAY['fsync', 'synchronous_commit']) name
WHERE current_setting(name) = 'off'
"""
# A snapshot holds back its own database, and a write every database. A standby's sender has no
# start, and another role's is hidden from most: those go by the transactions since.
_TRANSACTIONS = f"""
SELECT pid, usename, application_name, clock_timestamp() - xact_start,
       greatest(age(backend_xid), age(backend_xmin)) AS behind
FROM pg_stat_activity
WHERE pid <> pg_backend_pid() AND usename IS NOT NULL
  AND (backend_xid IS NOT NULL
       OR backend_xmin IS NOT NULL AND coalesce(datname = current_database(), true))
  AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
  AND coalesce(xact_start <= clock_timestamp() - $1::interval,
               greatest(age(backend_xid), age(backend_xmin)) > {_MANY_TRANSACTIONS})
ORDER BY behind DESC, xact_start LIMIT 10
"""
_PREPARED = """
SELECT gid, owner, clock_timestamp() - prepared FROM pg_prepared_xacts
WHERE prepared <= clock_timestamp() - $1::interval ORDER BY prepared LIMIT 10
"""
_SLOTS = f"""
SELECT slot_name, active_pid, behind
FROM pg_replication_slots, greatest(age(xmin), age(catalog_xmin)) behind
WHERE behind > CASE WHEN active THEN {_MANY_TRANSACTIONS} ELSE -1 END ORDER BY behind DESC LIMIT 10
"""


@dataclass(frozen=True, slots=True)
class OpenTransaction:
    """A session that holds back vacuum. `age` is None where PostgreSQL does not tell it."""

    pid: int
    user: str
    application: str | None
    age: timedelta | None
    transactions_behind: int


async def settings_off(db: Database) -> list[str]:
    """Name those settings that keep commits durable which are off for this connection."""
    return [name for (name,) in await db.fetch(_SETTINGS_OFF)]


async def old_transactions(db: Database, patience: timedelta) -> list[OpenTransaction]:
    """List the sessions whose transactions hold back vacuum, the worst first."""
    return [OpenTransaction(*row) for row in await db.fetch(_TRANSACTIONS, patience)]


async def old_prepared(db: Database, patience: timedelta) -> list[tuple[str, str, timedelta]]:
    """List prepared transactions that nobody has finished: name, user and age."""
    return [(name, user, age) for name, user, age in await db.fetch(_PREPARED, patience)]


async def lagging_slots(db: Database) -> list[tuple[str, int | None, int]]:
    """List the replication slots that hold back vacuum: name, reader's pid, transactions behind."""
    return [(name, pid, behind) for name, pid, behind in await db.fetch(_SLOTS)]
