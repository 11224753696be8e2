"""Pruning ended instances, a whole tree at a time.

A tree is read first, with no lock. If all of it is spent, it is deleted in one transaction that
locks each member and checks it again, so a retry either saves the whole tree or finds none of it.

A tree too large for that is deleted from its head down, in batches. With the head gone, nothing
can ask for the rest, and its children are heads in their turn: a prune that is cut short is
finished by the next.
"""

from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

from durable.runtime.operations.retention import OUTCOMES, Ages
from durable.runtime.sweeps import Stretch
from durable.store import queue, trees
from durable.store.database import Database
from durable.store.deleting import delete_instances
from durable.store.starts import first_id_at
from durable.store.trees import FIRST_ID, Cutoffs, Member

BATCH = 500
_BATCH_EVENTS = 20_000
_CLOCK_SLACK_SECONDS = 3_600  # An id has its starter's time, which may be ahead.

Tree: TypeAlias = Sequence[Member]


@dataclass(frozen=True, slots=True)
class Pruned:
    """How many instances a prune deleted, or in a dry run would have, children included."""

    completed: int
    failed: int
    cancelled: int
    held_back: int
    """The trees whose first instance is old enough, but of which some part must stay."""

    @property
    def total(self) -> int:
        """The instances of all three outcomes."""
        return self.completed + self.failed + self.cancelled


async def prune(db: Database, ages: Ages, *, dry_run: bool) -> Pruned:
    """Go once through all the instances that can be old enough."""
    pruner = Pruner(db, ages, await queue.now(db), dry_run=dry_run)
    async for _ in pruner.stretches(None, _CLOCK_SLACK_SECONDS):
        pass
    counts = {outcome: pruner.deleted[outcome] for outcome in OUTCOMES}
    return Pruned(**counts, held_back=pruner.held_back)


class _Busy(Exception):
    """Rolls back a batch of which some instances could not be deleted."""

    def __init__(self, free: set[str]) -> None:
        self.free = free


class Pruner:
    """Judges by the one time `now`, so whatever is retried meanwhile ends too late for it."""

    def __init__(self, db: Database, ages: Ages, now: datetime, *, dry_run: bool = False) -> None:
        self.deleted = Counter[str | None]()
        self.held_back = 0
        self._db = db
        self._dry_run = dry_run
        self._latest = now - min(ages.values())
        self._cutoffs = Cutoffs(*(now - ages[name] if name in ages else None for name in OUTCOMES))

    async def stretches(self, after: str | None, slack: float = 0) -> AsyncIterator[Stretch]:
        """Prune the trees whose heads come after an id, and report on each page of instances."""
        before, seen = first_id_at(self._latest, slack), BATCH
        while seen == BATCH:
            seen, after, heads = await trees.heads(
                self._db, self._cutoffs, after or FIRST_ID, before, BATCH
            )
            deleted = self.deleted.total()
            await self._prune(heads)
            if after:
                yield Stretch(after, seen, max(seen - self.deleted.total() + deleted, 0))

    async def _prune(self, heads: Sequence[Member]) -> None:
        small, large = await self._survey(heads)
        self.held_back += len(heads) - len(small) - len(large)
        await self._delete(small)
        await self._delete_downwards(large)
        # A parent that restarts for ever would otherwise gather the fans of all its lives.
        if not self._dry_run and (fans := {head.fan_id for head in heads if head.fan_id}):
            await trees.delete_empty_fans(self._db, list(fans))

    async def _survey(self, heads: Sequence[Member]) -> tuple[list[Tree], list[Member]]:
        """Return the wholly spent trees that fit a batch, and the heads of those that do not."""
        spent = {head.id: [head] for head in heads if head.spent}
        large: set[str] = set()

        async def descend(parents: Sequence[Member], head_of: dict[str | None, str]) -> None:
            async for page in self._children(parents):
                for child in page:
                    head = head_of[child.parent_id]
                    if not child.spent:
                        spent.pop(head, None)
                    elif head in spent and len(spent[head]) < BATCH:
                        spent[head].append(child)
                    else:
                        large.add(head)
                if not spent:
                    return
                hopeful = [child for child in page if head_of[child.parent_id] in spent]
                await descend(hopeful, {child.id: head_of[child.parent_id] for child in hopeful})

        await descend([tree[0] for tree in spent.values()], {head: head for head in spent})
        large.update(head for head, tree in spent.items() if not _fits(tree))
        small: list[Tree] = [tree for head, tree in spent.items() if head not in large]
        return small, [tree[0] for head, tree in spent.items() if head in large]

    async def _children(self, parents: Sequence[Member]) -> AsyncIterator[list[Member]]:
        ids, after = [parent.id for parent in parents if parent.has_children], FIRST_ID
        while ids:
            page = await trees.children(self._db, self._cutoffs, ids, after, BATCH)
            yield page
            if len(page) < BATCH:
                return
            ids, after = ids[ids.index(str(page[-1].parent_id)) :], page[-1].id

    async def _delete_downwards(self, members: Sequence[Member]) -> None:
        """One that has been retried since the survey stays, with all that is below it."""
        gone = await self._delete([[member] for member in members])
        async for page in self._children(gone):
            await self._delete_downwards(page)

    async def _delete(self, wanted: Sequence[Tree]) -> list[Member]:
        gone: list[Member] = []
        for batch in _batches(wanted):
            whole = batch if self._dry_run else await self._delete_whole(batch)
            gone += (member for tree in whole for member in tree)
        self.deleted.update(member.status for member in gone)
        return gone

    async def _delete_whole(self, batch: list[Tree]) -> list[Tree]:
        db = self._db
        while batch:
            try:
                async with db.transaction() as conn:
                    batch = _within(
                        batch, await trees.lock_spent(db, self._cutoffs, _ids(batch), conn)
                    )
                    deleted = set(await delete_instances(db, _ids(batch), conn))
                    if _within(batch, deleted) != batch:
                        raise _Busy(deleted)
                break
            except _Busy as busy:
                batch = _within(batch, busy.free)
        return batch


def _batches(wanted: Sequence[Tree]) -> Iterator[list[Tree]]:
    """Pack trees into transactions. One instance with a very long history goes alone."""
    batch: list[Tree] = []
    count = events = 0
    for tree in wanted:
        count, events = count + len(tree), events + _events(tree)
        if batch and (count > BATCH or events > _BATCH_EVENTS):
            yield batch
            batch, count, events = [], len(tree), _events(tree)
        batch.append(tree)
    if batch:
        yield batch


def _fits(tree: Tree) -> bool:
    return _events(tree) <= _BATCH_EVENTS


def _events(tree: Tree) -> int:
    return sum(member.events or 0 for member in tree)


def _ids(batch: Sequence[Tree]) -> list[str]:
    return [member.id for tree in batch for member in tree]


def _within(batch: Sequence[Tree], ids: set[str]) -> list[Tree]:
    return [tree for tree in batch if all(member.id in ids for member in tree)]
