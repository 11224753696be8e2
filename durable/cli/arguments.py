"""The arguments that several commands share."""

import getpass
import os
import re
import sys
from contextlib import redirect_stdout
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from durable import limits
from durable.errors import ConfigurationError, Finding, InvalidGraph, InvalidInput, LimitExceeded
from durable.graph.reading import Imported, naming
from durable.json_text import parse_json
from durable.payloads import Json
from durable.steps.app import App
from durable_worker.loading import load, load_app

AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON.")]
InstanceId = Annotated[str, Parameter(help="The instance's id, as `durable list` shows it.")]
DefinitionKey = Annotated[str, Parameter(help="The definition's key.")]
SubjectName = Annotated[
    str | None, Parameter(help="The record that it is about, as TYPE:ID, such as invoice:42.")
]
SubjectType = Annotated[
    str | None, Parameter(help="The type of record that the definition's instances are about.")
]
By = Annotated[str | None, Parameter(help="The id of the user who does this.")]
JsonText = Annotated[
    str | None, Parameter(help="JSON text, @FILE, or - for stdin.", allow_leading_hyphen=True)
]
IdempotencyKey = Annotated[
    str | None, Parameter(help="Makes a repeat of this command with the same key harmless.")
]
Timeout = Annotated[
    str | None, Parameter(help="Stop waiting after this long, as in 30 or 5m. The instance stays.")
]
AppName = Annotated[
    str | None,
    Parameter(
        env_var="DURABLE_APP",
        help="The MODULE:APP that has the graph's step types, from the current directory.",
    ),
]

# Indentation and UTF-16 make a file larger than the value in it.
_FILE_BYTES = 4 * limits.PAYLOAD_BYTES


def login_name() -> str:
    """Return the name of the account that runs this command."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's account often has none.
        return "operator"


def read_app(name: str | None) -> App:
    """Import the named app. With no name, only the built-in steps exist."""
    with redirect_stdout(sys.stderr):  # What the module prints is no part of the answer.
        return load_app(name) if name else App()


def names_object(argument: str | Path) -> bool:
    """Say whether an argument is MODULE:NAME. A file of that very name comes first."""
    return bool(re.fullmatch(r"[\w./]+:\w+", str(argument))) and not os.path.exists(argument)  # noqa: PTH110


def names_object_here(argument: str) -> bool:
    """The same where it could be a definition's key: only if the module is in this directory."""
    module = argument.partition(":")[0].removesuffix(".py").removeprefix("./").replace(".", "/")
    files = f"{module}.py", f"{module}/__init__.py"
    return names_object(argument) and any(map(os.path.isfile, files))


def read_source(argument: str | Path) -> Path | Imported:
    """Return the file that a graph argument names, or the builder's graph at MODULE:NAME."""
    if not names_object(argument):
        return Path(argument)
    from durable.graph.builder import Graph

    name = str(argument)
    with naming(name), redirect_stdout(sys.stderr):
        try:
            return Imported(name, load(name, Graph).to_json())
        except ConfigurationError as error:
            raise InvalidGraph([Finding("invalid_structure", None, "", str(error))]) from None


def read_subject(argument: str | None) -> tuple[str, str] | None:
    """Split TYPE:ID. The id may have colons of its own."""
    if argument is None:
        return None
    type, _, id = argument.partition(":")
    if not (type and id):
        raise InvalidInput(f"A subject is TYPE:ID, such as invoice:42, not {argument!r:.60}.")
    return type, id


def read_version(argument: str) -> int | Literal["draft"]:
    """Read "draft", or a number, which may be written v3 as `durable list` does."""
    if argument == "draft":
        return "draft"
    if number := re.fullmatch(r"v?([0-9]{1,9})", argument):
        return int(number[1])
    raise InvalidInput(f'A version is a number or "draft", not {argument!r:.60}.')


def read_instant(argument: str, option: str) -> datetime:
    """Read an ISO 8601 date or time. With no offset, it is in the zone that commands print."""
    try:
        return datetime.fromisoformat(argument).astimezone()
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"{option} is an instant such as 2031-05-01T09:00, not {argument!r:.60}."
        ) from None


def read_json(argument: str | None, option: str) -> Json:
    """Return the value of JSON text, of `@FILE`, or with `-` of stdin."""
    if argument is None:
        return None
    if argument != "-" and not argument.startswith("@"):
        remedy = f"Write it as in {option} '{{\"id\": 1}}', or name a file as {option} @FILE."
        return parse_json(argument, option, remedy)
    what = f"{option} {argument}"
    content = _load(None if argument == "-" else argument[1:], what, _FILE_BYTES)
    if len(content) > _FILE_BYTES:
        raise LimitExceeded(
            f"{what} is over {_FILE_BYTES:,} bytes; the limit for one payload is "
            f"{limits.PAYLOAD_BYTES:,}. Keep large data elsewhere and pass its key."
        )
    return parse_json(content, what)


def read_document(path: str, most: int) -> Json:
    """Return the value in a JSON file of up to `most` bytes, or with `-` in stdin."""
    content = _load(None if path == "-" else path, "The file", most)
    if len(content) > most:
        raise LimitExceeded(f"The file is over the limit of {most:,} bytes.")
    return parse_json(content, "The file")


def _load(path: str | None, what: str, most: int) -> bytes:
    """Read a file, or stdin, up to one byte past `most`."""
    try:
        if path is None:
            return sys.stdin.buffer.read(most + 1)
        with Path(path).expanduser().open("rb") as file:
            return file.read(most + 1)
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", error)
        raise InvalidInput(f"{what} cannot be read: {cause}. Check the path.") from None
