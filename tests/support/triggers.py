"""Running the trigger services one pass at a time, on a clock that the test sets."""

from datetime import datetime, timedelta

from durable.runtime.service import POLL_SECONDS
from durable.runtime.triggers.scheduling import fire_slots
from durable.runtime.triggers.starts import start_pending
from durable.store import agenda
from durable.store.hints import Hint
from durable_worker.waking import deliver_events
from tests.support.waiting import until_waiting


class Triggers:
    """Its worker runs steps, and acts on no trigger unless it is told to."""

    def __init__(self, client, db, start_worker, skip_time):
        self._client = client
        self._db = db
        self._start_worker = start_worker
        self._skip_time = skip_time
        self._worker = None

    async def engine(self):
        self._worker = self._worker or await self._start_worker(roles=["steps"])
        return self._worker._engine

    async def now(self):
        return await self._db.fetchval(f"SELECT {self._client._session.db.sql('durable.now()')}")

    async def next_due(self):
        todo = await agenda.read(self._client._session.db, self._client.app.registry.subjects, [])
        return min(filter(None, map(todo.duties.get, (Hint.TRIGGERS, Hint.SLOTS))), default=None)

    async def set_time(self, instant):
        """Move the clock, and do nothing about what falls due."""
        instant = datetime.fromisoformat(instant) if isinstance(instant, str) else instant
        await self._skip_time(instant - await self.now())

    async def settle(self, **later):
        """Do all that is due, as a worker would that came back so much `later`."""
        if later:
            await self._skip_time(timedelta(**later))
        engine = await self.engine()
        while (due := await self.next_due()) and due <= await self.now():
            await fire_slots(engine)
            await start_pending(engine)

    async def run_until(self, instant):
        """Do everything on time, up to an instant."""
        while (due := await self.next_due()) and due <= datetime.fromisoformat(instant):
            await self.set_time(max(due, await self.now()))
            await self.settle()

    async def started(self, definition=None):
        """Return the instances, oldest first."""
        return (await self._client.instances(definition=definition, limit=1000))[::-1]

    async def results(self, definition=None):
        return [
            await self._client.instance(i.id).result(30) for i in await self.started(definition)
        ]

    async def finish(self, summary):
        """Send "go" to an instance, and return its result."""
        instance = self._client.instance(summary.id)
        await until_waiting(instance)
        await instance.signal("go")
        while await deliver_events(await self.engine()) < POLL_SECONDS:
            pass
        return await instance.result(30)

    async def count(self):
        return await self._db.fetchval("SELECT count(*) FROM instances")
