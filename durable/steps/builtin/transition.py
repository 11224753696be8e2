"""The built-in `transition`."""

from durable import payloads
from durable.errors import did_you_mean
from durable.graph.builtins import TransitionConfig
from durable.graph.failures import FailureCode
from durable.graph.wording import listed, show
from durable.steps.builtin.set_field import changing_subject
from durable.steps.context import Context, host_of
from durable.steps.lifecycles import Lifecycle
from durable.steps.results import Done, Fail, Retry
from durable.steps.step_types import built_in
from durable.steps.subjects import Record
from durable.store.database import Connection
from durable.store.hints import Hint


class _Denied(Exception):
    """Rolls the `once` back. A denial is not recorded there, so a manual retry asks afresh."""


@built_in("transition")
async def transition(ctx: Context, config: TransitionConfig) -> Done:
    """Move the subject to another state, exactly once, if its state and the guard allow."""
    assert ctx.subject is not None
    subject, lifecycle = ctx.subject, lifecycle_for(ctx, ctx.subject.type, config)
    subject_type, move = lifecycle.subject_type, lifecycle.transitions[config.transition]

    async def make(db: Connection) -> None:
        async with changing_subject(ctx, db) as record:
            state = record.fields.get(subject_type.written_as(lifecycle.field))
            if state not in move.sources:
                raise _Denied("invalid_state", wrong_state(config.transition, state))
            await _ask_guard(ctx, config, lifecycle, record, db)
            await subject_type.assign(db, subject.id, lifecycle.field, move.target)

    try:
        await ctx.once("transition", make)
    except _Denied as denial:
        code, message = denial.args
        return Done("denied", {"code": code, "message": message})
    host_of(ctx).hint(Hint.EVENTS)
    return Done("transitioned", {"transition": config.transition})


def wrong_state(transition: str, state: object) -> str:
    """Say why a transition is denied to a subject in this state."""
    return f"{show(transition)} cannot be made from the state {show(state)}."


def lifecycle_for(ctx: Context, subject_type: str, config: TransitionConfig) -> Lifecycle:
    """Return the one lifecycle that has the transition, or fail the attempt."""
    usable = [
        lifecycle
        for name, lifecycle in ctx.app.registry.lifecycles.items()
        if lifecycle.subject_type.key == subject_type and config.lifecycle in (None, name)
    ]
    if not usable:
        named = f" {show(config.lifecycle)}" if config.lifecycle else ""
        message = f'"{subject_type}" has no lifecycle{named}. Register it with app.lifecycle().'
        raise Retry(FailureCode.ADAPTER_MISSING, message)
    found = [lifecycle for lifecycle in usable if config.transition in lifecycle.transitions]
    if len(found) == 1:
        return found[0]
    if found:
        names = listed([lifecycle.name for lifecycle in found])
        message = f'{show(config.transition)} is in {names}. Say which with "lifecycle".'
    else:
        hint = did_you_mean(config.transition, (t for each in usable for t in each.transitions))
        message = f"There is no transition {show(config.transition)}.{hint}"
    raise Fail(FailureCode.INVALID_CONFIG, message)


async def _ask_guard(
    ctx: Context, config: TransitionConfig, lifecycle: Lifecycle, record: Record, db: Connection
) -> None:
    if lifecycle.guard is None:
        return
    answer = await lifecycle.guard(
        subject=ctx.subject,
        transition=config.transition,
        fields=record.fields,
        actor=ctx.actor,
        owner=ctx.owner,
        reason=config.reason,
        db=db,
    )
    if not isinstance(answer, bool | str | None):  # Such as rows, which might read as true.
        raise TypeError(f"A guard must return a bool or text, not {type(answer).__name__}.")
    if answer is not True:
        message = answer or f"The guard refused {show(config.transition)}."
        raise _Denied("guard_refused", payloads.storable(message))
