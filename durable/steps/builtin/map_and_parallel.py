"""The built-in `map` and `parallel`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from durable.graph.builtins import MapConfig, ParallelConfig
from durable.graph.failures import EvaluationError
from durable.machine import child_steps
from durable.machine.child_steps import Brood
from durable.machine.fans import Fan
from durable.payloads import Json
from durable.steps.builtin import awaiting
from durable.steps.builtin.awaiting import UNTIL_SETTLED
from durable.steps.context import Context, host_of
from durable.steps.results import Fail, Wait
from durable.steps.step_types import built_in


@built_in("map", guarded=False)
async def map_items(ctx: Context, config: MapConfig) -> Json | Wait:
    """Run a child for each item, and collect their results in order."""
    with _failing():
        fan, children = child_steps.of_map(ctx.node, config)
    if not fan.size:
        return child_steps.map_output(fan, [])
    return UNTIL_SETTLED if await _open(ctx, fan, children) else await _result(ctx)


@map_items.resume
async def _items_ended(ctx: Context) -> Json | Wait:
    return await _result(ctx)


@built_in("parallel", guarded=False)
async def parallel(ctx: Context, config: ParallelConfig) -> Json | Wait:
    """Run branches at once, until all or any have completed."""
    opened = await _open(ctx, *child_steps.of_parallel(ctx.node, config))
    return UNTIL_SETTLED if opened else await _branches_ended(ctx, config)


@parallel.resume
async def _branches_ended(ctx: Context, config: ParallelConfig) -> Json | Wait:
    return await _result(ctx, list(config.branches))


map_items.cancel(awaiting.abandon)
parallel.cancel(awaiting.abandon)


async def _open(ctx: Context, fan: Fan, children: Sequence[Brood]) -> bool:
    if any(brood.definition for brood in children):
        await host_of(ctx).authorize(ctx, "start_workflow")
    return await awaiting.open_fan(ctx, fan, children)


async def _result(ctx: Context, branches: Sequence[str] | None = None) -> Json | Wait:
    stored = await awaiting.settled_fan(ctx)
    if stored is None:
        return UNTIL_SETTLED
    fan = stored.fan
    with _failing():
        culprit = child_steps.culprit(fan)
        loser = await awaiting.loser_not_undone(ctx, stored)
        failing = culprit is not None or loser is not None
        await host_of(ctx).children.pass_up_consumptions(stored, failing=failing)
        if loser is not None:
            raise awaiting.not_undone(loser)
        if culprit is not None:
            (child,) = await awaiting.ended_children(ctx, stored, culprit)
            failure = child_steps.failure_from(child, branches[culprit] if branches else None)
            raise Fail(failure.code, failure.message, failure.details)
        children = await awaiting.ended_children(ctx, stored, fan.decider, completed=fan.collects)
        if branches:
            return child_steps.parallel_output(fan, branches, children)
        return child_steps.map_output(fan, children)


@contextmanager
def _failing() -> Iterator[None]:
    try:
        yield
    except EvaluationError as error:
        raise Fail(error.code, error.message) from None
