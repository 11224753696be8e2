"""Keeping a worker's slots full."""

from collections import defaultdict
from time import monotonic

from durable.runtime.engine import Engine
from durable.runtime.service import MOMENT_SECONDS, POLL_SECONDS, Service
from durable.store import quotas
from durable.store.claims import Claim
from durable.store.hints import Hint

# A claim costs nearly as much for one instance as for twenty, so a busy worker lets slots add up.
_WORTH_A_CLAIM = 1 / 8


class Rotation:
    """Where among the owners the next claim begins, so that each has its turn."""

    def __init__(self) -> None:
        self.first_owner = ""

    def advance(self, claimed: list[Claim], asked: int) -> bool:
        """Note what a claim for `asked` instances gave, and say whether another may find more."""
        began, owners = self.first_owner, {claim.owner for claim in claimed}
        # If each got one, there may be owners further on that got none. "\1" makes the least text
        # that sorts after the last.
        self.first_owner = max(owners) + "\1" if len(owners) == asked else ""
        # Owners share a claim equally, so one with little work leaves room for another round.
        return len(claimed) == asked or bool(began) or len(owners) > 1


class Claimer:
    """Claims as many ready instances as there are free slots."""

    def __init__(self, engine: Engine, slots: int) -> None:
        self._service = Service("claim", self._claim)
        self.services = {Hint.WORK: self._service}
        if engine.limited:
            self.services[Hint.QUOTAS] = Service("quota", self._quotas_changed)
        self._engine = engine
        self._slots = slots
        self._rotations: dict[str, Rotation] = defaultdict(Rotation)
        self._turns = list(engine.limited)
        self._limited_due = float("inf")
        engine.on_slot_freed = self._slot_freed

    def _slot_freed(self) -> None:
        if self._engine.crowded:
            self._service.wake(within=self._gathering_seconds())

    def _gathering_seconds(self) -> float:
        plenty = self._slots - self._engine.load >= self._slots * _WORTH_A_CLAIM
        return 0 if plenty else MOMENT_SECONDS

    async def _quotas_changed(self) -> float:
        self._limited_due = 0
        self._service.wake()
        return POLL_SECONDS

    async def _claim(self) -> float:
        engine = self._engine
        if engine.draining or engine.gate.suspects:
            return POLL_SECONDS
        if self._limited_due <= monotonic() and engine.load < self._slots:
            await self._claim_limited()
        free = self._slots - engine.load
        if free <= 0:
            engine.crowded = True
            return POLL_SECONDS
        rotation = self._rotations[""]
        claimed = await engine.claim(free, rotation.first_owner)
        engine.crowded = len(claimed) == free
        if rotation.advance(claimed, free):
            return self._gathering_seconds() if engine.crowded else 0
        return min(POLL_SECONDS, self._limited_due - monotonic())

    async def _claim_limited(self) -> None:
        engine = self._engine
        self._limited_due = float("inf")
        wanted = await quotas.wanted(engine.db, engine.limited)
        for key in sorted(wanted, key=self._turns.index):
            # Half of what is free, and the back of the line, so that it cannot starve other work.
            share, rotation = (self._slots - engine.load + 1) // 2, self._rotations[key]
            if share <= 0:
                self._limited_due = 0
                return
            self._turns.sort(key=key.__eq__)
            ration = await engine.claim_limited(key, share, rotation.first_owner)
            if ration.allowed and rotation.advance(ration.claimed, ration.allowed):
                self._limited_due = 0
            elif ration.more_in is not None:
                self._limited_due = min(self._limited_due, monotonic() + ration.more_in)
