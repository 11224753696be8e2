"""`durable run` and `durable start`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

from durable.cli import terminal
from durable.cli.arguments import (
    AppName,
    AsJson,
    By,
    IdempotencyKey,
    JsonText,
    SubjectName,
    Timeout,
    read_app,
    read_instant,
    read_json,
    read_source,
    read_subject,
)
from durable.cli.connecting import DEFAULT_TARGET, Target
from durable.cli.graphs import Key, read_valid
from durable.cli.progress import follow
from durable.cli.trials import Replace, on_trial
from durable.client.start_check import check_start
from durable.graph.durations import to_seconds
from durable_worker.logs import configure_logging


async def run(
    file: Path,
    /,
    *,
    app: AppName = None,
    input: JsonText = None,
    key: Key = None,
    subject: SubjectName = None,
    by: By = None,
    idempotency_key: IdempotencyKey = None,
    timeout: Timeout = None,
    replace: Replace = False,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Run one instance here, with progress on stderr and the result as JSON on stdout.

    Parameters
    ----------
    file
        A graph's JSON file or MODULE:NAME. It is published only if the start would be accepted.
    """
    value, seconds, loaded = read_json(input, "--input"), _seconds(timeout), read_app(app)
    source = read_source(file)
    name, about = source.stem if key is None else key, read_subject(subject)
    subject_type = about[0] if about else None
    graph = read_valid(source, loaded, subject_type)
    configure_logging("text", "info")
    with redirect_stdout(sys.stderr):  # What handlers print is no part of the result.
        async with target.connect(loaded, migrate=True) as client:
            await check_start(client, name, graph, value, idempotency_key, about, by)
            await on_trial(client, replace=replace).publish(name, graph, subject_type)
            instance = await client.start_inline(
                name, value, idempotency_key=idempotency_key, subject=about, by=by
            )
            terminal.note(f'Running "{name}" as instance {instance.id}')
            output = await follow(instance, seconds)
    terminal.say_json(output)


async def start(
    key: str,
    /,
    *,
    input: JsonText = None,
    wait: bool = False,
    timeout: Timeout = None,
    idempotency_key: IdempotencyKey = None,
    subject: SubjectName = None,
    by: By = None,
    priority: int = 0,
    delay: str | None = None,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Start an instance, and print its id.

    Parameters
    ----------
    key
        The key of a published definition.
    wait
        Wait for the end, and print the result as JSON instead. --timeout implies this.
    priority
        A higher one is claimed sooner.
    delay
        Run no step for this long, as in 90s or 2h, or before this instant, as in 2031-05-01T09:00.
    """
    value, seconds, about = read_json(input, "--input"), _seconds(timeout), read_subject(subject)
    due = read_instant(delay, "--delay") if delay and delay[4:5] == "-" else delay
    async with target.connect() as client:
        instance = await client.start(
            key,
            value,
            idempotency_key=idempotency_key,
            subject=about,
            by=by,
            priority=priority,
            delay=due,
        )
        if wait or seconds is not None:
            terminal.note(f'Started "{key}" as instance {instance.id}')
            terminal.say_json(await follow(instance, seconds))
        elif as_json:
            terminal.say_json({"id": instance.id})
        else:
            terminal.say(instance.id)


def _seconds(timeout: str | None) -> float | None:
    return None if timeout is None else to_seconds(timeout, "--timeout")
