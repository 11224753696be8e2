"""The guarantees, as checks on a `World`."""

from collections import Counter

from durable.machine.replay import fold
from durable.machine.state import Stage, encode_state
from durable.store import histories

ROWS = """
SELECT i.id::text, i.status, coalesce(q.seq, i.last_seq) AS seq, q.instance_id IS NOT NULL AS queued
FROM instances i LEFT JOIN queue q ON q.instance_id = i.id
"""


class Checker:
    def __init__(self, world):
        self.world = world
        self.histories = {}
        self.states = {}

    async def after_a_move(self):
        world = self.world
        assert not world.breaches, world.breaches
        written = Counter(key for (key,) in await world.db.fetch("SELECT key FROM ledger"))
        assert set(written.values()) <= {1}, "A once was doubled"
        for id, status, seq, queued in await world.db.fetch(ROWS):
            assert queued == (status is None), "An instance is neither live nor ended"
            if seq != len(self.histories.get(id, ())):
                await self._check_history(id, seq, written)
            if status:
                assert self.states[id].status == status, "A replay ends differently"

    async def _check_history(self, id, seq, written):
        store, programs = self.world.store, self.world.client._session.programs
        whole, short = await histories.load(store, id, whole=True), await histories.load(store, id)
        before, history = self.histories.get(id, []), whole.events
        assert (len(history), history[: len(before)]) == (seq, before), "A history was rewritten"
        program = (await programs.get(whole.version_id)).program
        state = fold(program, history).state
        assert encode_state(state) == encode_state(
            fold(program, short.events, short.snapshot).state
        )
        taken = [event.event_id for event in history if getattr(event, "event_id", None)]
        assert len(taken) == len(set(taken)), "An event was consumed twice"
        self.histories[id], self.states[id] = history, state

        if not any(event.type == "forked" for event in history):
            for step in await self.world.client.instance(id).steps():
                if step.type.startswith("gen.") and step.status == "completed":
                    suffix = "" if step.phase == "run" else f":{step.phase}"
                    assert written[f"{id}:{step.node}:{step.visit}{suffix}"], "A once is missing"

    def at_rest(self):
        """Nothing can move until time passes, so nothing that has arrived may be left unheard."""
        root = self.world.roots[0].id
        state = self.states[root]
        if state.stage is Stage.PARKED and not state.paused:
            heard = [event.payload for event in self.histories[root] if event.type == "signalled"]
            unheard = {event for n, event in enumerate(self.world.signals) if n not in heard}
            awaited = {listener.event for listener in state.work.parking.listeners}
            assert not unheard & awaited, "A wait sleeps through its signal"
        for id in self.world.cancelled:
            assert self.states[id].cancelled, "A cancel was lost"

    def at_the_end(self):
        assert {state.stage for state in self.states.values()} == {Stage.ENDED}, "One is stuck"
