"""The two schemas of one test: the engine's, and one for the tables that the test makes."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

import asyncpg

from durable.errors import ConfigurationError
from durable.store.database import Database

_CREATE = 'CREATE SCHEMA "{}_app"'
_SEARCH_PATH = "SHOW search_path"
_DROP = """SET LOCAL lock_timeout = '5s'; DROP SCHEMA IF EXISTS "{0}_app", "{0}" CASCADE"""


async def create(db: Database) -> str:
    """Create the test's own schema, and return a URL under which new tables are made there.

    It is apart from the engine's, whose `events` and `queue` would hide a user's.
    """
    name = db.location.schema
    await db.fetch(_CREATE.format(name))
    ((inherited,),) = await db.fetch(_SEARCH_PATH)
    path = ",".join(filter(None, [f"{name}_app", inherited]))
    address, _, query = db.location.url.partition("?")
    parameters = dict(parse_qsl(query))
    parameters.pop("search_path", None)
    # `options` is the form that every driver takes. A space would end it.
    setting = "-csearch_path=" + path.replace("\\", "\\\\").replace(" ", "\\ ")
    parameters["options"] = f"{parameters.get('options', '')} {setting}".strip()
    return f"{address}?{urlencode(parameters, safe='/', quote_via=quote)}"


async def pool(url: str) -> "asyncpg.Pool[Any]":
    """Return an ordinary pool, which connects when it is first used."""
    return await asyncpg.create_pool(url, min_size=0)


@asynccontextmanager
async def lend(db: Any) -> AsyncIterator[Any]:
    """Yield a connection or one of a pool's, in a transaction. Anything else is yielded as is."""
    async with AsyncExitStack() as stack:
        if isinstance(db, asyncpg.Pool):
            db = await stack.enter_async_context(db.acquire())
        if isinstance(db, asyncpg.Connection):
            await stack.enter_async_context(db.transaction())
        yield db


async def drop(db: Database) -> None:
    """Drop both schemas, and all that is in them."""
    try:
        async with db.transaction() as conn:
            await conn.execute(_DROP.format(db.location.schema))
    except asyncpg.LockNotAvailableError:
        raise ConfigurationError(
            f'The schema "{db.location.schema}" could not be dropped, because a transaction that '
            "used it is still open. End it before the test ends."
        ) from None
