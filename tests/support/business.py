"""A host with invoices in a real table, for the tests of the business model."""

from datetime import date
from decimal import Decimal

from pydantic import BaseModel

from durable import replay


class Invoice(BaseModel):
    id: int
    tenant: str | None = None
    number: str = ""
    total: Decimal = Decimal(0)
    paid: bool = False
    due_on: date | None = None
    manager: str | None = None
    state: str = "draft"


class Invoices:
    """Registers the subject type "invoice". `loads` counts the calls of its loader."""

    def __init__(self, app, db, schema):
        self._db = db
        self._table = f"{schema}.invoices"
        self.loads = 0
        self.broken = False
        app.subject(
            "invoice",
            Invoice,
            load=self._load,
            write=self._write,
            writable=["paid", "state", "due_on"],
            owner_field="tenant",
            scan=self._scan,
        )

    async def create_table(self):
        await self._db.execute(
            "CREATE TABLE invoices (id serial PRIMARY KEY, tenant text, number text DEFAULT '',"
            " total numeric DEFAULT 0, paid boolean DEFAULT false, due_on date, manager text,"
            " state text DEFAULT 'draft')"
        )
        return self

    async def add(self, **fields):
        """Returns the new invoice as a subject."""
        id = await self._db.fetchval("INSERT INTO invoices DEFAULT VALUES RETURNING id")
        await self.change(("invoice", id), **fields)
        return "invoice", id

    async def change(self, subject, **fields):
        for field, value in fields.items():
            await self._write(self._db, subject[1], field, value)

    async def get(self, subject):
        return await self._db.fetchrow("SELECT * FROM invoices WHERE id = $1", subject[1])

    async def _load(self, db, id: int):
        self.loads += 1
        if self.broken:
            raise ConnectionError("The invoices are away.")
        return await db.fetchrow(f"SELECT * FROM {self._table} WHERE id = $1", id)

    async def _write(self, db, id: int, field, value):
        await db.execute(f"UPDATE {self._table} SET {field} = $2 WHERE id = $1", id, value)

    async def _scan(self, db, after: int | None, limit, owner):
        rows = await db.fetch(
            f"SELECT id FROM {self._table} WHERE id > $1 AND ($3::text IS NULL OR tenant = $3)"
            " ORDER BY id LIMIT $2",
            after or 0,
            limit,
            owner,
        )
        return [id for (id,) in rows]


async def assert_replays(graph, instance):
    """The history alone, with no app and no database, must give the instance's state."""
    live = await instance.describe()
    replayed = replay(graph, await instance.history())
    for name in ("status", "node", "output", "failure", "vars", "owner", "subject"):
        assert getattr(replayed, name) == getattr(live, name)
