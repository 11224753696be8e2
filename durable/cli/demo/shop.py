"""The application that the demo's workers serve."""

import asyncio
import os
import signal
import sys
from collections.abc import AsyncIterator
from decimal import Decimal

from pydantic import BaseModel

from durable.steps.app import App
from durable.steps.context import Context
from durable.store.pool import AsyncpgConnection

# No unique key: only `once` stands between an order and a second booking.
CREATE_LEDGER = """
CREATE TABLE durable.ledger (
    entry serial PRIMARY KEY, order_id text NOT NULL, amount numeric NOT NULL, pid integer NOT NULL
)
"""
_REMOTE_CALL_SECONDS = 0.15


async def _lifespan() -> AsyncIterator[str]:
    # The demo holds the other end of stdin, so not even SIGKILL makes it leave a worker behind.
    asyncio.get_running_loop().add_reader(sys.stdin, signal.raise_signal, signal.SIGKILL)
    yield f'"{os.environ["DURABLE_SCHEMA"]}".ledger'


app = App(lifespan=_lifespan)


class Charge(BaseModel):
    order_id: str
    amount: Decimal
    hang: bool


@app.step("shop.reserve")
async def reserve(ctx: Context) -> dict[str, int]:
    """Stand in for a call to the warehouse."""
    await asyncio.sleep(_REMOTE_CALL_SECONDS)
    return {"worker": os.getpid()}


@app.step("shop.charge")
async def charge(ctx: Context, config: Charge) -> dict[str, int]:
    """Book the order, then stand in for sending its receipt."""

    async def book(db: AsyncpgConnection) -> tuple[int, int]:
        entry = await db.fetchval(
            f"INSERT INTO {ctx.deps} (order_id, amount, pid) VALUES ($1, $2, $3) RETURNING entry",
            config.order_id,
            config.amount,
            os.getpid(),
        )
        return entry, os.getpid()

    entry, booked_by = await ctx.once("book", book)
    if config.hang and booked_by == os.getpid():
        # The booking has committed and the step's result never will: the worst moment to die.
        await asyncio.Event().wait()
    await asyncio.sleep(_REMOTE_CALL_SECONDS)
    return {"entry": entry, "booked_by": booked_by, "worker": os.getpid()}


@app.step("shop.ship")
async def ship(ctx: Context) -> dict[str, int]:
    """Stand in for a call to the carrier."""
    await asyncio.sleep(_REMOTE_CALL_SECONDS)
    return {"worker": os.getpid()}
