"""The faults. Each says whether it struck, and is tried again until it has."""

import asyncio
import signal
from collections import Counter
from contextlib import asynccontextmanager, suppress
from functools import partial
from random import Random

from durable.store.database import Database
from durable.store.location import locate
from tests.chaos.driver import insist
from tests.chaos.shop import APP
from tests.support.waiting import until

LEASE = 2

_HELD = """
SELECT count(*) FROM durable.queue q JOIN durable.workers w ON w.id = q.worker_id
WHERE w.name LIKE $1
"""
_LEASED = "SELECT count(*) FROM durable.workers WHERE name LIKE $1"
_WRITING = "SELECT array_agg(backend_xid::text) FROM pg_stat_activity WHERE backend_xid IS NOT NULL"


class Post:
    """A place that is kept filled with a worker."""

    def __init__(self, rig, url):
        self._rig, self._url = rig, url
        self.process = None
        self.lock = asyncio.Lock()

    @property
    def name(self):
        return f"%:{self.process.pid}"

    async def fill(self):
        options = "--lease", LEASE, "--grace", 1, "--database", self._url
        self.process = self._rig.processes.spawn(APP, *options)
        await self.process.ready()


class Faults:
    """The first worker is behind `relay`, and the driver behind `driver_relay`."""

    def __init__(self, rig, workers, relay, driver_relay, seed, patience):
        self.struck = Counter()
        self.found = []
        self.posts = [Post(rig, rig.url if number else relay.url) for number in range(workers)]
        self._rig, self._random, self._patience = rig, Random(seed), patience
        self._db = Database(locate(rig.url, "durable"))
        self._locks = {thing: asyncio.Lock() for thing in (rig.database, relay, driver_relay)}
        lose, lose_drivers = partial(self._lose, relay), partial(self._lose, driver_relay)
        self.kinds = {
            "SIGKILL": self._kill,
            "SIGSTOP past the lease": self._freeze,
            "SIGTERM": self._terminate,
            "PostgreSQL crashed": self._crash,
            "a worker's connections dropped": partial(self._drop, relay),
            "the caller's connections dropped": partial(self._drop, driver_relay),
            "lost reply to a step's commit": partial(lose, b'"output":'),
            "lost reply to a once": partial(lose, b"finish_once"),
            "lost reply to a worker's transaction": partial(lose, b"COMMIT;\0"),
            "lost reply to a start": partial(lose_drivers, b"go-"),
            "lost reply to an event": partial(lose_drivers, b"say-"),
            "lost reply to a decision": partial(lose_drivers, b"COMMIT;\0"),
        }

    async def run(self, total, progress, loaded):
        """Spread faults over the run, whose `progress()` goes from 0 to 1. They may overlap.

        Once `loaded()` is false, there will be nothing more to strike.
        """
        kinds = list(self.kinds)
        plan = ([*kinds, *kinds[:2], *kinds[:3]] * total)[:total]
        self._random.shuffle(plan)
        async with asyncio.TaskGroup() as group:
            for number, kind in enumerate(plan, 1):
                while loaded() and progress() < number / (total + 1):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
                group.create_task(self._strike(kind, loaded))
        await self._db.close()

    def dismiss_workers(self):
        for post in self.posts:
            self._has_fallen(post)
            post.process.kill()
            post.process.wait()

    async def _strike(self, kind, loaded):
        while loaded():
            if await self.kinds[kind]():
                self.struck[kind] += 1
                return
            await asyncio.sleep(0.05)

    async def _ask(self, statement, *arguments):
        return (await insist(partial(self._db.fetch, statement, *arguments)))[0][0]

    def _has_fallen(self, post):
        if fallen := post.process.poll() is not None:
            last = f"status {post.process.returncode} after {post.process.log[-4000:]}"
            self.found.append(("a worker stopped by itself", last))
        return fallen

    @asynccontextmanager
    async def _caught(self):
        """Stop a worker in its tracks, so that it is certain whether it holds work."""
        post = self._random.choice(self.posts)
        async with post.lock:
            if self._has_fallen(post):
                await post.fill()
            process = post.process
            process.send_signal(signal.SIGSTOP)
            try:
                yield post if await self._ask(_HELD, post.name) else None
            finally:
                process.send_signal(signal.SIGCONT)

    async def _kill(self):
        async with self._caught() as post:
            if post:
                post.process.kill()
                await post.fill()
            return post

    async def _terminate(self):
        async with self._caught() as post:
            if post:
                post.process.terminate()
                post.process.send_signal(signal.SIGCONT)
                await until(lambda: post.process.poll() is not None, self._patience)
                if post.process.returncode:
                    self.found.append(("SIGTERM was not graceful", post.process.log[-2000:]))
                await post.fill()
            return post

    async def _freeze(self):
        """It is not woken until its lease and its locks have gone, as it might never be."""
        # One at a time, since only a worker that runs can take over.
        async with self._locks.setdefault("freeze", asyncio.Lock()), self._caught() as post:
            if not post:
                return False
            writing = set(await self._ask(_WRITING) or ())
            try:
                async with asyncio.timeout(self._patience / 2):
                    while await self._ask(_LEASED, post.name) or writing.intersection(  # noqa: ASYNC110
                        await self._ask(_WRITING) or ()
                    ):
                        await asyncio.sleep(0.2)
            except TimeoutError:
                self.found.append(("a frozen worker kept its lease or its locks", post.name))
            await asyncio.sleep(self._random.random())
            return True

    async def _crash(self):
        database = self._rig.database
        async with self._locks[database]:
            if not await self._ask(_HELD, "%"):
                return False
            await asyncio.to_thread(database.stop, immediate=True)
            await asyncio.sleep(self._random.random())
            await asyncio.to_thread(database.start)
            return True

    async def _drop(self, relay):
        return relay.drop()

    async def _lose(self, relay, marker):
        async with self._locks[relay]:
            before = relay.lost
            relay.lose_reply_to(marker)
            with suppress(TimeoutError):
                await until(lambda: relay.lost > before, 3)
            relay.lose_reply_to(None)
            return relay.lost > before
