"""A shop's step types. `order.json` puts them together."""

from decimal import Decimal

import asyncpg
from pydantic import BaseModel

from durable import App, Context, Done, Retry

app = App()

CARD_LIMIT = Decimal(500)
# A real shop makes its tables in its own migrations. The lock lets first orders take turns.
CREATE_LEDGER = """
SELECT pg_advisory_xact_lock(hashtext('example_ledger'));
CREATE TABLE IF NOT EXISTS example_ledger (id serial PRIMARY KEY, order_id text, amount numeric)
"""


class Charge(BaseModel):
    order_id: str
    amount: Decimal


class Receipt(BaseModel):
    entry: int


@app.step("shop.charge", outcomes=["paid", "declined"])
async def charge(ctx: Context, config: Charge) -> Done[Receipt]:
    """Take the payment, and book it exactly once."""
    # A payment provider would be called here, with ctx.idempotency_key.
    if config.amount > CARD_LIMIT:
        return Done("declined")

    async def book(db: asyncpg.Connection) -> int:
        await db.execute(CREATE_LEDGER)
        entry: int = await db.fetchval(
            "INSERT INTO example_ledger (order_id, amount) VALUES ($1, $2) RETURNING id",
            config.order_id,
            config.amount,
        )
        return entry

    return Done("paid", Receipt(entry=await ctx.once("book", book)))


@app.step("shop.request_pickup", retry={"backoff": [0.2]})
def request_pickup(ctx: Context) -> None:
    """Ask the carrier to fetch the parcel. This carrier never answers the first call."""
    if ctx.attempt == 1:
        raise Retry("carrier_busy", "The carrier did not answer.")
