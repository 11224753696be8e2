"""The built-in `set_field`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from durable.errors import InvalidInput
from durable.graph.builtins import SetFieldConfig
from durable.graph.failures import FailureCode
from durable.payloads import Json
from durable.steps.context import Context, host_of
from durable.steps.results import Fail
from durable.steps.step_types import built_in
from durable.steps.subjects import Record
from durable.store import events, locks
from durable.store.database import Connection
from durable.store.hints import Hint


@built_in("set_field")
async def set_field(ctx: Context, config: SetFieldConfig) -> Json:
    """Write a field of the subject, exactly once."""
    assert ctx.subject is not None
    subject, subject_type = ctx.subject, ctx.app.registry.subject_type(ctx.subject)

    async def write(db: Connection) -> None:
        async with changing_subject(ctx, db):
            try:
                await subject_type.write(db, subject.id, config.name, config.value)
            except InvalidInput as error:
                raise Fail(FailureCode.TYPE_MISMATCH, str(error)) from None

    await ctx.once("write", write)
    host_of(ctx).hint(Hint.EVENTS)
    return {"field": config.field, "value": config.value}


@asynccontextmanager
async def changing_subject(ctx: Context, db: Connection) -> AsyncIterator[Record]:
    """Inside a `once`, yield the subject, which no other step can change until that commits.

    Its condition waits are checked again after the commit.
    """
    assert ctx.subject is not None
    store, registry = host_of(ctx).store, ctx.app.registry
    id = registry.subject_type(ctx.subject).usual_id(ctx.subject.id)
    await locks.take(store, "subject", ctx.subject._replace(id=id).key, conn=db)
    yield await registry.read_subject(db, ctx.subject, ctx.owner)
    await events.touch(store, "", ctx.subject, db)
