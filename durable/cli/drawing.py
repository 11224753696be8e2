"""`durable draw`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from durable import drawing
from durable.cli import terminal
from durable.cli.arguments import names_object_here, read_source
from durable.cli.connecting import DEFAULT_TARGET, Target
from durable.payloads import Json


async def draw(
    source: Annotated[
        str,
        Parameter(
            name="FILE|KEY", help="A graph's JSON file or MODULE:NAME, or a definition's key."
        ),
    ],
    /,
    *,
    format: Literal["svg", "mermaid"] = "svg",
    target: Target = DEFAULT_TARGET,
) -> None:
    """Print a picture of a graph, even of one that is not valid, as in `draw a.json > a.svg`."""
    file = read_source(source) if names_object_here(source) else _file(source)
    graph = file or await _current(source, target)
    if format == "svg":
        terminal.say_text(drawing.svg(graph, title=file.stem if file else source))
    else:
        terminal.say_text(drawing.mermaid(graph))


def _file(source: str) -> Path | None:
    path = Path(source)
    with suppress(OSError):  # A key may be too long for a file's name.
        if path.suffix.lower() == ".json" or (path.exists() and not path.is_dir()):
            return path
    return None


async def _current(key: str, target: Target) -> dict[str, Json]:
    async with target.connect() as client:
        return await client.definitions.export(key)
