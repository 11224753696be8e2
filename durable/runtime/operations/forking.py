"""Forking: a new instance that inherits another's history up to a visit."""

from collections.abc import Sequence
from dataclasses import dataclass

from durable.errors import NotForkable, ReplayMismatch
from durable.graph.failures import EvaluationError
from durable.machine import compatibility, events, fork_points
from durable.machine.program import Program
from durable.machine.records import Phase
from durable.machine.replay import moves
from durable.machine.slots import Slot
from durable.machine.state import State
from durable.runtime.facts import FactSource
from durable.runtime.programs import Compiled, Programs
from durable.runtime.starting import slot_for
from durable.runtime.telemetry import tracing
from durable.steps.context import visit_scope
from durable.steps.listeners import Occasion
from durable.steps.registry import Registry
from durable.steps.results import Fail, Retry
from durable.store import forks, outbox, queue
from durable.store.database import Database
from durable.store.forks import Fork, Original
from durable.store.starts import new_instance_id


@dataclass(frozen=True, slots=True)
class Forker:
    """Reads an original, and writes a fork in one transaction."""

    db: Database
    programs: Programs
    registry: Registry

    async def fork(
        self, original_id: str, node: str, visit: int, number: int | None, by: str | None
    ) -> str | None:
        """Return the fork's id, or None if there is no such original."""
        original = await forks.read_original(self.db, original_id)
        if original is None:
            return None
        history = original.stored.events
        current = await self.programs.get(original.stored.version_id)
        target = current if number is None else await self.programs.numbered(current, number)
        try:
            if not original.active:
                raise NotForkable(f'"{current.definition}" is retired. Activate it first.')
            current.check_same_subject(target)
            kept = history[: fork_points.cut(current.program, history, node, visit)]
            await self._refuse_undone(original, len(kept))
            first = await self.programs.first(current, history)
            ran_on = [first.number, *(move.version for move in moves(kept))][-1]
            graph = None if ran_on == target.number else target.graph
            now, id = await queue.now(self.db), new_instance_id()
            forked = events.Forked(
                now, id, original_id, node, visit, target.number, ran_on, graph, by
            )
            state = compatibility.for_fork(current.program, target.program, [*kept, forked]).state
            slot = await self._slot(original, current, target, state)
        except (NotForkable, ReplayMismatch) as error:
            onto = "" if number is None else f" onto version {number}"
            raise type(error)(
                f'Instance {original_id} cannot be forked at "{node}"{onto}. {error}'
            ) from None
        consumed = await self._consumed(original, current.program, len(kept))
        trace = tracing.inherited()
        fork = Fork(original_id, target.id, trace, slot, [*kept, forked], state, consumed)
        async with self.db.transaction() as conn:
            if not await forks.create(self.db, fork, conn):
                return None
            started = outbox.lifecycle_notice(Occasion.INSTANCE_STARTED, None, {})
            await outbox.announce(self.db, id, started, conn)
        return id

    async def _refuse_undone(self, original: Original, shared: int) -> None:
        """Ask each instance whose own visits would be inherited, since only it can undo them."""
        source: Original | None = original
        while source and source.stored.events[0] == original.stored.events[0]:  # Not restarted.
            stored = source.stored
            program = (await self.programs.get(stored.version_id)).program
            if undone := fork_points.first_undone(
                program, stored.events, shared, cancelling=source.cancelling
            ):
                who = "it" if source is original else f"instance {stored.id}, which made it,"
                raise NotForkable(
                    f'A fork would inherit visit {undone[1]} of "{undone[0]}", and {who} has '
                    "compensated that or is about to. Fork at that visit, or before it."
                )
            found = [(i, e) for i, e in enumerate(stored.events) if isinstance(e, events.Forked)]
            if not found:
                return
            place, forked = found[-1]
            shared, source = min(shared, place), await forks.read_original(self.db, forked.original)

    async def _slot(
        self, original: Original, current: Compiled, target: Compiled, state: State
    ) -> str | None:
        """Return a fork's slot. It queues for that, so it is not skipped and replaces nothing."""
        terms, before = target.program.concurrency, current.program.concurrency
        if terms is None or state.origin.branch:
            return None
        text = original.slot if before and before.key == terms.key else None
        lend = self.db.lend
        source = FactSource(
            self.registry, target.program, lend, state.now, state.owner, state.subject
        )
        try:
            text = text or await slot_for(target, source, state.input, state.trigger)
        except (EvaluationError, Fail, Retry) as error:
            raise NotForkable(f"settings.concurrency has no key for it. {error.message}") from None
        return text and Slot(Slot.parse(text).key, terms.max, "queue").text

    async def _consumed(self, original: Original, program: Program, kept: int) -> list[int]:
        """List the events that a fork must not hear: all but those taken after it branches off."""
        history = original.stored.events
        start = history[0]
        restarts = (
            start.origin.restarts if isinstance(start, events.Started) and start.origin else 0
        )
        later = fork_points.visits_from(program, history, kept)
        scopes = [visit_scope(node, visit, restarts, Phase.RUN) for node, visit in later]
        parents = [original.stored.id]
        parents += (event.original for event in history if isinstance(event, events.Forked))
        freed = _taken(history[kept:]) | await forks.consumed_by_fans(self.db, parents, scopes)
        return list(set(original.consumed) - freed | _taken(history[:kept]))


def _taken(history: Sequence[events.Event]) -> set[int]:
    return {e.event_id for e in history if isinstance(e, events.Signalled) and e.event_id}
