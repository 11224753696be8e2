"""`durable history` and `durable replay`."""

import re
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from durable.cli import terminal
from durable.cli.arguments import AsJson, InstanceId, read_document, read_source
from durable.cli.connecting import DEFAULT_TARGET, Target
from durable.cli.filters import ANYWHERE, Where
from durable.client.bulk import Verdict
from durable.errors import InvalidGraph, InvalidInput, ReplayMismatch, UnknownInstance
from durable.graph.reading import Imported
from durable.machine import exports

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_FILE_BYTES = 2**30  # PostgreSQL returns no longer history.


async def history(
    id: InstanceId, /, *, as_json: AsJson = False, target: Target = DEFAULT_TARGET
) -> None:
    """Print an instance's history, graph and state as one JSON document, for `durable replay`."""
    async with target.connect() as client:
        terminal.say_json(await client.instance(id).export())


async def replay(
    *sources: str,
    against: Path | None = None,
    as_json: AsJson = False,
    where: Where = ANYWHERE,
    target: Target = DEFAULT_TARGET,
) -> int:
    """Check that histories replay to the state that was stored. Nothing is run or changed.

    Parameters
    ----------
    sources
        Instances' ids, and files that `durable history` wrote. Files need no database. With none,
        it takes every instance that the filters match.
    against
        A new graph's file or MODULE:NAME. Say which instances could be upgraded to it, and where
        the others part.
    """
    where.refuse_beside(sources or None)
    graph = read_source(against) if against else None
    if graph:
        exports.read_target(graph)  # Or else its faults would pass for each history's.
    fits = "could move" if against else "replayed"
    verdicts, total, mismatches = [], 0, 0
    async for verdict in _verdicts(sources, graph, where, target):
        total, mismatches = total + 1, mismatches + (verdict.mismatch is not None)
        if as_json:
            verdicts.append(verdict)
        elif verdict.mismatch or against:
            terminal.say_text(terminal.text(f"{verdict.id}: {verdict.mismatch or fits}").plain)
    if as_json:
        terminal.say_json(verdicts)
    else:
        terminal.say(f"{total - mismatches:,} of {total:,} {fits}.")
    return int(mismatches > 0)


async def _verdicts(
    sources: Sequence[str], against: Path | Imported | None, where: Where, target: Target
) -> AsyncIterator[Verdict]:
    ids = [source for source in sources if _ID.fullmatch(source)]
    for file in (source for source in sources if not _ID.fullmatch(source)):
        try:
            exports.verify(read_document(file, _FILE_BYTES), against=against)
        except (InvalidInput, InvalidGraph, ReplayMismatch) as error:
            yield Verdict(file, " ".join(str(error).splitlines()))
        else:
            yield Verdict(file, None)
    if sources and not ids:
        return
    async with target.connect() as client:
        for id in ids:
            try:
                await client.instance(id).verify(against=against)
            except (UnknownInstance, ReplayMismatch) as error:
                yield Verdict(id, str(error))
            else:
                yield Verdict(id, None)
        if not ids:
            async for verdict in client.verify_many(against=against, **where.read()):
                yield verdict
