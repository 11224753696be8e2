"""Taking turns at a subject. Its row is the host's, so the lock is on its name."""

from durable.machine.records import Subject
from durable.store.database import Connection, Database

_LOCK = "SELECT pg_advisory_xact_lock(hashtextextended($1 || ' subject ' || $2, 0))"


async def lock(db: Database, subject: Subject, conn: Connection) -> None:
    """Wait for any other transaction that has locked this subject, and hold it until ours ends."""
    await db.fetch(_LOCK, db.location.schema, subject.key, conn=conn)
