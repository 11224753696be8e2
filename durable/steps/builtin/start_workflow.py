"""The built-in `start_workflow`."""

from durable.graph.builtins import StartWorkflowConfig
from durable.machine.records import Signal
from durable.steps.context import Context, host_of
from durable.steps.results import Done, Wait
from durable.steps.step_types import built_in
from durable.store import instances, queue
from durable.store.database import Connection
from durable.store.hints import Hint


@built_in("start_workflow")
async def start_workflow(ctx: Context, config: StartWorkflowConfig) -> Done | Wait:
    """Start another definition as a child, and with `wait` take its ending as the outcome."""
    host = host_of(ctx)
    reply = _reply_event(ctx) if config.wait else None

    async def start(db: Connection) -> str:
        return await host.start_child(db, config, reply)

    child = await ctx.once("start", start)
    host.child_started(child)
    if reply is None:
        return Done("started", {"instance": child, "output": None})
    return Wait(event=reply, correlation=child, state=child)


@start_workflow.resume
async def _child_ended(ctx: Context, signal: Signal) -> Done:
    child = signal.state
    ending = (await instances.endings(host_of(ctx).store, [child])).get(child)
    if ending is None:  # It has been erased.
        return Done("cancelled", {"instance": child, "output": None})
    return Done(ending.status, {"instance": child, "output": ending.output})


@start_workflow.cancel
async def _cancel_child(ctx: Context) -> None:
    host = host_of(ctx)
    await queue.cancel_children(host.store, ctx.instance_id)
    host.hint(Hint.WORK)
    host.hint(Hint.HELD)


def _reply_event(ctx: Context) -> str:
    return f"durable.child {ctx.idempotency_key}"
