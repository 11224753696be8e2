"""Keeping a worker's slots full."""

from durable.runtime.engine import Engine
from durable.runtime.service import POLL_SECONDS, Service


class Claimer:
    """Claims as many ready instances as there are free slots, going round the owners."""

    def __init__(self, engine: Engine, slots: int) -> None:
        self.service = Service("claim", self._claim)
        self._engine = engine
        self._slots = slots
        self._first_owner = ""
        engine.on_slot_freed = self._slot_freed

    def _slot_freed(self) -> None:
        if self._engine.crowded:
            self.service.wake()

    async def _claim(self) -> float:
        engine = self._engine
        if engine.draining or engine.gate.suspects:
            return POLL_SECONDS
        free = self._slots - engine.load
        if free <= 0:
            engine.crowded = True
            return POLL_SECONDS

        first_owner, self._first_owner = self._first_owner, ""
        claimed = await engine.claim(free, first_owner)
        engine.crowded = len(claimed) == free
        owners = {claim.owner for claim in claimed}
        if len(owners) == free:
            # Each got one, so there may be owners further on that got none. "\1" makes the least
            # text that sorts after the last.
            self._first_owner = max(owners) + "\1"
        # Owners share a claim equally, so one with little work leaves room for another round.
        more = engine.crowded or first_owner or len(owners) > 1
        return 0 if more else POLL_SECONDS
