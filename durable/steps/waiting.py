"""The built-in `delay` and `wait`, written on the same API as users' steps."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from durable.errors import InvalidInput
from durable.graph.builtins import DelayConfig, ListenConfig, SinceNode, WaitConfig
from durable.graph.failures import FailureCode
from durable.graph.instants import parse_instant
from durable.machine.records import Signal, SignalKind
from durable.payloads import Json
from durable.steps.context import Context
from durable.steps.results import Done, Fail, Listen, Wait
from durable.steps.step_types import StepOptions, StepType

P = ParamSpec("P")
R = TypeVar("R")

BUILT_IN: dict[str, StepType[..., Any]] = {}


def _built_in(key: str) -> Callable[[Callable[P, R]], StepType[P, R]]:
    def register(handler: Callable[P, R]) -> StepType[P, R]:
        step_type = StepType(key, handler, StepOptions(effects=False))
        BUILT_IN[key] = step_type
        return step_type

    return register


@_built_in("delay")
async def delay(ctx: Context, config: DelayConfig) -> Wait:
    """Sleep for a duration, or until an instant."""
    try:
        due_at = ctx.now() if config.until is None else parse_instant(config.until, ctx.timezone)
        for duration in filter(None, [config.for_, config.offset]):
            due_at = duration.after(due_at, ctx.timezone)
    except ValueError as error:
        raise Fail(FailureCode.INVALID_CONFIG, str(error)) from None
    return Wait(until=due_at, state=due_at.isoformat())


@delay.resume
async def _delay_over(ctx: Context, signal: Signal) -> Json:
    return {"due_at": signal.state}


@_built_in("wait")
async def wait(ctx: Context, config: WaitConfig) -> Wait:
    """Wait for one event, or for the first of several."""
    events = {outcome: _listen(listener) for outcome, listener in config.listeners().items()}
    try:
        until = None if config.until is None else parse_instant(config.until, ctx.timezone)
    except InvalidInput as error:
        raise Fail(FailureCode.INVALID_CONFIG, str(error)) from None
    return Wait(events=events, timeout=until or config.timeout)


@wait.resume
async def _wait_over(ctx: Context, signal: Signal) -> Done:
    if signal.kind is SignalKind.EVENT and signal.key:
        return Done(signal.key, {"payload": signal.payload})
    return Done("timed_out", {"payload": None})


def _listen(config: ListenConfig) -> Listen:
    since = {"node": config.since.node} if isinstance(config.since, SinceNode) else config.since
    return Listen(config.event, config.correlation, config.match, config.where, since)
