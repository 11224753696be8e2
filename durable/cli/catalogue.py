"""`durable catalogue`."""

from typing import Annotated

from cyclopts import Parameter

from durable.cli import terminal
from durable.cli.arguments import AppName, read_app


def catalogue(
    *,
    app: AppName = None,
    schema: Annotated[
        bool, Parameter(help="Print the JSON Schema of a whole graph instead, for an editor.")
    ] = False,
    as_json: Annotated[bool, Parameter(name="--json", show=False)] = True,
) -> None:
    """Print the step types, subject types, calendars, endpoints and lifecycles as JSON."""
    loaded = read_app(app)
    terminal.say_json(loaded.graph_schema() if schema else loaded.catalogue())
