import asyncio

import pytest

from durable import Fail, Wait
from tests.support.telemetry import SECRET, measurements, traces  # noqa: F401


@pytest.fixture(autouse=True)
def held(app):
    """Registers the step types. The first attempt of `t.hold` puts an event here, and awaits it."""
    held = asyncio.Queue()

    @app.step("t.do")
    async def do(ctx, config: dict):
        if ctx.attempt <= config.get("fails", 0):
            raise Fail(config.get("code", "declined"), SECRET, SECRET)
        return SECRET

    @app.step("t.hold")
    async def hold(ctx):
        if ctx.attempt == 1:
            held.put_nowait(released := asyncio.Event())
            await released.wait()

    @app.step("t.ticket")
    async def ticket(ctx):
        return Wait(event="closed")

    ticket.resume(lambda ctx: None)
    ticket.cancel(lambda ctx: None)
    ticket.reassign(lambda ctx: None)
    return held


@pytest.fixture
def take_back(db):
    """Does to every held instance what the lapse of its worker's lease does."""

    async def take_back():
        await db.execute(
            "UPDATE queue SET worker_id = NULL, ready_at = now(), epoch = nextval('epochs'), "
            "orphaned = true WHERE worker_id IS NOT NULL"
        )

    return take_back
