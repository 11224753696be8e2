"""`durable validate` and `durable publish`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from durable.cli import terminal
from durable.cli.arguments import (
    AppName,
    AsJson,
    SubjectType,
    names_object_here,
    read_app,
    read_source,
)
from durable.cli.connecting import DEFAULT_TARGET, Target
from durable.client import validating
from durable.client.publishing import Version
from durable.errors import InvalidGraph, InvalidInput
from durable.graph.reading import Imported, naming
from durable.graph.templates import unwrap
from durable.payloads import Json
from durable.steps.app import App

Key = Annotated[
    str | None,
    Parameter(help="The definition's key. By default, the file's name without .json, or NAME."),
]


def validate(
    file: Path,
    /,
    *more: Path,
    subject_type: SubjectType = None,
    app: AppName = None,
    as_json: AsJson = False,
) -> int:
    """Check graphs as `publish` would, and report every finding.

    Parameters
    ----------
    file
        A graph's JSON file or MODULE:NAME, or a template, which names its own subject type.
    more
        Further files.
    """
    loaded = read_app(app)
    reports = []
    for path in (file, *more):
        try:
            template = unwrap(read_source(path))
            about = template.heading.subject_type if template.heading else subject_type
            with naming(path):
                validating.validate(template.graph, loaded, subject_type=about)
        except InvalidGraph as error:
            findings = error.findings
            if not as_json:
                terminal.complain_of_graph(error)
        else:
            findings = []
            if not as_json:
                terminal.say(f"{path} is valid.")
        reports.append({"file": str(path), "valid": not findings, "findings": findings})
    if as_json:
        terminal.say_json(reports)
    return 0 if all(report["valid"] for report in reports) else 1


async def publish(
    first: Annotated[
        str,
        Parameter(
            name="FILE", help="A graph's JSON file or MODULE:NAME. The key may come before it."
        ),
    ],
    second: Annotated[str | None, Parameter(show=False)] = None,
    /,
    *,
    key: Key = None,
    subject_type: SubjectType = None,
    app: AppName = None,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Publish a graph, as `publish FILE [--key KEY]` or as `publish KEY FILE`."""
    if second is not None:
        # `publish *.json` must not store the second file under the name of the first.
        if key is not None or first.endswith(".json") or names_object_here(first):
            raise InvalidInput("Publish one file at a time: `publish FILE` or `publish KEY FILE`.")
        key, first = first, second
    file, loaded = read_source(first), read_app(app)
    graph = read_valid(file, loaded, subject_type)
    async with target.connect(loaded) as client:
        version = await client.publish(
            file.stem if key is None else key, graph, subject_type=subject_type
        )
    if as_json:
        terminal.say_json(version)
    else:
        terminal.say(describe(version))


def read_valid(file: Path | Imported, app: App, subject_type: str | None) -> dict[str, Json]:
    """Read a graph to publish, and check what can be checked with no database."""
    template = unwrap(file)
    if template.heading:
        raise InvalidInput(f"{file} is a template. Use `durable import` or `durable sync`.")
    with naming(file):
        return validating.validate(template.graph, app, subject_type=subject_type)


def describe(version: Version) -> str:
    """Say what publishing did."""
    idle = " It is retired until `durable activate`." if version.retired else ""
    if version.created:
        return f'Published "{version.key}" as version {version.number}.{idle}'
    return f'"{version.key}" is unchanged, at version {version.number}.{idle}'
