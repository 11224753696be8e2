"""The workflow: a large purchase needs a manager, and goes to a director if none answers."""

from decimal import Decimal

import asyncpg
from pydantic import BaseModel

from durable import App, Graph, Notification

# A real application makes its tables in its own migrations, and its users sign up.
SET_UP = """
CREATE TABLE IF NOT EXISTS example_tenants (id text PRIMARY KEY, approval_limit numeric);
CREATE TABLE IF NOT EXISTS example_users (id text PRIMARY KEY, tenant text, role text);
CREATE TABLE IF NOT EXISTS example_purchases (
    id serial PRIMARY KEY, tenant text, item text, amount numeric, state text DEFAULT 'pending');
INSERT INTO example_tenants VALUES ('acme', 100), ('globex', 5000) ON CONFLICT DO NOTHING;
INSERT INTO example_users SELECT id || '-' || role, id, role
FROM example_tenants, unnest(ARRAY['clerk', 'manager', 'director']) role ON CONFLICT DO NOTHING;
"""


class Tenant(BaseModel):
    approval_limit: Decimal


class Purchase(BaseModel):
    id: int
    tenant: str
    item: str
    amount: Decimal
    state: str


async def load_tenant(db: asyncpg.Connection, id: str) -> asyncpg.Record | None:
    return await db.fetchrow("SELECT * FROM example_tenants WHERE id = $1", id)


async def load_purchase(db: asyncpg.Connection, id: int) -> asyncpg.Record | None:
    return await db.fetchrow("SELECT * FROM example_purchases WHERE id = $1", id)


async def write_state(db: asyncpg.Connection, id: int, value: str) -> None:
    await db.execute("UPDATE example_purchases SET state = $2 WHERE id = $1", id, value)


async def holders(db: asyncpg.Connection, owner: str, role: str) -> list[str]:
    rows = await db.fetch(
        "SELECT id FROM example_users WHERE tenant = $1 AND role = $2", owner, role
    )
    return [row["id"] for row in rows]


app = App()
app.owner(Tenant, load=load_tenant)
app.subject(
    "purchase",
    Purchase,
    load=load_purchase,
    write=write_state,
    writable=["state"],
    owner_field="tenant",
)
app.directory(roles=holders)


@app.notifier
async def send(notification: Notification) -> None:
    print(f"Mail to {', '.join(notification.recipients)}: {notification.name}")


g = purchase = Graph()
with g.when(g.subject.amount > g.owner.approval_limit):
    review = g.approval(
        g.role("manager"),
        exclude=g.triggered_by(),
        title=g.format("{} for {}", g.subject.item, g.subject.amount),
        expires_in="14d",
    )
    with review.escalate(after="2 business_days"):
        g.reassign(g.role("director"))
        g.notify("overdue", g.role("director"))
    # "error" is for a manager's own purchase, when there is no one else to ask.
    with review.on("rejected", "expired", "error"):
        g.set_field(g.subject.state, "rejected")
        g.end()
g.set_field(g.subject.state, "approved")
