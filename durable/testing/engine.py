"""The real engine, changed only so that it does nothing until it is told to."""

import asyncio
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from durable.client.client import Client
from durable.runtime.bloat import Bloat
from durable.runtime.clock import DatabaseClock
from durable.runtime.couriers import couriers
from durable.runtime.engine import Engine
from durable.runtime.outbox import Outbox
from durable.runtime.service import POLL_SECONDS, Service
from durable.steps.app import App
from durable.steps.step_types import StepType
from durable.store import outbox
from durable.store.hints import Hint
from durable.store.location import Location
from durable.testing.turns import own_turn

_LEASE = 86_400  # So long that it does not lapse while a test stands in the debugger.
_MESSAGES = 10_000


class StoppedClock(DatabaseClock):
    """Stays at the database's latest reading."""

    def __init__(self) -> None:
        self._reading = datetime.min.replace(tzinfo=UTC)

    def observe(self, reading: datetime, asked_at: float = 0) -> None:
        self._reading = max(self._reading, reading)

    def now(self) -> datetime:
        return self._reading


class OrderlyOutbox(Outbox):
    """Carries messages one after another, in the order that they were written."""

    async def _one_pass(self) -> float:
        room = dict.fromkeys(self.topics, _MESSAGES)
        messages = await outbox.take(self._db, room, _MESSAGES, self._hold)
        for message in sorted(messages, key=lambda message: message.id):
            with own_turn():
                self._carrying[message.id] = asyncio.create_task(self._carry(message))
            await self._carrying[message.id]
        await self._forget_carried()
        return 0 if messages else POLL_SECONDS


class NoBloat(Bloat):
    """Scans always start at the beginning, whatever else runs on the server."""

    async def survey(self) -> float:
        return _LEASE


class DrivenEngine(Engine):
    """Only its lease is kept in the background. `stirred` is set in place of sending a hint."""

    def __init__(self, app: App, location: Location, client: Client, remote_webhooks: bool) -> None:
        super().__init__(
            app,
            location,
            client,
            lease=_LEASE,
            claims_work=True,
            fires_timers=True,
            clock=StoppedClock(),
        )
        self.bloat = NoBloat(self.db, [])
        self.stirred = False
        self.topics: list[str] = []
        self._remote_webhooks = remote_webhooks

    @property
    def services(self) -> dict[Hint, Service]:
        """Those that are left to be driven."""
        return {hint: service for hint, service in self._services.items() if hint is not Hint.HELD}

    async def serve(self, step_types: dict[str, StepType[..., Any]]) -> None:
        """Take these step types, and the listeners and endpoints that the app has by now."""
        self.step_types = step_types
        self.limited = [key for key, step_type in step_types.items() if step_type.options.limited]
        registry = self.app.registry
        if not self._remote_webhooks:  # The app's endpoints may well be production's.
            near = {name: each for name, each in registry.endpoints.items() if _is_local(each.url)}
            registry = replace(registry, endpoints=near)
        carrier = OrderlyOutbox(self.db, couriers(registry), _LEASE)
        self._services[Hint.OUTBOX] = carrier.service
        if carrier.topics != self.topics:
            await outbox.subscribe(self.db, list(self.listeners))
            self.topics = carrier.topics

    def hint(self, hint: Hint, instance_id: str | None = None) -> None:
        self.stirred = True

    def _in_background(self) -> Collection[Service]:
        return [self._services[Hint.HELD]]


def _is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
