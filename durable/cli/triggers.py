"""`durable schedules`, `refusals` and `durable hook`."""

from collections.abc import Sequence
from dataclasses import asdict

from durable.cli import terminal
from durable.cli.arguments import AsJson, DefinitionKey
from durable.cli.connecting import DEFAULT_TARGET, Target
from durable.store.triggers.refusals import Refusal
from durable.store.triggers.schedules import Schedule

_MINUTES = "%Y-%m-%d %H:%M %Z"


async def schedules(*, as_json: AsJson = False, target: Target = DEFAULT_TARGET) -> None:
    """List the active schedules with their next and last slots, the soonest first."""
    async with target.connect() as client:
        found = await client.schedules()
    none = "No active definition has a schedule."
    terminal.say_found(found, _say_schedules, none, as_json=as_json)


def _say_schedules(found: Sequence[Schedule]) -> None:
    terminal.say_table(
        ["DEFINITION", "OWNER", "WHEN", "NEXT", "LAST", "NOTE"],
        (
            [
                schedule.definition,
                schedule.owner,
                f"{schedule.timetable} ({schedule.timezone})",
                terminal.moment(schedule.next_slot, _MINUTES),
                terminal.moment(schedule.last_slot, _MINUTES),
                _note(schedule),
            ]
            for schedule in found
        ),
    )


def _note(schedule: Schedule) -> str:
    notes = [
        "The owner is paused." if schedule.paused else None,
        f"Stopped at its limit of {schedule.last_starts}." if schedule.cut_short else None,
        schedule.problem,
    ]
    return " ".join(filter(None, notes))


async def refusals(
    key: str | None = None,
    /,
    *,
    limit: int = 100,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """List the starts that events and slots were refused in the last 7 days, newest first.

    Parameters
    ----------
    key
        Only those of the definition with this key.
    limit
        The most to list.
    """
    async with target.connect() as client:
        found = await client.refusals(key, limit=limit)
    terminal.say_found(found, _say_refusals, "No triggered start was refused.", as_json=as_json)


def _say_refusals(found: Sequence[Refusal]) -> None:
    terminal.say_table(
        ["AT", "DEFINITION", "OWNER", "EVENT", "SUBJECT", "CORRELATION", "CAUSE"],
        (
            [
                terminal.moment(r.at),
                r.definition,
                r.owner,
                r.event,
                r.subject,
                r.correlation,
                r.cause,
            ]
            for r in found
        ),
    )


async def hook(
    key: DefinitionKey,
    /,
    *,
    rotate_id: bool = False,
    rotate_secret: bool = False,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Print the address and the secret of a definition's webhook.

    Parameters
    ----------
    rotate_id
        Move it to a new address first. The old one stops answering at once.
    rotate_secret
        Give it a new secret first. The old one stops working at once.
    """
    async with target.connect() as client:
        hooks = client.hooks
        if rotate_id:
            await hooks.rotate_id(key)
        found = await (hooks.rotate_secret if rotate_secret else hooks.get)(key)
    if as_json:
        terminal.say_json(asdict(found) | {"path": found.path})
    else:
        terminal.say("Path  ", found.path)
        terminal.say("Secret", found.secret)
