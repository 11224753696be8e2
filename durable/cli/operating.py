"""`durable doctor`, `prune` and `unsubscribe`."""

from dataclasses import asdict

from durable.cli import terminal
from durable.cli.arguments import AsJson
from durable.cli.connecting import DEFAULT_SERVER, DEFAULT_TARGET, Server, Target
from durable.errors import InvalidInput


async def doctor(
    *, patience: str = "1m", as_json: AsJson = False, target: Target = DEFAULT_TARGET
) -> int:
    """Report what keeps instances from moving or puts them at risk. It fails on a problem.

    Parameters
    ----------
    patience
        How long work may be late, or a transaction open, before that is reported.
    """
    async with target.connect() as client:
        checkup = await client.doctor(patience=patience)
    if as_json:
        terminal.say_json(checkup)
    elif not checkup.findings:
        terminal.say("Nothing is wrong.")
    for finding in () if as_json else checkup.findings:
        terminal.say(terminal.status(finding.severity), f"{finding.code}:", finding.message)
        if finding.instances:
            terminal.say("  Such as:", *finding.instances)
        terminal.say("  To do:", finding.remedy)
    return 0 if checkup.ok else 1


async def prune(
    *, older_than: str, dry_run: bool = False, as_json: AsJson = False, at: Server = DEFAULT_SERVER
) -> None:
    """Delete the instances that ended long enough ago, for good, a whole tree at a time.

    Parameters
    ----------
    older_than
        An age such as 30d, or some by outcome: completed=7d,failed=90d, or 7d,failed=90d.
    dry_run
        Count them, and delete nothing.
    """
    async with at.connect() as client:
        pruned = await client.prune(older_than, dry_run=dry_run)
    if as_json:
        terminal.say_json(asdict(pruned) | {"total": pruned.total, "dry_run": dry_run})
        return
    terminal.say(
        f"{'Would delete' if dry_run else 'Deleted'} {pruned.completed:,} completed, "
        f"{pruned.failed:,} failed and {pruned.cancelled:,} cancelled instances."
    )
    if pruned.held_back:
        terminal.say(
            f"Old enough, but kept for a child or for something owed: {pruned.held_back:,}."
        )


async def unsubscribe(
    topic: str, /, *, yes: bool = False, as_json: AsJson = False, at: Server = DEFAULT_SERVER
) -> None:
    """Drop the messages for a listener or an endpoint that the app no longer has.

    Parameters
    ----------
    topic
        A lifecycle event's name, or "webhook NAME", as `durable doctor` gives it.
    yes
        Required, because this cannot be undone.
    """
    if not yes:
        raise InvalidInput(f'This deletes the messages for "{topic}". Add --yes to go ahead.')
    async with at.connect() as client:
        dropped = await client.unsubscribe(topic)
    if as_json:
        terminal.say_json({"topic": topic, "dropped": dropped})
    else:
        terminal.say(f'Unsubscribed from "{topic}". Messages dropped: {dropped:,}.')
