"""Exploring: walking a scenario again with other outcomes and values, until no edge is left.

Each walk suggests turns: another outcome for a step, or values that send a condition the other
way. Turns towards an edge that no walk has taken go first. Then come other combinations, for as
long as they are cheap, because a reference may be missing on only one of them. Last, a step is
overruled where no sample decides it. A walk is kept if it took a new edge or found a new fault.
"""

import math
import sys
from collections import Counter, deque
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from durable.dry_runs import turning
from durable.dry_runs.assumptions import NOTHING, Assume, at_visit
from durable.dry_runs.limiting import Budget, Spent
from durable.dry_runs.origins import Place
from durable.dry_runs.player import Player
from durable.dry_runs.results import Basis, DryRun, EdgeName, Exploration, PathFault
from durable.dry_runs.scenario import Scenario
from durable.dry_runs.trial import Trial
from durable.dry_runs.walks import Walked, visits, walk
from durable.errors import InvalidInput
from durable.graph.scope import Scope
from durable.machine.program import Program
from durable.machine.step_runs import StepRun, StepStatus
from durable.payloads import Json

_LOOP_PASSES = 12
_MOST_VISITS = 60
_VISITS_TO_VARY = 3
_TRIES_FOR_AN_EDGE = 8
_COMBINATIONS = 300
_COMBINATION_STEPS = 20_000


@dataclass(frozen=True, slots=True)
class _Variant:
    """What differs from its `base`. Combinations are made only of turns after `position`."""

    base: "_Variant | None" = None
    choices: dict[str, Sequence[Assume]] = field(default_factory=dict)
    pins: dict[Place, Json] = field(default_factory=dict)
    position: int = -1
    edge: EdgeName | None = None

    def whole(self) -> "_Variant":
        if self.base is None:
            return self
        choices, pins = self.base.choices | self.choices, self.base.pins | self.pins
        return _Variant(None, choices, pins, self.position)


