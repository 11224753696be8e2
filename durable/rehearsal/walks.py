"""Walking a scenario from its start, and telling what happened."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import groupby
from typing import Any

from durable.errors import InvalidInput
from durable.machine.records import Phase
from durable.machine.state import Stage
from durable.machine.step_runs import StepRun
from durable.rehearsal.attempts import attempt
from durable.rehearsal.limiting import Stop
from durable.rehearsal.player import Player
from durable.rehearsal.records import Position, Start
from durable.rehearsal.rehearsal import Rehearsal
from durable.rehearsal.results import Basis, DryInstance, DryRun, DryStep
from durable.runtime.jitter import steady

_STEP_FIELDS = [field.name for field in fields(StepRun)]


@dataclass(frozen=True, slots=True)
class Walked:
    """A walk that is over. `stop` is why, if its instance did not end."""

    root: Player
    stop: Stop | None

    def players(self) -> list[Player]:
        """List its instances, each before its children."""
        found = [self.root]
        for player in found:
            found += (child for f in player.families.values() for child in f.walked.values())
        return found

    def report(self) -> DryRun:
        """Tell what happened."""
        rehearsal = self.root.rehearsal
        return DryRun(
            **_instance(self.root),
            timezone=self.root.program.zone.key,
            assumed=list(rehearsal.assumed.values()),
            faults=list(rehearsal.faults.values()),
            stopped=str(self.stop) if self.stop else None,
        )


async def walk(rehearsal: Rehearsal) -> Walked:
    """Raises `InvalidInput` if a start would be refused."""
    steady.set(True)
    root = Player(rehearsal, rehearsal.library.root, Position(), await _start(rehearsal), attempt)
    try:
        while root.state.stage is not Stage.ENDED:
            if not await rehearsal.run_next():
                raise Stop("It waits here for ever: nothing that was assumed ends the wait.")
    except Stop as stop:
        return Walked(root, stop)
    except OverflowError:
        return Walked(root, Stop("Its clock has passed the year 9999."))
    return Walked(root, None)


def visits(player: Player) -> Iterator[StepRun]:
    """Yield the last attempt of each visit, going forward."""
    forward = (run for run in player.runs if run.phase is Phase.RUN)
    return (list(runs)[-1] for _, runs in groupby(forward, lambda run: (run.node, run.visit)))


async def _start(rehearsal: Rehearsal) -> Start:
    scenario, sheet = rehearsal.scenario, rehearsal.library.root
    given = scenario.input
    input = rehearsal.pinned(scenario.sample_input() if given is None else given, "input")
    if input != given:
        rehearsal.assume("input", input, made_up=True)
    if sheet.program.on_behalf and rehearsal.by is None:
        rehearsal.by = "<by>"
        rehearsal.assume("by", rehearsal.by, made_up=True)
    if sheet.bare and scenario.subject and len(rehearsal.library.app.registry.subjects) > 1:
        rehearsal.assume("subject_type", scenario.subject.type, made_up=True)
    try:
        return Start(input, await rehearsal.admit(sheet, input, scenario.subject), scenario.subject)
    except InvalidInput as error:
        remedy = "" if input == given else " That input was made up, so give a sample."
        raise InvalidInput(f"A start would be refused. {error}{remedy}") from None


def _instance(player: Player) -> dict[str, Any]:
    state = player.state
    ending = state.ending if state.stage is Stage.ENDED else None
    return {
        "name": player.position.name,
        "input": player.input,
        "status": state.status,
        "node": state.node,
        "output": state.output,
        "failure": state.failure,
        "reason": ending.reason if ending else None,
        "vars": state.vars,
        "restarts": state.origin.restarts,
        "started_at": player.started_at,
        "ended_at": state.now if ending else None,
        "path": [run.node for run in visits(player)],
        "steps": [_step(player, run) for run in player.runs],
    }


def _step(player: Player, run: StepRun) -> DryStep:
    remarks = player.remarks(run)
    step = DryStep(**{name: getattr(run, name) for name in _STEP_FIELDS})
    step.basis, step.deadline = remarks.basis, remarks.deadline
    if family := remarks.family:
        step.children = [DryInstance(**_instance(child)) for child in family.walked.values()]
        step.unwalked = family.fan.started - len(family.walked)
        step.basis = Basis.ASSUMED if step.unwalked else step.basis
    return step
