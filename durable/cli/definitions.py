"""`durable definitions`, `versions`, `retire` and `activate`."""

from collections.abc import Sequence

from durable.cli import terminal
from durable.cli.arguments import AsJson, DefinitionKey
from durable.cli.connecting import DEFAULT_TARGET, Target
from durable.store.definitions import DefinitionStatus, DefinitionSummary


async def definitions(
    *,
    status: DefinitionStatus | None = None,
    limit: int = 100,
    cursor: str | None = None,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """List definitions by key.

    Parameters
    ----------
    status
        Only those with this status.
    limit
        The most to list.
    cursor
        Go on from where an earlier list stopped.
    """
    async with target.connect() as client:
        page = await client.definitions.list(status=status, limit=limit, cursor=cursor)
    terminal.say_found(page, _say_definitions, "No definitions were found.", as_json=as_json)


def _say_definitions(found: Sequence[DefinitionSummary]) -> None:
    terminal.say_table(
        ["KEY", "OWNER", "STATUS", "VERSION", "DRAFT", "SUBJECT", "NAME"],
        (
            [d.key, d.owner, d.status, d.version, "yes" * d.has_draft, d.subject_type, d.name]
            for d in found
        ),
    )


async def versions(
    key: DefinitionKey, /, *, as_json: AsJson = False, target: Target = DEFAULT_TARGET
) -> None:
    """List a definition's draft and versions, newest first."""
    async with target.connect() as client:
        found = await client.definitions.versions(key)
    if as_json:
        terminal.say_json(found)
        return
    terminal.say_table(
        ["VERSION", "STATUS", "SUBJECT", "SAVED", "CHECKSUM"],
        (
            [v.number, v.status, v.subject_type, terminal.moment(v.saved_at), v.checksum[:12]]
            for v in found
        ),
    )


async def retire(
    key: DefinitionKey, /, *, as_json: AsJson = False, target: Target = DEFAULT_TARGET
) -> None:
    """Stop all new starts of a definition. Its live instances finish."""
    async with target.connect() as client:
        changed = await client.definitions.retire(key)
    terminal.say_status("key", key, "retired", changed=changed, as_json=as_json)


async def activate(
    key: DefinitionKey, /, *, as_json: AsJson = False, target: Target = DEFAULT_TARGET
) -> None:
    """Let a retired definition start again, on its current version."""
    async with target.connect() as client:
        changed = await client.definitions.activate(key)
    terminal.say_status("key", key, "active", changed=changed, as_json=as_json)
