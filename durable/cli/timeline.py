"""An instance's attempts, and all that happened between them, for people to read."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from durable.cli import terminal, timeline_events
from durable.graph.wording import span
from durable.machine import events
from durable.machine.records import Failure, Phase
from durable.machine.step_runs import StepRun
from durable.store.approval_requests import ApprovalRequest, AuditEntry

_PHASES = {
    Phase.RUN: "",
    Phase.CANCEL: " (clean-up)",
    Phase.COMPENSATE: " (undo)",
    Phase.ESCALATION: " (escalation)",
}


class _Entry(NamedTuple):
    at: datetime
    what: StepRun | events.Event | tuple[ApprovalRequest, AuditEntry]


def say_timeline(
    runs: Sequence[StepRun],
    history: Sequence[events.Event] = (),
    requests: Sequence[ApprovalRequest] = (),
    most: int = 100,
) -> None:
    """Print up to `most` rows, an attempt's where it ended. Of more, the middle is left out."""
    told = [event for event in history if timeline_events.is_told(event)]
    # Of those with the same time, a cause comes before the attempts, and a wait after them.
    entries = [
        *(_Entry(event.at, event) for event in told if not isinstance(event, events.StepParked)),
        *(_Entry(entry.at, (request, entry)) for request in requests for entry in request.trail),
        *(_Entry(run.ended_at or run.started_at, run) for run in runs),
        *(_Entry(event.at, event) for event in told if isinstance(event, events.StepParked)),
    ]
    entries.sort(key=lambda entry: entry.at)
    rows = _rows(entries) if len(entries) <= most else _ends(entries, most)
    terminal.say_table(["AT", "NODE", "TRY", "WHAT", "TOOK", "DETAIL"], rows)


def name(run: StepRun) -> str:
    """Name an attempt's node, with its visit and phase where they are not the usual ones."""
    visit = f" #{run.visit}" if run.visit > 1 else ""
    return f"{run.node}{visit}{_PHASES[run.phase]}"


def gist(run: StepRun) -> str:
    """Say what came of an attempt: its error, or its outcome and the beginning of its output."""
    if run.error:
        return cause(run.error)
    parts = [run.type] if run.phase in (Phase.COMPENSATE, Phase.ESCALATION) else []
    if run.outcome and run.outcome != "next":
        parts.append(run.outcome)
    if run.output is not None and run.type != "trigger":
        parts.append(terminal.glimpse(run.output, 80))
    return " ".join(parts)


def cause(failure: Failure) -> str:
    """Put a failure in one line."""
    return f"{failure.code}: {failure.message}" if failure.message else failure.code


def _ends(entries: Sequence[_Entry], most: int) -> Iterator[list[object]]:
    first, left_out = most // 10, len(entries) - most
    yield from _rows(entries[:first])
    yield ["...", "", "", "", "", f"{left_out:,} more rows. A higher --limit shows them."]
    yield from _rows(entries[first + left_out :])


def _rows(entries: Sequence[_Entry]) -> Iterator[list[object]]:
    for day, of_day in groupby(entries, lambda entry: terminal.moment(entry.at, "%Y-%m-%d")):
        yield [terminal.text(day, "dim")]
        for entry in of_day:
            yield [terminal.moment(entry.at, "%H:%M:%S"), *_cells(entry)]


def _cells(entry: _Entry) -> list[object]:
    match entry.what:
        case StepRun() as run:
            took = run.ended_at and span(run.ended_at - run.started_at)
            return [name(run), run.attempt, terminal.status(run.status), took, _cut(gist(run))]
        case (request, audited):
            node, (what, detail) = request.node, timeline_events.of_approval(request, audited)
        case event:
            node, (what, detail) = getattr(event, "node", ""), timeline_events.of_event(event)
    return [terminal.text(node, "dim"), "", terminal.text(what, "bold"), "", _cut(detail)]


def _cut(detail: str) -> str:
    return terminal.shorten(detail, 300)
