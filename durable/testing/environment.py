"""What a test holds: a schema, a client, a clock, and a worker that moves only when told to."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, nullcontext
from copy import copy
from datetime import UTC, date, datetime, timedelta
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Self
from uuid import uuid4
from zoneinfo import ZoneInfo

import anyio
import anyio.to_thread

from durable.client.client import Client
from durable.client.instance import Instance
from durable.errors import ConfigurationError, InvalidInput, ResultTimeout
from durable.graph.calendars import Almanac
from durable.graph.durations import parse_duration
from durable.graph.instants import as_moment, parse_instant
from durable.machine.records import Ending
from durable.runtime.hosting import Hosted
from durable.runtime.jitter import steady
from durable.steps.app import App
from durable.steps.results import DurationLike
from durable.store import clock, queue, schema, scratch
from durable.store.database import Database
from durable.store.location import locate
from durable.testing import assertions
from durable.testing.clients import DrivingClient
from durable.testing.crashes import Crashes
from durable.testing.databases import database_url
from durable.testing.driving import Driver
from durable.testing.engine import DrivenEngine
from durable.testing.stubs import Stub, StubbedApp
from durable_worker import waking

if TYPE_CHECKING:
    import asyncpg

_UTC = ZoneInfo("UTC")
_MOST_SKIPS = 1_000  # A schedule or a poll never runs out of deadlines.


class Environment:
    """Runs an app's workflows in this process, for as long as its `async with` block lasts.

    Its schema is made on entering, and dropped on leaving. Instances run one at a time, and only
    inside `run_until_idle`, `advance`, an assertion, or a wait for a result.

    - `url`: by default, that of `database_url()`.
    - `now`: the instant that the clock stands at, as ISO text or a datetime. By default, today's.
    - `twice`: run every handler, hook and notifier twice, by losing its first report.
    - `remote_webhooks`: send to endpoints on other machines too. By default those stay queued.
    """

    client: Client
    url: str
    """With `schema`, for a client of your own. Tables made through it are dropped afterwards."""
    db: "asyncpg.Pool[Any]"
    """A pool on `url`, for the app's own tables."""

    def __init__(
        self,
        app: App | None = None,
        url: str | None = None,
        *,
        now: date | str | None = None,
        twice: bool = False,
        remote_webhooks: bool = False,
    ) -> None:
        if not isinstance(app, App | None):
            raise ConfigurationError(f"The app must be a durable.App, not {type(app).__name__}.")
        self.app = app or App()
        self.schema = f"durable_test_{uuid4().hex[:16]}"
        self.deps: Any = None
        """`ctx.deps`. Set it before anything runs, and the app's lifespan is not entered."""
        self._given_url = url
        self._remote_webhooks = remote_webhooks
        self._epoch = (
            datetime.now(UTC).replace(microsecond=0) if now is None else parse_instant(now, _UTC)
        )
        self._stubbed = StubbedApp(self.app)
        self._crashes = Crashes(twice=twice)
        self._stack: AsyncExitStack | None = None
        self._hosted: Hosted[Driver] | None = None

    async def __aenter__(self) -> Self:
        if self._stack:
            raise ConfigurationError("This Environment is already open. Make another to have two.")
        url = self._given_url or await anyio.to_thread.run_sync(database_url)
        async with AsyncExitStack() as stack:
            db = self._store = Database(locate(url, self.schema), size=1)
            stack.push_async_callback(db.close)
            await schema.migrate(db)
            stack.push_async_callback(scratch.drop, db)
            await clock.install(db, stopped_at=self._epoch)
            self.url = await scratch.create(db)
            self.db = await scratch.pool(self.url)
            stack.callback(self.db.terminate)
            client = DrivingClient(self.url, self.schema, self._stubbed, self._run_to_end)
            self.client = await stack.enter_async_context(client)
            stack.push_async_callback(self._stop_engine)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, error: object, *_: object) -> None:
        stack, self._stack = self._stack, None
        if stack:
            with anyio.CancelScope(shield=True):
                await stack.aclose()
        if error is None:
            self._crashes.check_all_struck()

    async def now(self) -> datetime:
        """Return the time by the database's clock."""
        self._check_open()
        return await queue.now(self._store)

    async def run_until_idle(self) -> None:
        """Do all that can be done without time passing: steps, events, children, listeners."""
        await self.advance(0)

    async def advance(self, by: DurationLike | date) -> None:
        """Move the clock by a duration, or to an instant, and do what falls due on the way.

        Each thing happens at its own time, so a deadline that an earlier one sets is met too.
        """
        async with self._driving() as driver:
            now = await self.now()
            almanac = Almanac(_UTC, None, self.app.registry.calendars)
            to = (
                parse_instant(by, _UTC) if as_moment(by) else almanac.after(parse_duration(by), now)
            )
            # Each event has moved the clock by a microsecond, which an instant need not allow for.
            if to < (now.replace(microsecond=0) if as_moment(by) else now):
                raise InvalidInput(
                    f"The clock cannot go back from {now.isoformat()} to {to.isoformat()}. "
                    "To begin at an earlier time, give the environment `now`."
                )
            async for _ in driver.pass_time(max(to - now, timedelta())):
                pass

    def stub(self, key: str, *answers: object, outcomes: Sequence[str] | None = None) -> Stub:
        """Stand in for a step type, which may be a built-in one or one that the app lacks.

        Each call takes the next answer, and the last repeats. An answer is a function like a
        handler, an exception to raise, or a result to return. The real step type's config model,
        outcomes, retries and limits still hold. For one that the app lacks, give its `outcomes`.
        """
        return self._stubbed.stub(key, answers, outcomes)

    def crash_after(self, node: str, *, phase: str = "run", times: int = 1) -> None:
        """Let a node's next attempt run, and lose its report, as if its worker had been killed.

        `phase` may be "compensate", "cancel" or "escalation". If the crash has not happened when
        the environment is left, that raises `AssertionError`.
        """
        self._crashes.ask(node, phase, times)

    async def path(self, instance: Instance) -> list[str]:
        """Run until idle, and list the node of each visit, and "undo <node>" for a compensation."""
        await self.run_until_idle()
        return assertions.path_of(await instance.steps())

    async def assert_path(self, instance: Instance, *nodes: str | EllipsisType) -> None:
        """Assert that `path` gives these nodes. `...` stands for any number of others."""
        __tracebackhide__ = True
        await self.run_until_idle()
        await assertions.assert_path(instance, nodes)

    async def assert_status(
        self, instance: Instance, status: str, *, node: str | None = None, code: str | None = None
    ) -> None:
        """Run until idle, and assert the status, and any `node` or failure `code` given."""
        __tracebackhide__ = True
        await self.run_until_idle()
        await assertions.assert_status(instance, status, node, code)

    async def _run_to_end(self, instance_id: str, timeout: float | None) -> Ending | None:
        left, skips = None if timeout is None else timedelta(seconds=timeout), 0
        async with self._driving() as driver, aclosing(driver.pass_time(left)) as rests:
            async for _ in rests:
                if ending := await self.client._session.results.peek(instance_id):
                    return ending
                if left is None and (skips := skips + 1) > _MOST_SKIPS:
                    break
        if left is not None:
            return None
        why = (
            f"has not ended after {_MOST_SKIPS:,} deadlines. Give a `timeout` to go further"
            if skips > _MOST_SKIPS
            else "will not end, however much time passes"
        )
        account = await assertions.account(self.client.instance(instance_id))
        stuck = ResultTimeout(f"Instance {instance_id} {why}.\n{account}")
        stuck.instance_id = instance_id
        raise stuck

    @asynccontextmanager
    async def _driving(self) -> AsyncIterator[Driver]:
        # The engine starts late, so that a test can first set up what the lifespan needs.
        self._check_open()
        hosted = self._hosted = self._hosted or Hosted(self._engine)
        try:
            driver = await hosted.opened()
        except Exception:
            self._hosted = None
            raise
        driver.engine.deps = self.deps
        async with driver.turn():
            yield driver

    @asynccontextmanager
    async def _engine(self) -> AsyncIterator[Driver]:
        app = self.app
        if self.deps is not None:
            app = copy(app)
            app._lifespan = lambda: nullcontext(self.deps)
        steady.set(True)
        location = locate(self.url, self.schema)
        engine = DrivenEngine(app, location, self.client, self._remote_webhooks)
        async with engine.running(waking.services(engine), grace=0):
            self.deps = engine.deps
            yield Driver(engine, self._stubbed.stubs, self._crashes)

    async def _stop_engine(self) -> None:
        hosted, self._hosted = self._hosted, None
        if hosted:
            await hosted.close()

    def _check_open(self) -> None:
        if self._stack is None:
            raise ConfigurationError("Use this inside `async with Environment(app) as env:`.")
