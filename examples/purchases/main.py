"""Serve purchase approvals for two tenants, with a worker in the same process.

    python examples/purchases/main.py
    curl localhost:8000/purchases -H 'X-User: acme-clerk' --json '{"item": "Desk", "amount": 400}'
    curl localhost:8000/approvals -H 'X-User: acme-manager'
    curl localhost:8000/approvals/ID -H 'X-User: acme-manager' --json '{"approve": true}'
    curl localhost:8000/purchases -H 'X-User: acme-clerk'

It needs the `web` extra. It uses DURABLE_DATABASE_URL, or else the local database, and PORT.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import asyncpg
import uvicorn
from fastapi import FastAPI
from purchases_api import router
from purchasing import SET_UP, app, purchase

from durable import Client
from durable.store.local import LocalDatabase
from durable_worker import Worker

URL = os.environ.get("DURABLE_DATABASE_URL") or LocalDatabase().start()
SCHEMA = os.environ.get("DURABLE_SCHEMA", "durable_example")


@asynccontextmanager
async def lifespan(api: FastAPI) -> AsyncIterator[None]:
    async with asyncpg.create_pool(URL, min_size=1) as db:
        await db.execute(SET_UP)
        async with Worker(app, URL, schema=SCHEMA), Client(URL, app=app, schema=SCHEMA) as client:
            await client.publish("purchase", purchase, subject_type="purchase")
            api.state.db, api.state.client = db, client
            yield


api = FastAPI(title="Purchases", lifespan=lifespan)
api.include_router(router)
uvicorn.run(api, port=int(os.environ.get("PORT", "8000")))
