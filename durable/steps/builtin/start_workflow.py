"""The built-in `start_workflow`."""

from durable.graph.builtins import StartWorkflowConfig
from durable.machine import child_steps
from durable.machine.fans import Word
from durable.machine.records import Status
from durable.steps.builtin import awaiting
from durable.steps.builtin.awaiting import UNTIL_SETTLED
from durable.steps.context import Context, host_of, is_compensation
from durable.steps.results import Done, Wait
from durable.steps.step_types import built_in
from durable.store.database import Connection


@built_in("start_workflow")
async def start_workflow(ctx: Context, config: StartWorkflowConfig) -> Done | Wait:
    """Start another definition as a child, and with `wait` take its ending as the outcome."""
    if config.wait:
        opened = await awaiting.open_fan(ctx, *child_steps.of_start(config))
        return UNTIL_SETTLED if opened else await _child_ended(ctx)
    children = host_of(ctx).children

    async def start(db: Connection) -> str:
        return await children.start(db, config)

    child = await ctx.once("start", start)
    children.started(child)
    return Done("started", {"instance": child, "output": None})


@start_workflow.resume
async def _child_ended(ctx: Context) -> Done | Wait:
    stored = await awaiting.settled_fan(ctx)
    if stored is None:
        return UNTIL_SETTLED
    ((_, child, ending),) = await awaiting.ended_children(ctx, stored)
    if is_compensation(ctx) and ending.status is not Status.COMPLETED:
        # A compensation has no cancel phase, and a retry recalls only an abandoned fan's children.
        await host_of(ctx).children.tell(stored.id, Word.ABANDON)
    return Done(ending.status, {"instance": child, "output": ending.output})


start_workflow.cancel(awaiting.abandon)
