"""Waiting for an instance's result, and telling on stderr how it gets on."""

import asyncio
from contextlib import suppress
from datetime import datetime
from time import monotonic

from durable.cli import terminal, timeline
from durable.client.instance import Instance
from durable.errors import DatabaseUnavailable
from durable.payloads import Json

_LEAST_REST_SECONDS = 0.2
# A look reads the whole history. Resting in proportion keeps that from slowing a long run.
_REST_PER_LOOK = 10


async def follow(instance: Instance, timeout: float | None) -> Json:
    """Return or raise what `instance.result` does, having printed each attempt as it ended."""
    result = asyncio.create_task(instance.result(timeout))
    teller = _Teller(instance)
    rest = _LEAST_REST_SECONDS
    try:
        while True:
            ended, _ = await asyncio.wait([result], timeout=rest)
            began = monotonic()
            with suppress(DatabaseUnavailable):  # The wait for the result outlasts an outage.
                await teller.tell()
            if ended:
                return result.result()
            rest = max(_LEAST_REST_SECONDS, _REST_PER_LOOK * (monotonic() - began))
    except asyncio.CancelledError:
        terminal.note(
            f"Instance {instance.id} is kept, and a worker can go on with it. "
            f"To end it: durable terminate {instance.id}"
        )
        raise
    finally:
        result.cancel()
        await asyncio.gather(result, return_exceptions=True)


class _Teller:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._told = 0
        self._began: datetime | None = None
        self._why: str | None = None

    async def tell(self) -> None:
        runs = await self._instance.steps()
        if runs and runs[0].started_at != self._began:  # A restart begins the steps anew.
            self._began, self._told = runs[0].started_at, 0
        for run in runs[self._told :]:
            if run.ended_at is None:
                break
            parts = [timeline.name(run), terminal.status(run.status), timeline.gist(run)]
            terminal.note(" ", *filter(None, parts))
            self._told += 1
        why = (await self._instance.describe()).why
        if why and why != self._why:
            terminal.note(" ", terminal.text(why, "yellow"))
        self._why = why
