"""`durable dry-run`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

from cyclopts import Parameter

from durable.cli import terminal, timeline
from durable.cli.arguments import AppName, AsJson, JsonText, read_app, read_json, read_source
from durable.dry_runs import calls, limiting
from durable.dry_runs.results import (
    Basis,
    DryInstance,
    DryRun,
    DryStep,
    EdgeName,
    Exploration,
    Fault,
)
from durable.errors import InvalidInput
from durable.graph.reading import Imported
from durable.graph.templates import read_template
from durable.graph.wording import span
from durable.machine.records import Phase
from durable.payloads import Json

_MOST_ROWS = 120
_MOST_NODES = 40
_FORM = "%a %Y-%m-%d %H:%M:%S"


def dry_run(
    file: Path,
    /,
    *,
    app: AppName = None,
    input: JsonText = None,
    assume: list[str] | None = None,
    subject_type: str | None = None,
    subject_fields: JsonText = None,
    owner_fields: JsonText = None,
    by: str | None = None,
    at: str | None = None,
    definition: list[Path] | None = None,
    max_items: int | None = None,
    explore: bool = False,
    timeout: Annotated[str, Parameter(help="Stop after this long.")] = f"{limiting.SECONDS}s",
    as_json: AsJson = False,
) -> int:
    """Show what a graph would do and when, with no database and no effects.

    Parameters
    ----------
    file
        A graph's or a template's JSON file, or MODULE:NAME.
    assume
        NODE=OUTCOME, or NODE=FIRST,SECOND for its visits, or NODE=JSON, as in
        'sign={"outcome": "approved", "after": "3d"}'. It may be repeated.
    subject_type
        By default, the first of the app's that the graph is valid for.
    by
        The id of the user who starts it.
    at
        When it starts, as in 2030-01-31T09:00. By default, now.
    definition
        The file of a definition that it starts, named for its key. It may be repeated.
    max_items
        How many of a map's items to walk.
    explore
        Take every branch, and list the faults and the edges that cannot be reached.
    """
    call = calls.explore if explore else calls.dry_run
    with redirect_stdout(sys.stderr):  # What `simulate` prints is no part of the answer.
        result = call(
            read_source(file),
            read_json(input, "--input"),
            app=read_app(app) if app else None,
            subject_type=subject_type,
            definitions={_key(each): each for each in map(read_source, definition or ())},
            timeout=timeout,
            assume=_assumptions(assume or ()),
            subject_fields=read_json(subject_fields, "--subject-fields"),
            owner_fields=read_json(owner_fields, "--owner-fields"),
            by=by,
            at=at,
            max_items=max_items,
        )
    if as_json:
        terminal.say_json(result)
    elif isinstance(result, Exploration):
        _say_exploration(result)
    else:
        _say_run(result)
    return 1 if result.faults else 0


def _key(path: Path | Imported) -> str:
    heading = read_template(path).heading
    return heading.key if heading else path.stem


def _assumptions(arguments: Sequence[str]) -> dict[str, Json]:
    assumed = {}
    for argument in arguments:
        node, equals, value = argument.partition("=")
        if not equals or node in assumed:
            raise InvalidInput(
                f"--assume takes NODE=OUTCOME, once for each node, not {argument!r:.60}. "
                "For several visits write NODE=FIRST,SECOND."
            )
        written_out = value.startswith(("{", "[", "@"))
        assumed[node] = read_json(value, f"--assume {node}") if written_out else value.split(",")
    return assumed


def _say_run(run: DryRun) -> None:
    zone = ZoneInfo(run.timezone)
    rows = list(_rows(run, zone, ""))
    if (hidden := len(rows) - _MOST_ROWS) > 0:
        gap = ["...", "", "", "", f"{hidden:,} more rows, which --json shows"]
        rows[_MOST_ROWS // 2 : -_MOST_ROWS // 2] = [gap]
    terminal.say_table([f"AT ({zone.key})", "NODE", "TOOK", "BASIS", "RESULT", "INPUT"], rows)
    terminal.say()
    terminal.say(_ending(run))
    for heading, made_up in (("Assumed, as given:", False), ("Made up:", True)):
        values = [each for each in run.assumed if each.made_up == made_up]
        _say_list(heading, [f"{a.name} = {terminal.glimpse(a.value)}" for a in values])
    _say_list("Faults:", [_fault(fault) for fault in run.faults])


def _rows(instance: DryInstance, zone: ZoneInfo, indent: str) -> Iterator[Sequence[object]]:
    for step in instance.steps:
        took = step.ended_at and step.ended_at > step.started_at and step.ended_at - step.started_at
        yield [
            _moment(step.started_at, zone),
            indent + _name(step),
            span(took) if took else "",
            "" if step.basis is Basis.COMPUTED else step.basis,
            _result(step, zone),
            "" if step.input in (None, {}) else terminal.glimpse(step.input, 60),
        ]
        for child in step.children:
            yield ["", f"{indent}  [{child.name}]", "", "", terminal.status(child.status)]
            yield from _rows(child, zone, indent + "    ")
        if step.unwalked:
            yield ["", f"{indent}  [{step.unwalked:,} more]", "", Basis.ASSUMED, "not walked"]


def _name(step: DryStep) -> str:
    visit = f" #{step.visit}" if step.visit > 1 else ""
    attempt = f", attempt {step.attempt}" if step.attempt > 1 else ""
    phases = {Phase.RUN: "", Phase.CANCEL: " (clean-up)"}
    return step.node + visit + phases.get(step.phase, f" ({step.phase}: {step.type})") + attempt


def _result(step: DryStep, zone: ZoneInfo) -> str:
    # An assumed output is listed below the timeline.
    shown = replace(step, output=None) if step.basis is Basis.ASSUMED else step
    gist = timeline.gist(shown) or ("" if step.status == "completed" else step.status)
    pending = step.deadline and step.deadline != step.ended_at
    return (
        f"{gist} (deadline {_moment(step.deadline, zone)})" if pending and step.deadline else gist
    )


def _ending(run: DryRun) -> str:
    if run.ended_at is None:
        return f'The dry run stopped at "{run.node}". {run.stopped}'
    took = run.ended_at - run.started_at
    where = f'at "{run.node}"' + (f" after {span(took)}" if took else "")
    if run.failure:
        return f"It would fail {where} with {timeline.cause(run.failure)}"
    output = "." if run.output is None else f", with {terminal.glimpse(run.output)}"
    return f"It would complete {where}{output}"


def _say_exploration(found: Exploration) -> None:
    for number, run in enumerate(found.paths, 1):
        nodes = run.path
        if len(nodes) > _MOST_NODES:
            nodes = [*nodes[: _MOST_NODES // 2], "...", *nodes[-_MOST_NODES // 2 :]]
        terminal.say(terminal.text(f"Path {number}:", "bold"), " > ".join(nodes))
        _say_lines([f"{a.name} = {terminal.glimpse(a.value, 100)}" for a in run.assumed])
        _say_lines([_ending(run)])
        terminal.say()
    taken = found.edges - len(found.unreached)
    terminal.say(f"These paths take {taken:,} of {found.edges:,} edges.")
    if found.stopped:
        terminal.say(f"The search stopped early. {found.stopped}")
    _say_list("Not reached:", list(map(_edge, found.unreached)))
    _say_list("Taken only by overruling the step:", list(map(_edge, found.forced)))
    _say_list("Faults:", [f"On path {f.path + 1}, {_fault(f)}" for f in found.faults])


def _say_list(heading: str, lines: Sequence[str]) -> None:
    if lines:
        terminal.say()
        terminal.say(terminal.text(heading, "bold"))
        _say_lines(lines)


def _say_lines(lines: Sequence[str]) -> None:
    for line in lines[:_MOST_NODES]:
        terminal.say(f"  {line}")
    if len(lines) > _MOST_NODES:
        terminal.say(f"  and {len(lines) - _MOST_NODES:,} more, which --json shows")


def _fault(fault: Fault) -> str:
    return f'node "{fault.node}": {timeline.cause(fault.failure)}'


def _edge(edge: EdgeName) -> str:
    return f"{edge.source} > {edge.target}, on {edge.outcome}"


def _moment(instant: datetime, zone: ZoneInfo) -> str:
    return instant.astimezone(zone).strftime(_FORM)
