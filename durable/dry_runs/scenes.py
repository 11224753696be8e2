"""One attempt in a dry run: what is assumed of it, and the `Host` behind its context."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from typing import Any

from durable.dry_runs.assumptions import ASSUMED_MESSAGE
from durable.dry_runs.demands import no_database
from durable.dry_runs.player import Player
from durable.dry_runs.records import Arrival
from durable.dry_runs.results import Basis
from durable.graph.durations import parse_duration
from durable.machine.records import Phase
from durable.machine.step_runs import StepStatus
from durable.payloads import Json
from durable.steps.app import App
from durable.steps.context import Context
from durable.steps.results import Done, Fail


class Scene:
    """What a stand-in works with. It notes each value that it hands out as assumed."""

    def __init__(self, player: Player) -> None:
        self.player = player
        self.trial = player.trial
        self.state = player.state
        assert self.state.work is not None
        self.work = self.state.work
        self.step = player.program.steps[self.state.node]
        self.assume, self._name, self._given = player.cue()
        self.remarks = player.remarks(player.reader.attempt(self.trial.now))
        self.ctx = Context(self, player.program, self.state)
        self.ends_at = self.trial.now
        self.expected = False
        """The failure that is being raised was assumed, or is a child's."""

    def note(self, what: str, value: Json, *, made_up: bool) -> None:
        """Mark the attempt as assumed, and say in which respect."""
        self.remarks.basis = Basis.ASSUMED
        if self.work.action is None:
            name = f"steps.{self._name}.{what}"
            self.trial.assume(name, value, made_up=made_up or not self._given)

    def failing(self, error: Exception) -> Exception:
        """Return an error, having noted that it is no fault of this node's."""
        self.expected = True
        return error

    def fail_if_assumed(self) -> None:
        """Raise the failure that is assumed, if one is."""
        if code := self.assume.code:
            self.note("error", code, made_up=False)
            raise self.failing(Fail(code, ASSUMED_MESSAGE))

    def later(self) -> datetime:
        """Return when the step is assumed to get its answer."""
        if self.assume.after is None:
            return self.now()
        self.note("after", str(parse_duration(self.assume.after)), made_up=False)
        return self.ctx.after(self.assume.after)

    def outcome(self, outcomes: Sequence[str]) -> str:
        """Return the assumed outcome, or else the first of these that has an edge.

        An instance that is back here with no loop having counted is going round in circles, so
        it gets the next one.
        """
        if self.work.phase is not Phase.RUN:
            return self.assume.outcome or outcomes[0]
        usable = [outcome for outcome in outcomes if outcome in self.step.edges] or outcomes
        chosen = self.assume.outcome
        if chosen is None and len(usable) > 1:
            lap = self.state.node, frozenset(self.state.iterations.items())
            chosen = usable[self.player.laps[lap] % len(usable)]
            self.player.laps[lap] += 1
        self.remarks.basis = Basis.ASSUMED
        if chosen:
            self.note("outcome", chosen, made_up=self.assume.outcome is None)
        return chosen or usable[0]

    def sample(self) -> Json:
        """Return a made-up output for the node, without noting it."""
        if self.work.phase is not Phase.RUN:
            return None  # Nothing can read it.
        return self.varied(self.trial.scenario.sample_output(self.player.sheet, self.step))

    @property
    def is_varied(self) -> bool:
        """Whether an exploration has chosen values for the node's output."""
        return self.player.sheet.holder(self.state.node) in self.trial.pins

    def varied(self, output: Json) -> Json:
        """Return an output with the values that an exploration has chosen for it."""
        return self.trial.pinned(output, self.player.sheet.holder(self.state.node))

    def output(self, otherwise: Json, *, made_up: bool = True) -> Json:
        """Return the assumed output, or else this one."""
        self.remarks.basis = Basis.ASSUMED
        if self.assume.output is not None:
            self.note("output", self.assume.output, made_up=False)
            return self.assume.output
        if made_up and otherwise is not None:
            self.note("output", otherwise, made_up=True)
        return otherwise

    def done(self, outcome: str, otherwise: Json, *, made_up: bool = True) -> Done:
        """Complete with the assumed output, or else with this one."""
        return Done(outcome, self.output(otherwise, made_up=made_up))

    def arrive(self, key: str | None, payload: Json = None) -> None:
        """Have an event come, or with no key the condition hold, when that is assumed."""
        self.player.arrival = Arrival(self.later(), key, payload)

    # The `Host` protocol.

    @property
    def app(self) -> App:
        return self.trial.library.app

    @property
    def client(self) -> Any:
        return no_database()

    @property
    def deps(self) -> Any:
        return no_database()

    def now(self) -> datetime:
        return self.trial.now

    def checkpoint(self, scope: str) -> str | None:
        return self.player.checkpoints.get(scope)

    async def progress(self, scope: str, value: str) -> None:
        self.player.checkpoints[scope] = value

    async def once(self, scope: str, name: str, effect: Callable[[Any], Awaitable[str]]) -> str:
        return await effect(no_database())

    async def recall(self, scope: str, name: str) -> str | None:
        return None

    async def outputs(self, node: str) -> list[Json]:
        wanted = node, Phase.RUN, StepStatus.COMPLETED
        return [r.output for r in self.player.reader.runs if (r.node, r.phase, r.status) == wanted]
