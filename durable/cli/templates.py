"""`durable export`, `import` and `sync`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from durable.cli import terminal
from durable.cli.arguments import (
    AppName,
    AsJson,
    DefinitionKey,
    read_app,
    read_source,
    read_version,
)
from durable.cli.connecting import DEFAULT_TARGET, Target
from durable.cli.graphs import describe
from durable.client import folder_sync
from durable.client.drafting import Draft
from durable.client.folder_sync import SyncedFile
from durable.errors import InvalidGraph
from durable.graph.reading import naming


async def export(
    key: DefinitionKey,
    version: str | None = None,
    /,
    *,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Print a definition as a template, in JSON.

    Parameters
    ----------
    version
        A version's number, or "draft". By default, the current version.
    """
    chosen = None if version is None else read_version(version)
    async with target.connect() as client:
        terminal.say_json(await client.definitions.export(key, chosen))


async def import_(
    file: Path,
    /,
    *,
    key: str | None = None,
    keep: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    replace: bool = False,
    publish: bool = False,
    app: AppName = None,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Make a draft of a template, and list the flags that keep it from being published.

    Parameters
    ----------
    file
        A template's JSON file.
    key
        The definition's key. By default, the template's.
    keep
        A flagged user id or calendar that is right here too. Repeat it for each.
    replace
        Overwrite a different draft.
    publish
        Publish the draft too.
    """
    async with target.connect(read_app(app)) as client:
        draft = await client.definitions.import_(file, key=key, replace=replace)
        if keep:
            draft = await client.definitions.resolve(draft.key, keep)
        if not as_json:
            _say_draft(draft)
        version = None
        if publish:
            with naming(file):
                version = await client.definitions.publish(draft.key, checksum=draft.checksum)
    if as_json:
        terminal.say_json({"key": draft.key, "flags": draft.flags, "version": version})
    elif version:
        terminal.say(describe(version))


async def sync(
    folder: Path,
    /,
    *,
    app: AppName = None,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> int:
    """Publish a folder's graphs and templates. A bad file stops no other, and nothing is retired.

    Parameters
    ----------
    folder
        Its .json files are read. A graph's key is its file's name.
    """
    async with target.connect(read_app(app)) as client:
        results = await folder_sync.sync(client._publisher(), read_source(folder))
    if as_json:
        terminal.say_json(results)
    else:
        say_synced(results)
    return 0 if all(result.version for result in results) else 1


def say_synced(results: list[SyncedFile]) -> None:
    """Print what became of each file."""
    for result in results:
        terminal.say(f"{result.file}:", describe(result.version) if result.version else "Refused.")
        terminal.complain_of_graph(InvalidGraph(result.findings, str(result.file)))


def _say_draft(draft: Draft) -> None:
    terminal.say(f'Imported "{draft.key}" as a draft.')
    if draft.flags:
        rows = ([flag.kind, flag.value, flag.node, flag.path] for flag in draft.flags)
        terminal.say_table(["FLAG", "VALUE", "NODE", "PATH"], rows)
        terminal.note(
            "These block publishing. Publish each missing definition, and import again with "
            "--keep VALUE for each user and calendar that is right here."
        )
