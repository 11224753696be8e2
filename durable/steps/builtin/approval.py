"""The built-in `approval`. Whatever wakes the step, its request's row says what comes next."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from uuid import uuid4

from durable.graph.builtins import ApprovalConfig
from durable.graph.failures import FailureCode
from durable.graph.tally import ApprovalStage
from durable.machine.records import Signal, SignalKind
from durable.steps import approving, parties
from durable.steps.approving import LockedRequest
from durable.steps.context import Context, host_of
from durable.steps.results import Done, Fail, Wait
from durable.steps.step_types import built_in
from durable.store import approvals, queue
from durable.store.approval_requests import ApprovalStatus
from durable.store.approvals import Question
from durable.store.database import Connection
from durable.store.hints import Hint

_OPEN = "open"


@built_in("approval")
async def approval(ctx: Context, config: ApprovalConfig) -> Done | Wait:
    """Open a request, and take how it closes as the outcome."""
    return await _follow(ctx, await ctx.recall(_OPEN) or await _open(ctx, config))


@approval.resume
async def _woken(ctx: Context, signal: Signal) -> Done | Wait:
    return await _follow(ctx, signal.state, overdue=signal.kind is SignalKind.TIMEOUT)


@approval.reassign
async def _reassign(ctx: Context, config: ApprovalConfig, users: parties.Users) -> None:
    excluded = await _excluded(ctx, config)  # An excluded role may have gained holders.
    request_id = await ctx.recall(_OPEN, original=True)
    await _change(ctx, request_id, lambda it: it.reassign(users.weights, excluded), "reassign")


@approval.cancel
async def _abandon(ctx: Context) -> None:
    if request_id := await ctx.recall(_OPEN, original=True):
        await _change(ctx, request_id, lambda it: it.abandon("Its step has ended."))


async def _open(ctx: Context, config: ApprovalConfig) -> str:
    host, excluded, stages = host_of(ctx), await _excluded(ctx, config), []
    # Later stages are resolved now too, so that no one approves what could never pass.
    for stage in config.all_stages():
        approvers = approving.eligible(await parties.resolve(ctx, stage.approvers), excluded)
        stages.append(ApprovalStage(stage.name, stage.rule, stage.quorum, approvers))
        approving.check_enough(stages[-1])
    try:
        expires_at = None if config.expires_in is None else ctx.after(config.expires_in)
    except ValueError as error:
        raise Fail(FailureCode.INVALID_CONFIG, str(error)) from None
    question = Question(
        instance_id=ctx.instance_id,
        owner=ctx.owner or "",
        node=ctx.node,
        title=config.title,
        data=config.data,
        stages=stages,
        excluded=sorted(excluded),
        continue_on_rejection=config.continue_on_rejection,
        expires_at=expires_at,
    )

    async def store(db: Connection) -> str:
        request_id = await approvals.insert(host.store, question, db)
        await (await approving.lock(host.store, db, request_id)).begin()
        return request_id

    request_id = await ctx.once(_OPEN, store)
    host.hint(Hint.OUTBOX)
    return request_id


async def _follow(ctx: Context, request_id: str, *, overdue: bool = False) -> Done | Wait:
    reading = await approvals.get(host_of(ctx).store, request_id)
    if reading is None:  # It has been erased.
        return Done(ApprovalStatus.CANCELLED.value, {"request_id": request_id, "decisions": []})
    request = reading.request
    if reading.abandoned:
        await _change(ctx, request_id, LockedRequest.reopen)
    elif request.status is not ApprovalStatus.OPEN:
        decisions = [asdict(each) | {"at": each.at.isoformat()} for each in request.decisions]
        output = {"request_id": request_id, "decisions": decisions}
        if request.status is ApprovalStatus.CANCELLED:
            return Done(request.status.value, output | {"reason": request.trail[-1].comment})
        return Done(request.status.value, output)
    elif overdue:
        await _change(ctx, request_id, LockedRequest.expire)
    else:
        event = approving.closing_event(request_id)
        return Wait(
            event=event, correlation=request_id, timeout=request.expires_at, state=request_id
        )
    return await _follow(ctx, request_id, overdue=overdue)


async def _excluded(ctx: Context, config: ApprovalConfig) -> set[str]:
    return set(await parties.resolve(ctx, config.exclude, members_only=False))


async def _change(
    ctx: Context,
    request_id: str,
    change: Callable[[LockedRequest], Awaitable[None]],
    name: str | None = None,
) -> None:
    """Change the request in a `once`, so that an attempt that has lost its lease cannot.

    With no `name` it is not limited to one time: after a manual retry it may be needed again.
    """
    host = host_of(ctx)

    async def locked(db: Connection) -> None:
        # A `once` would lock its instance last, but a terminate locks that before the request.
        await queue.share(host.store, ctx.instance_id, db)
        await change(await approving.lock(host.store, db, request_id))

    await ctx.once(name or str(uuid4()), locked)
    host.hint(Hint.OUTBOX)
