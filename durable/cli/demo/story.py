"""The demo, from its first order to its verdict."""

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from decimal import Decimal
from pathlib import Path
from secrets import token_hex
from time import monotonic

from durable.cli import terminal
from durable.cli.connecting import DatabaseUrl, Target
from durable.cli.demo import shop
from durable.cli.demo.audit import Count, Order, audit
from durable.cli.demo.workers import LEASE_SECONDS, DemoFailed, Workers
from durable.cli.timeline import say_timeline
from durable.client.client import Client
from durable.client.instance import Instance
from durable.store.database import Database
from durable.store.local import LocalDatabase
from durable.store.location import LOCAL, Location

_COUNT, _HUNG = 200, 80
_ORDERS = [Order(f"A{n:03}", Decimal(990 + 35 * n) / 100, n == _HUNG) for n in range(_COUNT)]


async def demo(*, database: DatabaseUrl = None) -> None:
    """Run orders on two workers, kill one with SIGKILL in mid-step, and check the books.

    It works in a schema of its own, which it drops at the end.
    """
    location = Target(database=database, schema=f"durable_demo_{token_hex(4)}").locate()
    if location.url == LOCAL:
        location = Location(LocalDatabase().start(), location.schema)
    _cancel_on(signal.SIGTERM, signal.SIGHUP)
    async with _shop(location) as (client, db):
        with Workers(location) as workers:
            hung = await _play(client, db, workers)
        terminal.say()
        terminal.say(terminal.text(f"The timeline of order {_ORDERS[_HUNG].order_id}", "bold"))
        say_timeline(await hung.steps())
        _give_verdict(await audit(client, db, _ORDERS, hung))


def _cancel_on(*numbers: signal.Signals) -> None:
    task = asyncio.current_task()
    assert task is not None
    for number in numbers:
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)


@asynccontextmanager
async def _shop(location: Location) -> AsyncIterator[tuple[Client, Database]]:
    db = Database(location, size=1)
    try:
        await db.fetch(f'CREATE SCHEMA "{location.schema}"')
        try:
            async with Client(location.url, app=shop.app, schema=location.schema) as client:
                await client.migrate()
                await db.fetch(shop.CREATE_LEDGER)
                await client.publish("order", Path(__file__).with_name("order.json"))
                yield client, db
        finally:
            await db.fetch(f'DROP SCHEMA "{location.schema}" CASCADE')
    finally:
        await db.close()


async def _play(client: Client, db: Database, workers: Workers) -> Instance:
    """Run every order to its end, through the kill, and return the one that was hung."""
    began, order_id = monotonic(), _ORDERS[_HUNG].order_id

    def tell(line: str, style: str = "") -> None:
        terminal.say(
            terminal.text(f"{monotonic() - began:4.1f}s ", "dim"), terminal.text(line, style)
        )

    async def booker() -> int | None:
        rows = await db.fetch("SELECT pid FROM durable.ledger WHERE order_id = $1", order_id)
        return rows[0]["pid"] if rows else None

    async def taken_over() -> bool:
        return any(run.error for run in await hung.steps())

    async def all_ended() -> bool:
        return all(found.ended_at for found in await client.instances(limit=_COUNT))

    tell(f"Each order is reserved, charged and shipped, in the schema {db.location.schema}.")
    pids = {workers.start(), workers.start()}
    await workers.until("the workers to start", workers.ready)
    tell(f"Workers {min(pids)} and {max(pids)} are running.")
    hung = (await client.start_many("order", _ORDERS))[_HUNG]
    tell(f"Placed {_COUNT} orders.")

    victim = await workers.until(f"order {order_id} to be booked", booker)
    tell(f"Worker {victim} has booked order {order_id}, and has not finished that step.")
    workers.kill(victim)
    tell(f"kill -9 {victim}", "bold red")
    await workers.until("the takeover", taken_over)
    (survivor,) = pids - {victim}
    tell(f"Its {LEASE_SECONDS} s lease has lapsed, and worker {survivor} has taken over.")
    await workers.until("the orders to end", all_ended)
    tell("Every order has ended.")
    return hung


def _give_verdict(counts: list[Count]) -> None:
    marks = {True: terminal.text("ok", "green"), False: terminal.text("WRONG", "bold red")}
    terminal.say()
    terminal.say(terminal.text("What the database says", "bold"))
    terminal.say_table(
        ["", "FOUND", "EXPECTED", ""],
        ([count.what, count.found, count.expected, marks[count.right]] for count in counts),
    )
    terminal.say()
    if not all(count.right for count in counts):
        raise DemoFailed("The counts are wrong.")
    terminal.say(terminal.text("Every order finished, and was booked exactly once.", "bold green"))
