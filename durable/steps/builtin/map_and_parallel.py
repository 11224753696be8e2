"""The built-in `map` and `parallel`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from durable.graph.builtins import MapConfig, ParallelConfig
from durable.graph.failures import EvaluationError
from durable.machine import child_steps
from durable.machine.child_steps import Brood
from durable.machine.fans import Fan, has_winner
from durable.payloads import Json
from durable.steps.builtin import awaiting
from durable.steps.builtin.awaiting import UNTIL_SETTLED
from durable.steps.context import Context, host_of
from durable.steps.results import Fail, Wait
from durable.steps.step_types import built_in
from durable.store.fans import StoredFan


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
    fan, children = stored.fan, host_of(ctx).children
    try:
        await _check(ctx, stored, branches)
    except Fail:
        await children.pass_up_consumptions(stored, failing=True)
        raise
    await children.pass_up_consumptions(stored, failing=False)
    ended = await awaiting.ended_children(ctx, stored, fan.decider, completed=fan.collects)
    with _failing():
        if branches:
            return child_steps.parallel_output(fan, branches, ended)
        return child_steps.map_output(fan, ended)


async def _check(ctx: Context, stored: StoredFan, branches: Sequence[str] | None) -> None:
    """Raise `Fail` if the way that its children ended fails the step."""
    try:
        with _failing():
            culprit = child_steps.culprit(stored.fan)
        if culprit is not None:
            (child,) = await awaiting.ended_children(ctx, stored, culprit)
            failure = child_steps.failure_from(child, branches[culprit] if branches else None)
            raise Fail(failure.code, failure.message, failure.details)
    except Fail as cause:
        await awaiting.check_undone(ctx, stored, cause)
        raise
    if has_winner(stored.fan):
        await awaiting.check_undone(ctx, stored)


@contextmanager
def _failing() -> Iterator[None]:
    try:
        yield
    except EvaluationError as error:
        raise Fail(error.code, error.message) from None
