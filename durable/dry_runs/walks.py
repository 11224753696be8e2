"""Walking a scenario from its start, and telling what happened."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import groupby
from typing import Any

from durable.dry_runs.attempts import attempt
from durable.dry_runs.limiting import Stop
from durable.dry_runs.player import Player
from durable.dry_runs.records import Position, Start
from durable.dry_runs.results import Basis, DryInstance, DryRun, DryStep
from durable.dry_runs.trial import Trial
from durable.errors import InvalidInput
from durable.machine.records import Phase
from durable.machine.state import Stage
from durable.machine.step_runs import StepRun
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
        trial = self.root.trial
        return DryRun(
            **_instance(self.root),
            timezone=self.root.program.zone.key,
            assumed=list(trial.assumed.values()),
            faults=list(trial.faults.values()),
            stopped=str(self.stop) if self.stop else None,
        )


async def walk(trial: Trial) -> Walked:
    """Run a trial as far as it goes. Raises `InvalidInput` if a start would be refused."""
    steady.set(True)
    root = Player(trial, trial.library.root, Position(), await _start(trial), attempt)
    try:
        while root.state.stage is not Stage.ENDED:
            if not await trial.run_next():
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


async def _start(trial: Trial) -> Start:
    scenario, sheet = trial.scenario, trial.library.root
    given = scenario.input
    input = trial.pinned(scenario.sample_input() if given is None else given, "input")
    if input != given:
        trial.assume("input", input, made_up=True)
    if sheet.program.on_behalf and trial.by is None:
        trial.by = "<by>"
        trial.assume("by", trial.by, made_up=True)
    if sheet.bare and scenario.subject and len(trial.library.app.registry.subjects) > 1:
        trial.assume("subject_type", scenario.subject.type, made_up=True)
    try:
        return Start(input, await trial.admit(sheet, input, scenario.subject), scenario.subject)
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
