"""Import 10,000 made-up contacts, four of them bad: `python examples/batch_import/main.py`.

It uses DURABLE_DATABASE_URL, or else the local database.
"""

import asyncio
import os
import tempfile
from pathlib import Path

import asyncpg
from contacts import CREATE_TABLE, app

from durable import Client
from durable.store.local import LocalDatabase
from durable_worker import Worker

URL = os.environ.get("DURABLE_DATABASE_URL") or LocalDatabase().start()
SCHEMA = os.environ.get("DURABLE_SCHEMA", "durable_example")


async def main(path: str) -> None:
    async with asyncpg.create_pool(URL, min_size=1) as db:
        await db.execute(CREATE_TABLE)
    async with Worker(app, URL, schema=SCHEMA), Client(URL, app=app, schema=SCHEMA) as client:
        await client.publish("import", Path(__file__).with_name("import.json"))
        print(await client.run("import", {"path": path}))


with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
    rows = (f"u{n},{f'u{n}@example.com' if n % 2500 else 'none'}" for n in range(10_000))
    print("name,email", *rows, sep="\n", file=file, flush=True)
    asyncio.run(main(file.name))
