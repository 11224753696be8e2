"""An instance's attempts, for people to read."""

from collections.abc import Sequence
from datetime import timedelta

from durable.cli import terminal
from durable.machine.records import Failure, Phase
from durable.machine.step_runs import StepRun


def say_timeline(runs: Sequence[StepRun]) -> None:
    """Print a row for each attempt, timed from the first."""
    terminal.say_table(
        ["AT", "NODE", "ATTEMPT", "STATUS", "TOOK", "RESULT"],
        (
            [
                f"+{span(run.started_at - runs[0].started_at)}",
                name(run),
                run.attempt,
                terminal.status(run.status),
                run.ended_at and span(run.ended_at - run.started_at),
                gist(run),
            ]
            for run in runs
        ),
    )


def name(run: StepRun) -> str:
    """Name an attempt's node, with its visit and phase where they are not the usual ones."""
    visit = f" #{run.visit}" if run.visit > 1 else ""
    phase = "" if run.phase is Phase.RUN else f" ({run.phase} hook)"
    return f"{run.node}{visit}{phase}"


def gist(run: StepRun) -> str:
    """Say what came of an attempt: its error, or its outcome and the beginning of its output."""
    if run.error:
        return cause(run.error)
    parts = [run.outcome] if run.outcome and run.outcome != "next" else []
    if run.output is not None and run.type != "trigger":
        parts.append(terminal.glimpse(run.output, 80))
    return " ".join(parts)


def cause(failure: Failure) -> str:
    """Put a failure in one line."""
    return f"{failure.code}: {failure.message}" if failure.message else failure.code


def span(duration: timedelta) -> str:
    """Write a length of time as precisely as it is worth reading."""
    seconds = max(duration.total_seconds(), 0)
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    return f"{seconds:.1f}s" if seconds < 60 else str(timedelta(seconds=round(seconds)))
