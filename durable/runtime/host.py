"""What a handler's context reaches: the stores behind `once`, `progress` and `outputs`."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from durable import payloads
from durable.graph.failures import FailureCode
from durable.machine.records import Phase
from durable.machine.step_runs import StepStatus, step_runs
from durable.runtime import calls
from durable.runtime.children import LiveChildren
from durable.runtime.outages import persist
from durable.steps.app import App
from durable.steps.callbacks import Callback
from durable.steps.context import Context
from durable.steps.results import Fail
from durable.store import histories, markers
from durable.store.database import Database
from durable.store.hints import Hint

if TYPE_CHECKING:
    from durable.client.client import Client
    from durable.runtime.run import Run


class LiveHost:
    """The `Host` of one attempt. Once `closed`, or fenced in the database, it records nothing."""

    __slots__ = ("_expires", "_run", "_seq", "closed")

    def __init__(self, run: "Run", expires: float) -> None:
        self._run = run
        self._seq = run.seq
        self._expires = expires
        self.closed = False

    @property
    def client(self) -> "Client":
        return self._run.engine.client

    @property
    def deps(self) -> Any:
        return self._run.engine.deps

    @property
    def app(self) -> App:
        return self._run.engine.app

    @property
    def store(self) -> Database:
        return self._run.engine.db

    def hint(self, hint: Hint) -> None:
        self._run.engine.hint(hint)

    async def ask(self, callback: Callback, **values: object) -> Any:
        if not callback.wants("db"):
            return await callback(**values)
        async with self._run.engine.once_db.lend() as db:
            return await callback(db=db, **values)

    @property
    def children(self) -> LiveChildren:
        return LiveChildren(self._run, self._fence)

    async def authorize(self, ctx: Context, ability: str) -> None:
        if calls.needs_authority(self, self._run.program):
            await calls.authorize(ctx, ability)

    def now(self) -> datetime:
        return self._run.engine.clock.now()

    def checkpoint(self, scope: str) -> str | None:
        return self.store.unseal(dict(self._run.checkpoints.values()).get(scope))

    async def progress(self, scope: str, value: str) -> None:
        run = self._run
        db, phase = run.engine.db, run.state.work.phase if run.state.work else Phase.RUN
        await persist(lambda: markers.save_checkpoint(db, self._fence(), phase, scope, value))
        run.checkpoints[phase] = scope, value

    async def once(self, scope: str, name: str, effect: Callable[[Any], Awaitable[str]]) -> str:
        observer, attempt = self._run.observer, self._run.attempt
        if observer and observer.spans and attempt and not attempt.step_type.options.built_in:
            return await observer.spans.once(name, effect, partial(self._once, scope, name))
        return await self._once(scope, name, effect)

    async def _once(self, scope: str, name: str, effect: Callable[[Any], Awaitable[str]]) -> str:
        db = self._run.engine.once_db

        def try_it() -> Awaitable[str]:
            patience = self._expires - monotonic() + 1
            return markers.once(db, self._fence(), scope, name, effect, patience=patience)

        try:
            return await persist(try_it)
        except markers.EndedEarly as error:  # A retry would take its marker for a result of None.
            raise Fail(FailureCode.INVALID_CONFIG, str(error)) from None

    async def recall(self, scope: str, name: str) -> str | None:
        return await persist(
            partial(markers.recall, self._run.engine.db, self._run.id, scope, name)
        )

    async def outputs(self, node: str) -> list[payloads.Json]:
        run = self._run
        stored = await persist(partial(histories.load, run.engine.db, run.id, whole=True))
        return [
            step.output
            for step in step_runs(run.program, stored.events if stored else [])
            if (step.node, step.phase, step.status) == (node, Phase.RUN, StepStatus.COMPLETED)
        ]

    def _fence(self) -> markers.Fence:
        fence = markers.Fence(self._run.id, self._run.epoch, self._seq)
        if self.closed or not self._run.held:
            raise fence.lost()
        return fence
