"""How `durable run` and `durable dev` publish, on a database that others may use."""

import dataclasses
import socket
from typing import Annotated

from cyclopts import Parameter

from durable.cli.arguments import login_name
from durable.client.client import Client
from durable.client.publishing import Publisher, Trial
from durable.store.location import LOCAL

Replace = Annotated[
    bool,
    Parameter(help="Replace a current version that was not your own trial. Implied on local."),
]


def on_trial(client: Client, *, replace: bool) -> Publisher:
    """Return what publishes for this login on this machine."""
    local = client._session.db.location.url == LOCAL
    trial = Trial(f"{login_name()}@{socket.gethostname()}", replace or local)
    return dataclasses.replace(client._publisher(), trial=trial)