class Explorer:
    """One search."""

    def __init__(self, scenario: Scenario, budget: Budget) -> None:
        self._scenario = scenario
        self._budget = budget
        self._edges = dict.fromkeys(_edges(scenario.library.root.program))
        self._taken: set[EdgeName] = set()
        self._unforced: set[EdgeName] = set()
        self._paths: list[DryRun] = []
        self._faults: dict[tuple[str, str], PathFault] = {}
        self._seen: dict[int, int] = {}
        self._tries: Counter[EdgeName] = Counter()
        self._urgent: deque[_Variant] = deque()
        self._others: deque[_Variant] = deque()
        self._overrulings: deque[_Variant] = deque()
        self._overrulable: set[EdgeName] = set()
        self._combinations = self._combination_steps = self._last_steps = 0

    async def explore(self) -> Exploration:
        """Raises `InvalidInput` if the scenario's own start would be refused."""
        leave = [*[NOTHING] * _LOOP_PASSES, Assume("exhausted")]
        loops = dict.fromkeys(_loops(self._scenario.library.root.program), leave)
        variant: _Variant | None = _Variant(choices={**loops})
        stopped = None
        try:
            while variant:
                await self._try(variant.whole())
                variant = self._next()
        except Spent as spent:
            stopped = str(spent)
        return Exploration(
            paths=self._paths,
            faults=list(self._faults.values()),
            edges=len(self._edges),
            unreached=[edge for edge in self._edges if edge not in self._taken],
            forced=[
                edge for edge in self._edges if edge in self._taken and edge not in self._unforced
            ],
            stopped=stopped,
        )

    def _next(self) -> _Variant | None:
        while self._urgent:
            variant = self._urgent.popleft()
            if variant.edge not in self._taken:
                return variant
            self._postpone(variant)
        if self._others and self._combinations < _COMBINATIONS:
            self._combinations += 1
            self._combination_steps += self._last_steps
            if self._combination_steps < _COMBINATION_STEPS:
                return self._others.popleft()
        while self._overrulings:
            if (variant := self._overrulings.popleft()).edge not in self._taken:
                return variant
        return None

    def _postpone(self, variant: _Variant) -> None:
        if len(self._others) < _COMBINATIONS:
            self._others.append(variant)

    async def _try(self, variant: _Variant) -> None:
        budget = self._budget
        trial = Trial(self._scenario, budget, variant.choices, variant.pins, _MOST_VISITS)
        steps, size = budget.steps, budget.bytes
        try:
            walked = await walk(trial)
        except InvalidInput:
            if self._paths:
                return  # No start would take these values.
            raise
        self._last_steps = budget.steps - steps
        course = tuple(self._course(walked))
        if not self._keep(walked, course):
            budget.bytes = size
        if isinstance(walked.stop, Spent):
            raise walked.stop
        if variant.position < self._seen.get(hash(course), math.inf):
            self._seen[hash(course)] = variant.position
            await self._suggest(walked, variant)

    def _course(self, walked: Walked) -> Iterator[tuple[EdgeName, bool]]:
        """Yield the edges that a walk took, and whether a step was overruled to take each."""
        for player in walked.players():
            prefix, steps = player.position.prefix, player.program.steps
            for run, following in pairwise(visits(player)):
                edge = EdgeName(prefix + run.node, _way_out(run), prefix + following.node)
                if edge in self._edges:
                    assumed = player.remarks(run).basis is Basis.ASSUMED
                    yield edge, assumed and steps[run.node].decide is not None

    def _keep(self, walked: Walked, course: Sequence[tuple[EdgeName, bool]]) -> bool:
        taken, faults = {edge for edge, _ in course}, walked.root.trial.faults
        unforced = {edge for edge, forced in course if not forced}
        new = not (taken <= self._taken and unforced <= self._unforced)
        if self._paths and not new and faults.keys() <= self._faults.keys():
            return False
        self._taken |= taken
        self._unforced |= unforced
        for key, fault in faults.items():
            self._faults.setdefault(key, PathFault(fault.node, fault.failure, len(self._paths)))
        self._paths.append(walked.report())
        return True

    async def _suggest(self, walked: Walked, base: _Variant) -> None:
        together, aimed = _Variant(base, position=sys.maxsize), set()
        async for variant in self._turns(walked, base):
            edge = variant.edge
            assert edge is not None
            if edge not in self._taken and self._tries[edge] < _TRIES_FOR_AN_EDGE:
                self._tries[edge] += 1
                self._urgent.append(variant)
                if edge.source not in aimed:
                    aimed.add(edge.source)
                    together.choices.update(variant.choices)
                    together.pins.update(variant.pins)
            elif variant.position > base.position:
                self._postpone(variant)
        if len(aimed) > 1:  # Where branches join again, one walk can take all of them.
            self._urgent.appendleft(together)

    async def _turns(self, walked: Walked, base: _Variant) -> AsyncIterator[_Variant]:
        position, varied = 0, set()
        for player in walked.players():
            prefix, state = player.position.prefix, player.state
            scope = Scope(player.id, player.program.complete_input(player.input), state.trigger)
            for run in visits(player):
                position += 1
                name, step = prefix + run.node, player.program.steps[run.node]
                free = name not in self._scenario.cues and (name, run.visit) not in varied
                if free and run.visit <= _VISITS_TO_VARY:
                    varied.add((name, run.visit))
                    combines = position > base.position
                    for outcome, target in step.edges.items():
                        edge = EdgeName(name, outcome, prefix + target)
                        if outcome == _way_out(run) or not self._is_worth(edge, combines):
                            continue
                        self._budget.spend()
                        for turn in await self._towards(edge, player, run, scope, base, position):
                            yield turn
                _learn(scope, run)

    def _is_worth(self, edge: EdgeName, combines: bool) -> bool:
        room = max(len(self._others), self._combinations) < _COMBINATIONS
        return edge in self._edges and (edge not in self._taken or (combines and room))

    async def _towards(
        self,
        edge: EdgeName,
        player: Player,
        run: StepRun,
        scope: Scope,
        base: _Variant,
        position: int,
    ) -> list[_Variant]:
        step, before = player.program.steps[run.node], base.choices.get(edge.source, [NOTHING])
        cues = [*(at_visit(before, visit) for visit in range(1, run.visit)), Assume(edge.outcome)]
        chosen = _Variant(base, {edge.source: cues}, {}, position, edge)
        if step.decide is None:
            return [chosen]
        found = turning.Turns([], opaque=True)
        if step.node.type in ("condition", "branch") and edge.outcome != "error":
            source = player.trial.facts(player.sheet, player.subject, run.started_at)
            scope.facts.clear()
            found = await turning.turns(
                self._scenario, player.sheet, step.node, edge.outcome, source, scope
            )
        if found.opaque and edge not in self._overrulable:
            self._overrulable.add(edge)
            self._overrulings.append(chosen)
        return [_Variant(base, {}, pins, position, edge) for pins in found.pins]


def _way_out(run: StepRun) -> str:
    return run.outcome if run.outcome and run.status is StepStatus.COMPLETED else "error"


def _learn(scope: Scope, run: StepRun) -> None:
    """Bring a scope to where it stood after a visit."""
    if run.error:
        scope.errors[run.node] = run.error.as_json()
    elif run.status is StepStatus.COMPLETED:
        scope.outputs[run.node] = run.output
        if run.type == "set":
            scope.vars |= run.output


def _graphs(root: Program) -> Iterator[tuple[str, Program]]:
    """Yield each graph with the prefix of its nodes' names."""
    return (("".join(f"{name}." for name in each.branch), each) for each in root.graphs())


def _edges(root: Program) -> Iterator[EdgeName]:
    for prefix, program in _graphs(root):
        for node, step in program.steps.items():
            for outcome, target in step.edges.items():
                yield EdgeName(prefix + node, outcome, prefix + target)


def _loops(root: Program) -> Iterator[str]:
    for prefix, program in _graphs(root):
        yield from (prefix + n for n, step in program.steps.items() if step.node.type == "loop")
