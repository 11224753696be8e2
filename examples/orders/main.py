"""Place two orders, with a worker in the same process: `python examples/orders/main.py`.

It uses DURABLE_DATABASE_URL, or else the local database.
"""

import asyncio
import os
from pathlib import Path

from shop import app

from durable import Client, InstanceFailed
from durable_worker import Worker

URL = os.environ.get("DURABLE_DATABASE_URL", "local")
SCHEMA = os.environ.get("DURABLE_SCHEMA", "durable_example")


async def main() -> None:
    async with Worker(app, URL, schema=SCHEMA), Client(URL, app=app, schema=SCHEMA) as client:
        await client.publish("order", Path(__file__).with_name("order.json"))

        order = await client.start("order", {"order_id": "A1", "amount": "19.90"})
        # The order has not reached its wait yet. An event with a correlation is kept for it.
        await client.emit("parcel.sent", {"code": "TRACK-1"}, correlation="A1")
        print("A1:", await order.result())
        for run in await order.steps():
            print(f"  {run.node}, attempt {run.attempt}: {run.status}")

        try:
            await client.run("order", {"order_id": "A2", "amount": "900"})
        except InstanceFailed as error:
            print("A2:", error.message)


asyncio.run(main())
