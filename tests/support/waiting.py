"""Waiting on conditions."""

import asyncio
import inspect

import pytest

from durable import InstanceCancelled, InstanceFailed


async def until(condition, seconds=30):
    """Return the first true value that `condition`, which may be async, gives."""
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.01)


async def until_waiting(instance, node=None):
    async def waiting():
        description = await instance.describe()
        return description.status == "waiting" and node in (None, description.node) and description

    return await until(waiting)


async def failure_of(instance):
    """Return the `InstanceFailed` that the instance ends with."""
    with pytest.raises(InstanceFailed) as failed:
        await instance.result(30)
    return failed.value


async def until_cancelled(instance):
    with pytest.raises(InstanceCancelled) as cancelled:
        await instance.result(30)
    return cancelled.value
