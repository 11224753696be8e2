"""What a client and its instance handles share."""

from durable.client.results import Results
from durable.runtime.programs import Programs
from durable.store import schema
from durable.store.database import Connection, Database
from durable.store.hints import Hint, HintSender
from durable.store.location import Location


class Session:
    """A pool, the caches on it, and its background work, all begun on first use."""

    def __init__(self, location: Location) -> None:
        self.db = Database(location)
        self.programs = Programs(self.db)
        self.results = Results(self.db)
        self.current_versions: dict[tuple[str, str], int] = {}
        """By owner and key. A start checks its entry in the statement that uses it."""
        self._hints = HintSender(self.db)
        self._checked = False

    async def ready(self) -> Database:
        """Return the database, having checked once that its schema is this release's."""
        if not self._checked:
            await schema.check_schema(self.db)
            self._checked = True
        return self.db

    def hint(
        self, hint: Hint, instance_id: str | None = None, *, conn: "Connection | None" = None
    ) -> None:
        """Announce committed work. What a caller's transaction holds is polled for."""
        if conn is None or not conn.is_in_transaction():
            self._hints.send(hint, instance_id)

    async def close(self) -> None:
        """Stop the background work and close the pool."""
        await self.results.close()
        await self._hints.flush()
        await self.db.close()
