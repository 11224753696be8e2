"""The built-in `set_field`."""

from durable.errors import InvalidInput
from durable.graph.builtins import SetFieldConfig
from durable.graph.failures import FailureCode
from durable.payloads import Json
from durable.steps.context import Context, host_of
from durable.steps.results import Fail
from durable.steps.step_types import built_in
from durable.store import events
from durable.store.database import Connection
from durable.store.hints import Hint


@built_in("set_field")
async def set_field(ctx: Context, config: SetFieldConfig) -> Json:
    """Write a field of the subject, exactly once."""

    async def write(db: Connection) -> None:
        await write_field(ctx, db, config.name, config.value)

    await ctx.once("write", write)
    host_of(ctx).hint(Hint.EVENTS)
    return {"field": config.field, "value": config.value}


async def write_field(ctx: Context, db: Connection, field: str, value: Json) -> None:
    """Write inside a `once`, and have the subject's condition waits check again after it."""
    assert ctx.subject is not None
    registry = ctx.app.registry
    await registry.read_subject(db, ctx.subject, ctx.owner)
    try:
        await registry.subject_type(ctx.subject).write(db, ctx.subject.id, field, value)
    except InvalidInput as error:
        raise Fail(FailureCode.TYPE_MISMATCH, str(error)) from None
    await events.touch(host_of(ctx).store, "", ctx.subject, db)
