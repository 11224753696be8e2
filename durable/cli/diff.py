"""`durable diff`."""

from collections.abc import Iterator

from durable.cli import terminal
from durable.cli.arguments import AsJson, names_object, names_object_here, read_source, read_version
from durable.cli.connecting import DEFAULT_TARGET, Target
from durable.client.definitions import Side
from durable.errors import InvalidInput
from durable.graph.diff import Change, Diff, diff_graphs
from durable.graph.templates import read_template

_STYLES = {"+": "green", "-": "red", "~": "yellow", ">": "dim"}


async def diff(
    key: str,
    old: str | None = None,
    new: str | None = None,
    /,
    *,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Compare two graphs. `diff KEY` shows the draft's changes, or else the current version's.

    Parameters
    ----------
    key
        A definition's key. Or the first of two graphs, which needs no database.
    old
        A version's number, "draft", a .json file or MODULE:NAME. Alone, a graph is compared as
        the new one.
    new
        The same. By default the draft, or else the current version.
    """
    if _is_file(key) or (old and names_object_here(key)):
        if old is None or new is not None:
            raise InvalidInput("Compare `diff OLD.json NEW.json`, or `diff KEY NEW.json`.")
        found = diff_graphs(*(read_template(read_source(side)).graph for side in (key, old)))
    else:
        if new is None and old is not None and _is_graph(old):
            old, new = None, old
        sides = _side(old), _side(new)
        async with target.connect() as client:
            found = await client.definitions.diff(key, *sides)
    if as_json:
        terminal.say_json(found)
    elif found:
        for line in _lines(found):
            terminal.say(terminal.text(line, _STYLES[line[0]]))
    else:
        terminal.say("There is no difference.")


def _is_file(argument: str) -> bool:
    return argument.lower().endswith(".json")


def _is_graph(argument: str) -> bool:
    return _is_file(argument) or names_object(argument)


def _side(argument: str | None) -> "Side | None":
    if argument is None:
        return None
    return read_source(argument) if _is_graph(argument) else read_version(argument)


def _lines(found: Diff) -> Iterator[str]:
    yield from (f"+ node {id}" for id in found.nodes_added)
    yield from (f"- node {id}" for id in found.nodes_removed)
    for id, changes in found.nodes_changed.items():
        yield from (f"~ node {id}, {_told(change)}" for change in changes)
    yield from (f"> node {id} moved" for id in found.nodes_moved)
    for sign, links in (("+", found.edges_added), ("-", found.edges_removed)):
        yield from (
            f"{sign} edge {link.source} ({link.outcome}) -> {link.target}" for link in links
        )
    yield from (f"~ settings.{_told(change)}" for change in found.settings)


def _told(change: Change) -> str:
    old = "(none)" if change.kind == "added" else terminal.glimpse(change.old)
    new = "(none)" if change.kind == "removed" else terminal.glimpse(change.new)
    return f"{change.path}: {old} -> {new}"
