"""Claiming work for a step type that has a `concurrency` or a `rate`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from durable.steps.step_types import StepType
from durable.store import quotas
from durable.store.claims import Claim
from durable.store.database import Connection, Database


@dataclass(frozen=True, slots=True)
class Ration:
    """What a claim under a step type's limits came to."""

    claimed: list[Claim]
    allowed: int
    more_in: float | None
    """Seconds until its rate has room again, if that is what held it back."""


async def claim_within_limits(
    db: Database,
    step_type: StepType[..., Any],
    most: int,
    claim: Callable[[int, Connection], Awaitable[list[Claim]]],
) -> Ration:
    """Call `claim` for as many as the limits allow, up to `most`. Each may make one attempt."""
    concurrency, rate = step_type.options.concurrency, step_type.options.rate
    key = f"key {rate.key}" if rate and rate.key else step_type.key
    async with db.transaction() as conn:
        await quotas.take_turn(db, key, conn)
        if concurrency:
            most = min(most, concurrency - await quotas.running(db, step_type.key, conn))
        window = await quotas.window(db, key, rate.per, conn) if rate else None
        if rate and window:
            most = min(most, rate.limit - window.used)
        if most <= 0:
            spent = rate and window and window.used >= rate.limit
            return Ration([], 0, window.frees_in if window and spent else None)
        claimed = await claim(most, conn)
        if claimed and rate and window:
            await quotas.grant(db, key, rate.per, window, len(claimed), conn)
    return Ration(claimed, most, None)
