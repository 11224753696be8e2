"""All that the commands print. Users' text is never markup here, nor a control character."""

import errno
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import TextIO, TypeVar

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from durable.errors import InvalidGraph

T = TypeVar("T")

_STYLES = {
    "completed": "green",
    "failed": "red",
    "interrupted": "magenta",
    "cancelled": "magenta",
    "waiting": "yellow",
    "running": "cyan",
    "problem": "bold red",
    "warning": "yellow",
}
_UNLIMITED = 1_000_000  # A pipe has no width, and `grep` wants each row on one line.


class OutputLost(Exception):
    """Stdout is a closed pipe, or a file on a full disk."""


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        raise OutputLost(error.strerror) from error


class _Console(Console):
    def __init__(self, file: TextIO) -> None:
        width = None if file.isatty() else _UNLIMITED
        super().__init__(file=file, width=width, markup=False, emoji=False, highlight=False)

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError(errno.EPIPE, "Broken pipe")


def text(value: object, style: str = "") -> Text:
    """Return a value as one line, with whatever is not printable spelled as an escape."""
    if isinstance(value, Text):
        return value
    shown = "" if value is None else str(value)
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in shown), style)


def status(value: str) -> Text:
    """Colour the status of an instance or an attempt."""
    return text(value, _STYLES.get(value, ""))


def moment(instant: datetime | None, form: str = "%Y-%m-%d %H:%M:%S %Z") -> str:
    """Write a time in the reader's zone."""
    return instant.astimezone().strftime(form) if instant else ""


def glimpse(value: object, most: int = 200) -> str:
    """Write the beginning of a JSON value."""
    return shorten(json.dumps(value, ensure_ascii=False), most)


def shorten(whole: str, most: int) -> str:
    """Keep the beginning of a text."""
    return whole if len(whole) <= most else f"{whole[:most]}..."


@_writing()
def say(*parts: object) -> None:
    """Print one line of a command's answer on stdout."""
    _Console(sys.stdout).print(*map(text, parts), soft_wrap=True)


def note(*parts: object) -> None:
    """Print one line on stderr. If nobody reads that, the command goes on."""
    with suppress(OSError):
        _Console(sys.stderr).print(*map(text, parts), soft_wrap=True)


def complain(message: str) -> None:
    """Print an error. Later lines are indented, so that none passes for another message."""
    first, *rest = message.split("\n")
    note(text("error:", "bold red"), first)
    for line in rest:
        note("   ", line)


def complain_of_graph(error: InvalidGraph) -> None:
    """Print each finding on a line of its own."""
    for finding in error.findings:
        note(InvalidGraph([finding], error.source))


@_writing()
def say_json(value: object, indent: int | None = 2) -> None:
    """Print a value, or a dataclass of values, as ASCII JSON."""
    from pydantic_core import to_jsonable_python  # Not at the top, where it would slow --help.

    print(json.dumps(to_jsonable_python(value), indent=indent))


def say_status(what: str, name: str, status: str, *, changed: bool, as_json: bool) -> None:
    """Report on a command that puts something in a status, which it may have had before."""
    if as_json:
        say_json({what: name, "status": status, "changed": changed})
    else:
        say(f'"{name}" is now {status}.' if changed else f'"{name}" was {status} already.')


def say_found(
    found: Sequence[T], say_rows: Callable[[Sequence[T]], None], none: str, *, as_json: bool
) -> None:
    """Print a list, or say that it is empty. For a page, say too how to get the next."""
    if as_json:
        say_json(list(found))
    elif found:
        say_rows(found)
    else:
        note(none)
    if cursor := getattr(found, "next_cursor", None):
        note(f"There are more. Add --cursor {cursor}")


@_writing()
def say_text(document: str) -> None:
    """Print a document that has already made its users' text harmless."""
    print(document)


@_writing()
def say_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows in columns. An id is never folded, so that it can be copied."""
    columns = [Column(heading, overflow="fold", no_wrap=heading == "ID") for heading in headings]
    table = Table(*columns, box=None, pad_edge=False, header_style="dim", show_header=any(headings))
    for row in rows:
        table.add_row(*map(text, row))
    console = _Console(sys.stdout)
    for line in console.render_lines(table, pad=False):
        unpadded = Text.assemble(*((part.text, part.style or "") for part in line))
        unpadded.rstrip()
        console.print(unpadded, soft_wrap=True)
