"""The table of commands, and how each way of failing ends the process."""

import asyncio
import os
import sys
from collections.abc import Sequence
from functools import partial

import cyclopts

from durable.cli import terminal
from durable.errors import DurableError, InvalidGraph
from durable_worker.exiting import exit_after

# A module is imported only when its command runs, so the summaries are here.
COMMANDS = {
    "demo": ("demo.story:demo", "Kill a worker in mid-step, and see that no order suffers."),
    "dev": ("dev:dev", "Run a database, a worker and the dashboard, reloading on change."),
    "run": ("running:run", "Publish a graph, run it in this process, and print its result."),
    "validate": ("graphs:validate", "Check graphs, with no database."),
    "dry-run": ("dry_runs:dry_run", "Show what a graph would do and when, with no effects."),
    "draw": ("drawing:draw", "Print a picture of a graph, as SVG or Mermaid."),
    "publish": ("graphs:publish", "Make a graph the current version of its definition."),
    "catalogue": ("catalogue:catalogue", "Print the step types, or a JSON Schema of graphs."),
    "sync": ("templates:sync", "Publish a folder of graphs and templates."),
    "definitions": ("definitions:definitions", "List definitions."),
    "versions": ("definitions:versions", "List a definition's versions."),
    "diff": ("diff:diff", "Compare two versions, drafts or files."),
    "export": ("templates:export", "Print a definition as a template."),
    "import": ("templates:import_", "Make a draft of a template."),
    "retire": ("definitions:retire", "Stop new starts of a definition."),
    "activate": ("definitions:activate", "Let a retired definition start again."),
    "start": ("running:start", "Start an instance for the workers to run."),
    "emit": ("events:emit", "Send an event, which starts definitions and resumes waits."),
    "signal": ("events:signal", "Send an event to one instance."),
    "touch": ("events:touch", "Check a subject's condition waits again."),
    "schedules": ("triggers:schedules", "List schedules, with their next and last slots."),
    "refusals": ("triggers:refusals", "List the starts that events and slots were refused."),
    "hook": ("triggers:hook", "Print or rotate a webhook's address and secret."),
    "list": ("instances:list_instances", "List instances, newest first."),
    "show": ("instances:show", "Show an instance's status and its timeline."),
    "cancel": ("interventions:cancel", "End instances early, with clean-up and compensation."),
    "terminate": ("interventions:terminate", "End an instance at once, with no clean-up."),
    "pause": ("interventions:pause", "Start no further step of an instance."),
    "resume": ("interventions:resume", "Let a paused instance go on."),
    "retry": ("interventions:retry", "Run the last step of failed instances again."),
    "fork": ("interventions:fork", "Start a new instance from a visit of another."),
    "upgrade": ("interventions:upgrade", "Move live instances to another version."),
    "history": ("histories:history", "Print an instance's history with its graph, as JSON."),
    "replay": ("histories:replay", "Verify histories, or try them on a new graph."),
    "approvals": ("approvals:approvals", "List the requests that wait for a user's approval."),
    "approve": ("approvals:approve", "Approve a request as one of its approvers."),
    "reject": ("approvals:reject", "Reject a request as one of its approvers."),
    "owner": ("owners:owner", "Pause, resume, export or erase a tenant."),
    "ui": ("ui:ui", "Serve the dashboard and the HTTP API."),
    "migrate": ("databases:migrate", "Create or update the engine's tables."),
    "prune": ("operating:prune", "Delete the instances that ended long enough ago."),
    "unsubscribe": ("operating:unsubscribe", "Give up on a removed listener or endpoint."),
    "doctor": ("operating:doctor", "Look for what keeps instances from moving."),
    "db": ("databases:db", "Start, stop or find the local database."),
}

_FAILED, _MISUSED, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 130, 141


def _version() -> str:
    from importlib.metadata import version  # Not at the top, where it would slow --help.

    return version("durable-graph")


def _build() -> cyclopts.App:
    command = cyclopts.App(
        name="durable",
        help="Durable functions for Python, written as JSON graphs, on PostgreSQL alone.",
        version=_version,
        default_parameter=cyclopts.Parameter(negative=()),
        suppress_keyboard_interrupt=False,
        result_action="return_int_as_exit_code_else_zero",
    )
    for position, (name, (target, summary)) in enumerate(COMMANDS.items()):
        command.command(f"durable.cli.{target}", name=name, help=summary, sort_key=position)
    return command


def execute(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    try:
        status: int = _build()(arguments, exit_on_error=False, print_error=False)
    except cyclopts.CycloptsError as error:
        terminal.complain(f"{error}\nSee `durable --help`, or `durable COMMAND --help`.")
        return _MISUSED
    except InvalidGraph as error:
        terminal.complain_of_graph(error)
        return _FAILED
    except DurableError as error:
        terminal.complain(str(error))
        return _FAILED
    except (KeyboardInterrupt, asyncio.CancelledError):
        terminal.complain("Interrupted.")
        return _INTERRUPTED
    except terminal.OutputLost as error:
        # Python flushes stdout once more as it exits, and would report that failure itself.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        terminal.complain(f"The output could not be written: {error}.")
        return _PIPE_CLOSED if isinstance(error.__cause__, BrokenPipeError) else _FAILED
    return status


def main() -> None:
    """The entry point."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    exit_after(partial(execute, sys.argv[1:]))
