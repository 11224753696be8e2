"""Advisory locks, for taking turns at something that has no row of ours to lock.

Each lasts until its transaction ends, so that it works through a pooler.
"""

from durable.store.database import Connection, Database

_WAIT_FOR = "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))"
_TRY = "SELECT pg_try_advisory_xact_lock(hashtextextended($1, 0))"


async def take(db: Database, kind: str, *names: str, conn: Connection) -> None:
    """Take a lock, waiting for any other transaction that has it."""
    await db.fetch(_WAIT_FOR, _key(db, kind, *names), conn=conn)


async def take_if_free(db: Database, kind: str, *, conn: Connection) -> bool:
    """Take a lock, or return False if another transaction has it."""
    return bool((await db.fetch(_TRY, _key(db, kind), conn=conn))[0][0])


def _key(db: Database, kind: str, *names: str) -> str:
    return " ".join(["durable", kind, db.location.schema, *names])
