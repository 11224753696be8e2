"""One attempt: call a handler, watch over it, and report what came of it."""

import asyncio
import inspect
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

import anyio.to_thread
from opentelemetry import context

from durable.graph.builtins.catalogue import BUILT_INS
from durable.graph.failures import FailureCode
from durable.machine import events
from durable.machine.compensating import task_in_hand
from durable.machine.records import Phase
from durable.payloads import Json
from durable.runtime import calls, reports
from durable.runtime.calls import Call
from durable.runtime.host import LiveHost
from durable.runtime.outages import excuse, persist
from durable.runtime.telemetry.logs import working_on
from durable.steps.context import visit_scope
from durable.steps.results import Fail, Retry, Wait
from durable.steps.step_types import Function, StepType
from durable.store import markers

if TYPE_CHECKING:
    from durable.runtime.run import Run


class Attempt:
    """Runs the attempt that a run's state describes."""

    __slots__ = (
        "_began",
        "_host",
        "_run",
        "_wakeup",
        "expires",
        "step_type",
        "task",
    )

    def __init__(self, run: "Run", step_type: StepType[..., Any]) -> None:
        self._run = run
        self.step_type = step_type
        self._began = run.engine.clock.now()
        timeout = task_in_hand(run.program, run.state).timeout
        self.expires = monotonic() + (timeout.seconds if timeout else step_type.options.timeout)
        self.task: asyncio.Task[object] | None = None
        self._wakeup: asyncio.Future[None] | None = None
        self._host = LiveHost(run, self.expires)

    async def run(self) -> events.Event | None:
        """Return the attempt's report, or None if the lease was lost."""
        run = self._run
        try:
            call = calls.prepare(self._host, self.step_type, run.program, run.state)
        except Fail as error:
            return self._failed(error)
        if call is None:
            return await self._cleaned_up(None)
        if not self.step_type.options.effects:
            return await self._report(await self._call(call))

        # A task of its own, so that a handler which ignores cancellation can be left behind.
        task = self.task = asyncio.create_task(self._call(call))
        try:
            await asyncio.sleep(0)  # A handler that never suspends then costs no timer.
            return await (
                self._report(task.result()) if task.done() else self._watch(call.function)
            )
        finally:
            self._host.closed = True
            if not task.done():
                run.engine.leave_behind(task)

    def nudge(self, *_: object) -> None:
        """Have the attempt look again at its handler, its run and the time."""
        if self._wakeup and not self._wakeup.done():
            self._wakeup.set_result(None)

    async def _call(self, call: Call) -> object:
        """Return what the function returns, or what it raises, as `_Raised`."""
        run, function, arguments = self._run, call.function, call.arguments
        if self.task:  # The handler has a context of its own, so nothing need be reset.
            working_on.set((run.id, call.ctx.node, call.ctx.attempt, run.trace))
            if run.observer:
                context.attach(run.observer.open_attempt(run.state, self.step_type.key))
        try:
            if call.ability:
                await calls.authorize(call.ctx, call.ability)
            if call.reassign_to is not None:
                arguments = await calls.with_users(call)
            if not function.threaded:
                return await function.call(*arguments)
            result = await anyio.to_thread.run_sync(
                function.call, *arguments, abandon_on_cancel=True, limiter=run.engine.threads
            )
            # A plain `def` that wraps an async function, as many decorators do.
            return await result if inspect.isawaitable(result) else result
        except BaseException as error:  # Even sys.exit() fails only its own step.
            return _Raised(error)

    async def _watch(self, function: Function) -> events.Event | None:
        run, task, loop = self._run, self.task, asyncio.get_running_loop()
        assert task is not None
        task.add_done_callback(self.nudge)
        interrupted = False
        while not task.done():
            if not run.held:
                return None
            if run.engine.evicting:
                return self._interrupted(events.Interruption.SHUTDOWN)
            remaining = self.expires - monotonic()
            if remaining <= 0:
                message = "The attempt outlasted its timeout. The node's `timeout` raises that."
                return self._failed(Retry(FailureCode.STEP_TIMEOUT, message))
            # A thread cannot be interrupted, and its result is worth having: wait for it.
            if run.stop_if_asked(mid_attempt=True) and not function.threaded:
                interrupted = task.cancel()
            if run.state.deadline:
                remaining = min(remaining, (run.state.deadline - self._host.now()).total_seconds())
            self._wakeup = loop.create_future()
            alarm = loop.call_later(max(remaining, 0.001), self.nudge)
            try:
                await self._wakeup
            finally:
                alarm.cancel()
        result = task.result()
        error = result.error if isinstance(result, _Raised) else None
        if interrupted and isinstance(error, asyncio.CancelledError):
            return self._interrupted(events.Interruption.ABANDONED)
        return await self._report(result)

    async def _report(self, result: object) -> events.Event:
        run = self._run
        if isinstance(result, _Raised):
            return self._failed(result.error)
        if run.state.cleaning_up and not isinstance(result, Wait):
            return await self._cleaned_up(self._began)
        if isinstance(result, Wait) and run.state.work and run.state.work.action:
            return self._failed(Fail(FailureCode.INVALID_OUTPUT, "An escalation cannot wait."))
        try:
            return reports.of_result(
                result,
                self.step_type,
                run.program,
                run.engine.app.registry,
                run.state,
                self._began,
                self._host.now(),
            )
        except (Fail, Retry) as error:
            return self._failed(error)
        except Exception as error:  # From the user's own code, such as a model's serializer.
            return self._failed(Fail(FailureCode.INVALID_OUTPUT, repr(error)))

    def _failed(self, error: BaseException) -> events.StepFailed:
        run = self._run
        error = excuse(error, run.engine.db)
        retry, now = self.step_type.options.retry, self._host.now()
        report = reports.of_error(error, retry, run.program, run.state, self._began, now)
        reports.log_failure(self.step_type.key, report, error, run.log_fields())
        if run.observer:
            run.observer.raised = error
        return report

    def _interrupted(self, cause: events.Interruption) -> events.StepInterrupted:
        return events.StepInterrupted(self._host.now(), self._run.state.node, self._began, cause)

    async def _cleaned_up(self, began: datetime | None) -> events.CleanedUp:
        run, state = self._run, self._run.state
        # The commit before this attempt fenced the visit's handler, so the answer is final.
        scope = visit_scope(state.node, state.visit, state.origin.restarts, Phase.RUN)
        effects = _onces_are_effects(self.step_type, state.config) and await persist(
            partial(markers.has_effects, run.engine.db, run.id, scope)
        )
        return events.CleanedUp(self._host.now(), state.node, began, effects)


def _onces_are_effects(step_type: StepType[..., Any], config: Json) -> bool:
    """A built-in that waits uses `once` to open its request or its fan, which its hook closes."""
    built_in = BUILT_INS.get(step_type.key)
    return not (built_in and built_in.waits(config))


@dataclass(frozen=True, slots=True)
class _Raised:
    error: BaseException
