"""The children of one visit in a dry run, moved by the rules of `machine.fans`."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from functools import partial

from durable import payloads
from durable.dry_runs.player import Player
from durable.dry_runs.records import Arrival
from durable.machine import fans as rules
from durable.machine.child_steps import Ended
from durable.machine.fans import Fan, FanStage, Orders, Word
from durable.machine.records import Ending, Status
from durable.machine.reopening import PARENT_STOPPED
from durable.machine.state import Stage
from durable.store.fans import SETTLED

_CANCELLED = Ending(Status.CANCELLED, "", reason=PARENT_STOPPED)

Launch = Callable[[Callable[[], None]], Player]
"""Starts a child, which calls its argument whenever it ends."""


class Family:
    """A position is walked if it has a `launch`, and ends at once if it has an `ending`.

    Any other is an extra: it takes as long as the model and ends as that did. The model is the
    first of `models` to complete, or if none does the last to end.
    """

    def __init__(
        self,
        parent: Player,
        fan: Fan,
        launches: Mapping[int, Launch],
        endings: Mapping[int, Ending],
        models: set[int],
    ) -> None:
        self.fan = fan
        self.walked: dict[int, Player] = {}
        self._parent = parent
        self._trial = parent.trial
        self._launches = launches
        self._foregone = endings
        self._models = models
        self._model: tuple[Ending, timedelta] | None = None
        self._extras: dict[int, tuple[datetime, list[int]]] = {}
        """The live ones, by the first of those that started together."""
        self._endings: dict[int, Ending] = {}
        self._words: list[tuple[Word, int | None, int]] = []
        self.tell(Word.OPEN)

    @property
    def settled(self) -> bool:
        """Whether it has acted on all that it was told, and has no child live."""
        return not self._words and self.fan.stage is FanStage.SETTLED

    def tell(self, word: Word, position: int | None = None, result_bytes: int = 0) -> None:
        """Give the fan a word. Children that end at one instant are heard together."""
        if not self._words:
            self._trial.schedule(self._trial.now, self._serve)
        self._words.append((word, position, result_bytes))

    def ended(self, position: int) -> Ended:
        """Return a child that has ended."""
        child = self.walked.get(position)
        return Ended(position, child.id if child else "<instance>", self._endings[position])

    def undoable(self) -> list[int]:
        """List the ended children that have something left to compensate, the last first."""
        states = ((position, child.state) for position, child in reversed(self.walked.items()))
        return [at for at, state in states if state.stage is Stage.ENDED and state.undoable]

    async def _serve(self) -> None:
        fan, orders = self.fan, Orders()
        words, self._words = self._words, []
        for word in words:
            rules.hear(fan, *word, orders)
        if orders.cancel:
            self._cancel()
        rules.close_if_drained(fan)
        if fan.stage is FanStage.UNDOING:
            wanted = [at for at in self.undoable() if at < fan.undo_below and at != fan.spared]
            for position in wanted[: fan.room]:
                fan.live, fan.undo_below = fan.live + 1, position
                self.walked[position].recall()
        self._start(rules.to_start(fan))
        rules.settle_if_idle(fan)
        if self.settled:
            self._parent.arrival = Arrival(self._trial.now, SETTLED)
            self._parent.wake_at(self._trial.now)

    def _start(self, positions: range) -> None:
        extras = []
        for position in positions:
            if launch := self._launches.get(position):
                self.walked[position] = launch(partial(self._child_ended, position))
            elif ending := self._foregone.get(position):
                self._end([position], ending)
            else:
                extras.append(position)
        if extras:
            self._extras[extras[0]] = self._trial.now, extras
            self._time_extras(extras[0])

    def _cancel(self) -> None:
        for child in self.walked.values():
            if child.state.stage is not Stage.ENDED:
                child.cancel()
        while self._extras:
            self._end(self._extras.popitem()[1][1], _CANCELLED)

    def _child_ended(self, position: int) -> None:
        child = self.walked[position]
        ending = child.state.ending
        assert ending is not None
        self._end([position], ending)
        if self._model is None and position in self._models:
            self._models.remove(position)
            if ending.status is Status.COMPLETED or not self._models:
                self._model = ending, self._trial.now - child.started_at
                for first in self._extras:
                    self._time_extras(first)

    def _time_extras(self, first: int) -> None:
        if self._model:
            due = self._extras[first][0] + self._model[1]
            self._trial.schedule(due, partial(self._end_extras, first, self._model[0]))

    async def _end_extras(self, first: int, ending: Ending) -> None:
        if first in self._extras:
            self._end(self._extras.pop(first)[1], ending)

    def _end(self, positions: list[int], ending: Ending) -> None:
        word, size = Word(ending.status), len(payloads.encode(ending.output))
        for position in positions:
            self._endings[position] = ending
            self.tell(word, position, size)
