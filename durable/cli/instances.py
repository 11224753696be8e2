"""`durable list` and `durable show`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Annotated

from cyclopts import Parameter

from durable.cli import terminal, timeline
from durable.cli.arguments import AsJson, InstanceId
from durable.cli.connecting import DEFAULT_TARGET, Target
from durable.cli.filters import ANYWHERE, Where
from durable.client.client import Client
from durable.client.description import Description
from durable.errors import InvalidInput, UnknownApproval
from durable.machine.events import Event, StepParked
from durable.machine.records import Status
from durable.steps.approving import closing_event
from durable.store.approval_requests import ApprovalRequest
from durable.store.instances import InstanceSummary

_MOST_CHILDREN = 10


async def list_instances(
    key: Annotated[str | None, Parameter(help="Short for --definition KEY.")] = None,
    /,
    *,
    limit: int = 50,
    cursor: str | None = None,
    as_json: AsJson = False,
    where: Where = ANYWHERE,
    target: Target = DEFAULT_TARGET,
) -> None:
    """List instances, newest first.

    Parameters
    ----------
    limit
        The most to list.
    cursor
        Go on after the instance with this id.
    """
    if key is not None:
        if where.definition is not None:
            raise InvalidInput("Name one definition: `list KEY` or `list --definition KEY`.")
        where = replace(where, definition=key)
    async with target.connect() as client:
        page = await client.instances(**where.read(), limit=limit, cursor=cursor)
    terminal.say_found(page, _say_instances, "No instances were found.", as_json=as_json)


def _say_instances(found: Sequence[InstanceSummary]) -> None:
    terminal.say_table(
        ["ID", "DEFINITION", "STATUS", "NODE", "STARTED"],
        (
            [
                each.id,
                f"{each.definition} v{each.version}",
                terminal.status(each.status),
                f"{each.node} ({each.failure_code})" if each.failure_code else each.node,
                terminal.moment(each.started_at, "%Y-%m-%d %H:%M"),
            ]
            for each in found
        ),
    )


async def show(
    id: InstanceId,
    /,
    *,
    limit: int = 100,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Show where an instance stands, why it is not moving, and what has happened to it.

    Parameters
    ----------
    limit
        The most rows of the timeline to print. Of more, the middle is left out.
    """
    if limit < 1:
        raise InvalidInput(f"--limit must be at least 1, not {limit}.")
    async with target.connect() as client:
        instance = client.instance(id)
        description, runs = await instance.describe(), await instance.steps()
        if as_json:
            terminal.say_json(asdict(description) | {"steps": runs})
            return
        history = await instance.history()
        requests = await _latest_requests(client, history, limit)
        children = await client.instances(parent=id, limit=_MOST_CHILDREN)
    terminal.say_table(["", ""], [fact for fact in _facts(description) if fact[1]])
    terminal.say()
    timeline.say_timeline(runs, history, requests, limit)
    if children:
        terminal.say()
        terminal.say(terminal.text("Children, newest first", "bold"))
        _say_instances(children)
    if children.next_cursor:
        terminal.say(f"There are more: durable list --parent {instance.id} [--status failed]")


async def _latest_requests(
    client: Client, history: Sequence[Event], most: int
) -> list[ApprovalRequest]:
    """Read the requests that the history waited for, which leaves out those of earlier lives."""
    parkings = (event.parking for event in history if isinstance(event, StepParked))
    ids = dict.fromkeys(
        on.correlation
        for parking in parkings
        for on in parking.listeners
        if on.correlation and on.event == closing_event(on.correlation)
    )
    requests = []
    for request_id in list(ids)[-most:]:
        with suppress(UnknownApproval):  # It belongs to a fork's original, which has been pruned.
            requests.append(await client.approvals.get(request_id))
    return requests


def _facts(instance: Description) -> list[tuple[str, object]]:
    return [
        ("Instance", instance.id),
        ("Definition", f"{instance.definition} v{instance.version}"),
        ("Owner", instance.owner),
        ("Subject", instance.subject and instance.subject.key),
        ("Started by", instance.started_by),
        ("Parent", instance.parent_id),
        ("Forked from", instance.forked_from),
        ("Status", terminal.status(instance.status)),
        ("Node", instance.node),
        ("Why", instance.why),
        ("Upgrade", instance.upgrade_refusal),
        ("Failure", instance.failure and terminal.shorten(timeline.cause(instance.failure), 2_000)),
        ("Reason", instance.reason),
        ("Started", terminal.moment(instance.started_at)),
        ("Ended", terminal.moment(instance.ended_at)),
        ("Input", terminal.glimpse(instance.input)),
        ("Variables", instance.vars and terminal.glimpse(instance.vars)),
        ("Output", instance.status is Status.COMPLETED and terminal.glimpse(instance.output)),
    ]
