"""Dry runs of stored definitions."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import anyio.to_thread

from durable.client.publishing import Publisher
from durable.errors import UnknownDefinition
from durable.rehearsal.calls import Request
from durable.rehearsal.library import Source
from durable.rehearsal.scenario import Given
from durable.steps.results import DurationLike
from durable.store import definitions

T = TypeVar("T")


async def walk_stored(
    call: Callable[[Request], T],
    publisher: Publisher,
    known: dict[str, Source],
    source: Source,
    input: object,
    timeout: DurationLike,
    given: Given,
) -> T:
    """Make the call on a thread. A child that is not `known` is the one the owner would start."""
    loop, db, owner = asyncio.get_running_loop(), publisher.session.db, publisher.owner

    async def load(key: str) -> Source:
        version_id = await definitions.current_version(db, owner, key, None)
        if version_id is None:
            raise UnknownDefinition(f'No active definition has the key "{key}". Publish one first.')
        *_, subject_type, graph = await definitions.load_version(db, version_id, None)
        return Source(graph, subject_type)

    def lookup(key: str) -> Source:
        return known.get(key) or asyncio.run_coroutine_threadsafe(load(key), loop).result()

    request = Request(source, input, publisher.app, lookup, timeout, given, owner or None)
    return await anyio.to_thread.run_sync(partial(call, request), abandon_on_cancel=True)
