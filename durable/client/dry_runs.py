"""Dry runs of stored definitions."""

import asyncio

from durable.client.publishing import Publisher
from durable.dry_runs.calls import Request
from durable.dry_runs.library import Source
from durable.dry_runs.scenario import Given
from durable.errors import UnknownDefinition
from durable.payloads import Json
from durable.steps.results import DurationLike
from durable.store import definitions


def request(
    publisher: Publisher,
    content: tuple[dict[str, Json], str | None],
    draft_of: str | None,
    input: object,
    timeout: DurationLike,
    given: Given,
) -> Request:
    """Prepare to walk a graph and its subject type on a thread, which reads through this loop.

    A child is the version that the owner would start. A draft that starts its own key gets itself,
    as it would once published.
    """
    source = Source(*content)
    loop, db, owner = asyncio.get_running_loop(), publisher.session.db, publisher.owner

    async def load(key: str) -> Source:
        version_id = await definitions.current_version(db, owner, key, None)
        if version_id is None:
            raise UnknownDefinition(f'No active definition has the key "{key}". Publish one first.')
        *_, subject_type, graph = await definitions.load_version(db, version_id, None)
        return Source(graph, subject_type)

    def lookup(key: str) -> Source:
        if key == draft_of:
            return source
        return asyncio.run_coroutine_threadsafe(load(key), loop).result()

    return Request(source, input, publisher.app, lookup, timeout, given, owner or None)
