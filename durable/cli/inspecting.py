"""`durable list` and `durable show`."""

from dataclasses import asdict

from durable.cli import terminal, timeline
from durable.cli.arguments import AsJson, InstanceId, SubjectName, read_subject
from durable.cli.connecting import DEFAULT_TARGET, Target
from durable.client.description import Description
from durable.machine.records import Status


async def list_instances(
    definition: str | None = None,
    *,
    status: str | None = None,
    subject: SubjectName = None,
    failure_code: str | None = None,
    limit: int = 50,
    cursor: str | None = None,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """List instances, newest first.

    Parameters
    ----------
    definition
        Only those of the definition with this key.
    status
        Only those that are running, waiting, completed, failed or cancelled.
    failure_code
        Only those that failed with this code.
    limit
        The most to list.
    cursor
        Go on after the instance with this id.
    """
    async with target.connect() as client:
        page = await client.instances(
            definition=definition,
            status=status,
            subject=read_subject(subject),
            failure_code=failure_code,
            limit=limit,
            cursor=cursor,
        )
    if as_json:
        terminal.say_json(list(page))
    elif page:
        terminal.say_table(
            ["ID", "DEFINITION", "STATUS", "NODE", "STARTED"],
            (
                [
                    found.id,
                    f"{found.definition} v{found.version}",
                    terminal.status(found.status),
                    f"{found.node} ({found.failure_code})" if found.failure_code else found.node,
                    terminal.moment(found.started_at, "%Y-%m-%d %H:%M"),
                ]
                for found in page
            ),
        )
    else:
        terminal.note("No instances were found.")
    if page.next_cursor:
        terminal.note(f"There are more. Add --cursor {page.next_cursor}")


async def show(
    id: InstanceId, /, *, as_json: AsJson = False, target: Target = DEFAULT_TARGET
) -> None:
    """Show where an instance stands, why it is not moving, and every attempt so far."""
    async with target.connect() as client:
        instance = client.instance(id)
        description, runs = await instance.describe(), await instance.steps()
    if as_json:
        terminal.say_json(asdict(description) | {"steps": runs})
        return
    terminal.say_table(["", ""], [fact for fact in _facts(description) if fact[1]])
    if runs:
        terminal.say()
        timeline.say_timeline(runs)


def _facts(instance: Description) -> list[tuple[str, object]]:
    return [
        ("Instance", instance.id),
        ("Definition", f"{instance.definition} v{instance.version}"),
        ("Owner", instance.owner),
        ("Subject", instance.subject and instance.subject.key),
        ("Started by", instance.started_by),
        ("Forked from", instance.forked_from),
        ("Status", terminal.status(instance.status)),
        ("Node", instance.node),
        ("Why", instance.why),
        ("Upgrade", instance.upgrade_refusal),
        ("Failure", instance.failure and timeline.cause(instance.failure)),
        ("Reason", instance.reason),
        ("Started", terminal.moment(instance.started_at)),
        ("Ended", terminal.moment(instance.ended_at)),
        ("Input", terminal.glimpse(instance.input)),
        ("Variables", instance.vars and terminal.glimpse(instance.vars)),
        ("Output", instance.status is Status.COMPLETED and terminal.glimpse(instance.output)),
    ]
