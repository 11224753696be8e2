"""The built-in `delay` and `wait`."""

from durable.errors import InvalidInput
from durable.graph.builtins import DelayConfig, ListenConfig, SinceNode, WaitConfig
from durable.graph.failures import FailureCode
from durable.graph.instants import parse_instant
from durable.machine.records import Signal, SignalKind
from durable.payloads import Json
from durable.steps.context import Context
from durable.steps.results import Done, Fail, Listen, Wait
from durable.steps.step_types import built_in


@built_in("delay", effects=False)
async def delay(ctx: Context, config: DelayConfig) -> Wait:
    """Sleep for a duration, or until an instant."""
    try:
        due_at = ctx.now() if config.until is None else parse_instant(config.until, ctx.timezone)
        for duration in filter(None, [config.for_, config.offset]):
            due_at = ctx.after(duration, due_at)
    except ValueError as error:
        raise Fail(FailureCode.INVALID_CONFIG, str(error)) from None
    return Wait(until=due_at, state=due_at.isoformat())


@delay.resume
async def _delay_over(ctx: Context, signal: Signal) -> Json:
    return {"due_at": signal.state}


@built_in("wait", effects=False)
async def wait(ctx: Context, config: WaitConfig) -> Wait:
    """Wait for one event, for the first of several, or for a condition."""
    events = {outcome: _listen(listener) for outcome, listener in config.listeners().items()}
    try:
        until = None if config.until is None else parse_instant(config.until, ctx.timezone)
    except InvalidInput as error:
        raise Fail(FailureCode.INVALID_CONFIG, str(error)) from None
    timeout = until or config.timeout
    return Wait(events=events, condition=config.condition, poll=config.poll, timeout=timeout)


@wait.resume
async def _wait_over(ctx: Context, signal: Signal) -> Done:
    if signal.kind is SignalKind.EVENT and signal.key:
        return Done(signal.key, {"payload": signal.payload})
    if signal.kind is SignalKind.CONDITION:
        return Done("met", {"payload": None})
    return Done("timed_out", {"payload": None})


def _listen(config: ListenConfig) -> Listen:
    since = {"node": config.since.node} if isinstance(config.since, SinceNode) else config.since
    return Listen(config.event, config.correlation, config.match, config.where, since)
