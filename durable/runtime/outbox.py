"""Carrying the outbox's messages to their couriers, and retrying each until it gets through."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from time import monotonic
from typing import TypeAlias

from durable.runtime.outages import persist
from durable.runtime.service import POLL_SECONDS, Service
from durable.runtime.setbacks import backoff, cause, stored_cause
from durable.runtime.telemetry import tracing
from durable.runtime.telemetry.logs import Private, working_on
from durable.store import outbox
from durable.store.database import Database
from durable.store.outbox import Message

log = logging.getLogger("durable.worker")

Courier: TypeAlias = Callable[[Message], Awaitable[None]]
"""Carries one message, and raises if it did not get through."""

_AT_ONCE = 200
_AT_ONCE_OF_A_TOPIC = 50  # So that an endpoint that hangs holds up only its own deliveries.
_COURIER_SECONDS = 60


class Outbox:
    """The service that carries messages. It takes only the topics that it has a courier for."""

    def __init__(self, db: Database, couriers: Mapping[str, Courier], lease: float) -> None:
        self.service = Service("outbox", self._one_pass)
        self.topics = list(couriers)
        self._db = db
        self._couriers = couriers
        self._hold = max(lease, 4 * POLL_SECONDS)
        self._carrying: dict[str, asyncio.Task[None]] = {}
        self._carried: list[str] = []
        self._room = dict.fromkeys(couriers, _AT_ONCE_OF_A_TOPIC)
        self._renew_at = self._subscribe_at = 0.0
        self._closing = False

    async def close(self, grace: float) -> None:
        """Take no more, and give what is on its way `grace` seconds. The rest falls due again."""
        self._closing = True
        if self._carrying:
            _, late = await asyncio.wait(self._carrying.values(), timeout=grace)
            for task in late:
                task.cancel()
        await self._forget_carried()

    async def _one_pass(self) -> float:
        if monotonic() >= self._subscribe_at:
            await outbox.subscribe(self._db, self.topics)
            self._subscribe_at = monotonic() + outbox.RENEW_SECONDS
        await self._forget_carried()
        if self._carrying and monotonic() >= self._renew_at:
            self._renew_at = monotonic() + self._hold / 4
            await outbox.postpone(self._db, list(self._carrying), self._hold, None)
        if not self._closing and (most := _AT_ONCE - len(self._carrying)):
            for message in await outbox.take(self._db, self._room, most, self._hold):
                if message.id not in self._carrying:
                    self._room[message.topic] -= 1
                    self._carrying[message.id] = asyncio.create_task(self._carry(message))
        return POLL_SECONDS

    async def _forget_carried(self) -> None:
        if carried := self._carried[:]:
            await outbox.delete(self._db, carried)
            self._carried = [id for id in self._carried if id not in carried]

    async def _carry(self, message: Message) -> None:
        working_on.set((message.instance_id, None, message.attempts, message.trace))
        try:
            try:
                async with asyncio.timeout(_COURIER_SECONDS):
                    with tracing.under(message.trace):
                        await self._couriers[message.topic](message)
            finally:
                del self._carrying[message.id]
                self._room[message.topic] += 1
        except (Exception, SystemExit) as error:
            delay = backoff(message.attempts).total_seconds()
            fields = {"instance_id": message.instance_id, "attempt": message.attempts}
            log.warning(
                "%s failed, and is tried again in %.0f s: %s",
                message.topic,
                delay,
                Private(cause(error)),
                extra=fields,
            )
            why = stored_cause(error, self._db)
            await persist(partial(outbox.postpone, self._db, [message.id], delay, why))
        else:
            self._carried.append(message.id)
            self.service.wake()
