"""Book three trips, of which two are undone: `python examples/travel/main.py`.

It uses DURABLE_DATABASE_URL, or else the local database.
"""

import asyncio
import os

from travel import app, trip

from durable import Client, InstanceFailed
from durable_worker import Worker

URL = os.environ.get("DURABLE_DATABASE_URL", "local")
SCHEMA = os.environ.get("DURABLE_SCHEMA", "durable_example")


async def main() -> None:
    async with Worker(app, URL, schema=SCHEMA), Client(URL, app=app, schema=SCHEMA) as client:
        await client.publish("trip", trip)
        for city, price in (("Lisbon", 640), ("Atlantis", 640), ("Tokyo", 2400)):
            try:
                print(f"{city}:", await client.run("trip", {"city": city, "price": price}))
            except InstanceFailed as error:
                print(f"{city}: {error.message} Its bookings were cancelled.")


asyncio.run(main())
