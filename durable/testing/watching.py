"""Wrapping step types, to see each call end and to lose its report where a crash is due."""

from copy import copy
from functools import partial
from typing import Any, cast

from durable.runtime.engine import Engine
from durable.runtime.host import LiveHost
from durable.steps.builtin import BUILT_IN
from durable.steps.callbacks import call_host
from durable.steps.context import Context
from durable.steps.step_types import Function, StepType
from durable.store import leases, queue
from durable.testing.crashes import Crashes
from durable.testing.stubs import Stub
from durable.testing.turns import own_turn


class Watcher:
    """Stands between an engine and the functions of its step types."""

    def __init__(self, engine: Engine, crashes: Crashes) -> None:
        self.failed_assertions: list[AssertionError] = []
        self._engine = engine
        self._crashes = crashes

    def watched(self, step_type: StepType[..., Any]) -> StepType[..., Any]:
        """Return the step type with each of its functions called through `_call`."""
        watched = copy(step_type)
        for name, function in vars(step_type).items():
            if isinstance(function, Function):
                stand_in = copy(function)
                stand_in.config = function.config
                stand_in.takes = max(function.takes, 1)  # `_call` needs the context.
                stand_in.call = partial(self._call, step_type, function)
                setattr(watched, name, stand_in)
        return watched

    async def _call(
        self, step_type: StepType[..., Any], function: Function, ctx: Context, *rest: object
    ) -> object:
        try:
            with own_turn():
                return await call_host(function.call, *(ctx, *rest)[: function.takes])
        except AssertionError as error:
            if isinstance(step_type, Stub):  # The engine would record it, and try again.
                self.failed_assertions.append(error)
            raise
        finally:
            await self._after_call(step_type, function, ctx)

    async def _after_call(
        self, step_type: StepType[..., Any], function: Function, ctx: Context
    ) -> None:
        engine, effects = self._engine, step_type.options.effects
        if cast("LiveHost", ctx._host).closed:  # It timed out, and was left behind.
            return
        # Of the built-in steps, only `notify` has an effect that the user must make safe to repeat.
        is_users = step_type.key == "notify" or step_type.key not in BUILT_IN
        if self._crashes.strikes(ctx, is_users=is_users):
            await leases.revoke(engine.db, ctx.instance_id)
            if isinstance(step_type, Stub) and function is step_type.handler:
                step_type.answered -= 1
        elif effects:  # It may have sent an event, which must be older than the next wait.
            engine.clock.observe(await queue.now(engine.db), 0)
