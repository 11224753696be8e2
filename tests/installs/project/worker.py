"""A user's step types, in a module whose name the library must leave free."""

import asyncpg
from pydantic import BaseModel

from durable import App, Context, Done

app = App()


class Call(BaseModel):
    cents: int


class Bill(BaseModel):
    total: int


@app.step("meter.charge", outcomes=["charged", "spent"])
async def charge(ctx: Context, config: Call) -> Done[Bill]:
    async def book(db: asyncpg.Connection) -> int:
        await db.execute("CREATE TABLE IF NOT EXISTS charges (tenant text, cents int)")
        await db.execute("INSERT INTO charges VALUES ($1, $2)", ctx.owner, config.cents)
        total: int = await db.fetchval("SELECT sum(cents) FROM charges")
        return total

    total = await ctx.once("book", book)
    return Done("spent" if total >= 100 else "charged", Bill(total=total))
