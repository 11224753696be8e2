"""What the steps that wait for children share: waiting, cancelling them and undoing them.

Each function reads the fan afresh, so it may be called again after any crash or stray signal.
"""

from collections.abc import Sequence

from durable.graph.failures import FailureCode
from durable.machine.child_steps import Brood, Ended, may_hide
from durable.machine.compensating import UNDO_CHILDREN
from durable.machine.fans import Fan, FanStage, Word
from durable.machine.records import Ending, Failure, Signal, Status
from durable.payloads import Json
from durable.steps.context import Context, fan_scope, host_of, step_of
from durable.steps.results import Fail, Wait
from durable.steps.step_types import built_in
from durable.store import fans
from durable.store.database import Connection
from durable.store.fans import StoredFan
from durable.store.hints import Hint

UNTIL_SETTLED = Wait(event=fans.SETTLED)

_ERASED = Ending(Status.CANCELLED, "", reason="It has been erased.")


async def open_fan(ctx: Context, fan: Fan, broods: Sequence[Brood]) -> bool:
    """Open the visit's fan. False if an earlier attempt did."""
    host, opened = host_of(ctx), False

    async def store(db: Connection) -> None:
        nonlocal opened
        await host.children.open(db, fan_scope(ctx), fan, broods)
        opened = True

    await ctx.once("open", store)
    host.hint(Hint.FANS)
    return opened


async def settled_fan(ctx: Context) -> StoredFan | None:
    """Return the visit's fan if it has settled. If the visit is being retried, so is the fan."""
    stored = await _find(ctx)
    assert stored is not None
    if stored.fan.abandoned:
        await host_of(ctx).children.tell(stored.id, Word.RETRY)
        return None
    return stored if await _has_settled(ctx, stored) else None


async def ended_children(
    ctx: Context, stored: StoredFan, position: int | None = None, *, completed: bool = True
) -> list[Ended]:
    """Return one child or all, in order; the `completed` too, or not."""
    positions = range(stored.fan.size) if position is None else range(position, position + 1)
    rows = await fans.endings(host_of(ctx).store, stored.id, positions, completed=completed)
    found = {row[0]: Ended(*row) for row in rows}
    if not completed:
        return list(found.values())
    return [found.get(position) or Ended(position, None, _ERASED) for position in positions]


async def abandon(ctx: Context) -> Wait | None:
    """The cancel hook. It lasts until the children have cleaned up, so that undoing is in order."""
    stored = await _find(ctx)
    if stored is None:
        return None
    if not stored.fan.abandoned or stored.unheard:
        await host_of(ctx).children.tell(stored.id, Word.ABANDON)
        return UNTIL_SETTLED
    return None if await _has_settled(ctx, stored) else UNTIL_SETTLED


@built_in(UNDO_CHILDREN.type, guarded=False)
async def undo_children(ctx: Context) -> Wait | None:
    """Have the children of a visit run their own compensations, the last first."""
    if stored := await _find(ctx):
        await host_of(ctx).children.tell(stored.id, Word.UNDO)
        return Wait(event=fans.SETTLED, state=ctx.attempt)
    return None


@undo_children.resume
async def _children_undone(ctx: Context, signal: Signal) -> Wait | None:
    stored = await _find(ctx)
    if stored is None or signal.state != ctx.attempt:  # After a failure, they get another try.
        return await undo_children(ctx)
    if stored.unheard or stored.fan.stage is not FanStage.SETTLED:
        return Wait(event=fans.SETTLED, state=ctx.attempt)
    for child, _ in await _undoable(ctx, stored):
        raise not_undone(child)
    return None


async def check_undone(ctx: Context, stored: StoredFan, cause: Fail | None = None) -> None:
    """Fail a visit that has a winner, or fails for a `cause`, if a child is left half undone."""
    if cause and not may_hide(step_of(ctx), cause.code):
        return
    if child := await fans.uncompensated_child(host_of(ctx).store, stored.id):
        raise not_undone(child, cause)


def not_undone(child: str, cause: Fail | None = None) -> Fail:
    """Return the failure of a visit whose child still has something to compensate."""
    message = f"Its child {child} could not be compensated."
    details: Json = {"instance": child}
    if cause:
        details["cause"] = Failure(cause.code, cause.message, cause.details).as_json()
    return Fail(FailureCode.COMPENSATION_FAILED, message, details)


async def _find(ctx: Context) -> StoredFan | None:
    return await fans.find(host_of(ctx).store, ctx.instance_id, fan_scope(ctx))


async def _has_settled(ctx: Context, stored: StoredFan) -> bool:
    if stored.unheard or stored.fan.stage is not FanStage.SETTLED:
        return False
    if await _undoable(ctx, stored):
        host_of(ctx).children.note_undoable()
    return True


async def _undoable(ctx: Context, stored: StoredFan) -> list[tuple[str, int]]:
    return await fans.undoable_children(host_of(ctx).store, stored.id, stored.fan.size, None, 1)
