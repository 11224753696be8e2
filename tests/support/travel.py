"""A step type that writes through `once`, for the tests of forks and upgrades."""

import asyncio
from types import SimpleNamespace

from durable import Fail, Retry
from tests.support.graphs import node, ref


def book(id, what=None, **keys):
    return node(id, "t.book", {"what": id if what is None else what}, **keys)


def undoable(id, **keys):
    undo = {"type": "t.unbook", "config": {"what": ref(f"steps.{id}.output")}}
    return book(id, compensate=undo, **keys)


def hear(id="hear", **config):
    return node(id, "wait", {"event": "go", **config})


class Books:
    """A `what` in `broken` fails, one in `flaky` backs off, and one in `held` waits for `go_on`."""

    def __init__(self, app, db, schema):
        self.attempts, self.undone = [], []
        self.broken, self.flaky, self.held = set(), set(), set()
        self.go_on = asyncio.Event()
        self._db = db

        async def handler(ctx, config: dict):
            what = config["what"]
            self.attempts.append(SimpleNamespace(what=what, key=ctx.idempotency_key))

            async def write(db):
                insert = f"INSERT INTO {schema}.books (instance, what) VALUES ($1, $2)"
                await db.execute(insert, ctx.instance_id, str(what))

            if what in self.held:
                await self.go_on.wait()
            if what in self.broken:
                raise Fail("broken")
            if what in self.flaky:
                raise Retry("flaky", after="1h")
            await ctx.once("book", write)
            return what

        app.step("t.book")(handler)
        app.step("t.other")(handler)

        @app.step("t.unbook")
        async def unbook(ctx, config: dict):
            self.undone.append(config["what"])

    async def create_table(self):
        await self._db.execute("CREATE TABLE books (id serial, instance text, what text)")
        return self

    async def of(self, instance):
        """List what an instance's `once` effects have committed, in order."""
        query = "SELECT what FROM books WHERE instance = $1 ORDER BY id"
        return [what for (what,) in await self._db.fetch(query, instance.id)]
