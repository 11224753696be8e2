"""What has happened to an instance, at a cost that does not grow with its history."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import anyio.to_thread

from durable import payloads
from durable.client.description import Description, describe, engine_topic
from durable.client.results import unknown_instance
from durable.client.session import Session
from durable.machine import events
from durable.machine.program import Program
from durable.machine.records import Phase, SignalKind
from durable.machine.replay import fold
from durable.machine.state import State
from durable.machine.step_runs import StepRun, StepStatus, edges_taken, step_runs
from durable.payloads import Json
from durable.runtime.programs import Compiled
from durable.store import histories, instances

# A history within these replays in a few hundredths of a second.
_MOST_STEPS = 2_000
_MOST_EVENTS = 3_000
_MOST_BYTES = 8 * 2**20
_LATEST_COMMITS = 200
_LATEST_BYTES = 4 * 2**20

_ACTS = (
    events.Started | events.Escalated | events.CancelRequested | events.TimedOut | events.Terminated
    | events.Retried | events.Recalled | events.Paused | events.Resumed | events.Forked
    | events.Upgraded | events.UpgradeRefused
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Timeline:
    """What `Instance.timeline` returns: all that a page about an instance needs, from one reading.

    Unless it is `whole`, `runs` and `acts` are only the latest, read with no replay. Those runs
    leave out pure nodes, and have no `input`. Their `phase` is always `run`, and their numbers 0.
    """

    description: Description
    graph: dict[str, Json]
    runs: list[StepRun]
    acts: list[events.Event]
    """What was done to it, such as a pause, and `by` whom. A signal's `key` is its name."""
    visits: dict[str, int]
    """How often it has entered each node."""
    taken: list[tuple[str, str]]
    """The edges that it is known to have followed, each a node and an outcome."""
    branch: tuple[str, ...]
    """The way to the inline graph that it runs."""
    whole: bool


async def read_timeline(
    session: Session, version: Compiled, stored: histories.Stored, whole: bool
) -> Timeline:
    """Read the timeline of an instance that has been loaded from its snapshot."""
    db, now = session.db, fold(version.program, stored.events, stored.snapshot)
    standing = await instances.standing(db, stored.id)
    if standing is None:
        raise unknown_instance(stored.id)
    description = describe(version, now, standing, stored)
    short = now.state.steps <= _MOST_STEPS and stored.seq <= _MOST_EVENTS
    if whole := whole or (short and await histories.size(db, stored.id) <= _MOST_BYTES):
        from_start = await histories.load(db, stored.id, whole=True) if stored.snapshot else stored
        if from_start is None:
            raise unknown_instance(stored.id)
        history = from_start.events
        first = await session.programs.first(version, history)
        runs = await anyio.to_thread.run_sync(step_runs, first.program, history)
    else:
        history = await histories.latest(db, stored.id, _LATEST_COMMITS, _LATEST_BYTES)
        runs = _recorded_runs(now.program, history)
    taken = edges_taken(runs) if whole else edges_taken(runs) | _only_ways(now.program, now.state)
    acts = list(_acts(history))
    graph = payloads.copy(version.graph)
    return Timeline(
        description, graph, runs, acts, now.state.visits, sorted(taken), now.program.branch, whole
    )


def _acts(history: Sequence[events.Event]) -> Iterator[events.Event]:
    names: dict[str | None, str] = {}
    for event in history:
        if isinstance(event, _ACTS):
            yield event
        elif isinstance(event, events.StepParked):
            names = {on.key: on.event for on in event.parking.listeners} or names
        elif isinstance(event, events.Signalled) and event.kind is SignalKind.EVENT:
            name = names.get(event.key, event.key or "")
            if not engine_topic(name):
                yield replace(event, key=name)


def _recorded_runs(program: Program, history: Sequence[events.Event]) -> list[StepRun]:
    runs: list[StepRun] = []
    for event in history:
        if not isinstance(event, events.StepCompleted | events.StepFailed | events.StepParked):
            continue
        step, began = program.steps.get(event.node), event.began
        if runs and (runs[-1].node, runs[-1].status) == (event.node, StepStatus.WAITING):
            began = runs.pop().started_at
        type = step.node.type if step else ""
        runs.append(run := StepRun(event.node, type, 0, 0, Phase.RUN, StepStatus.WAITING, began))
        if isinstance(event, events.StepCompleted):
            run.status, run.ended_at = StepStatus.COMPLETED, event.at
            run.outcome, run.output = event.outcome, event.output
        elif isinstance(event, events.StepFailed):
            run.status, run.ended_at = StepStatus.FAILED, event.at
            run.error, run.traceback = event.failure, event.traceback
    return runs


def _only_ways(program: Program, state: State) -> set[tuple[str, str]]:
    """Return the edges without which some node could not have had as many visits as it has."""
    visits = state.visits
    at = state.cause.node if state.cause else state.node  # Compensations go back over others.
    exits = {node: count - (node == at) for node, count in visits.items()}
    ways: dict[str, list[tuple[str, str]]] = {node: [] for node in visits}
    for node in visits.keys() & program.steps.keys():
        for outcome, target in program.steps[node].edges.items():
            ways.get(target, []).append((node, outcome))
    spare = {node: sum(exits[source] for source, _ in ways[node]) - visits[node] for node in visits}
    return {way for node in visits for way in ways[node] if exits[way[0]] > spare[node]}
