"""The options that choose instances for a command, as the filters of `Client.instances`."""

from dataclasses import dataclass

from cyclopts import Parameter

from durable.cli.arguments import SubjectName, read_instant, read_subject
from durable.client.searching import Filters
from durable.errors import InvalidInput


@Parameter(name="*", group="Filters")
@dataclass(frozen=True, kw_only=True)
class Where:
    definition: str | None = None
    """Those of the definition with this key."""
    on_version: int | None = None
    """Those on this version of the definition."""
    node: str | None = None
    """Those that stand, failed or were cancelled at this node."""
    status: str | None = None
    """Those that are running, waiting, paused, completed, failed or cancelled."""
    subject: SubjectName = None
    parent: str | None = None
    """The children of the instance with this id."""
    failure_code: str | None = None
    """Those that failed with this code."""
    since: str | None = None
    """Those that started at this instant or later, as in 2031-05-01T09:00."""
    until: str | None = None
    """Those that started before this instant."""

    def read(self) -> Filters:
        """Return the client's filters."""
        return Filters(
            definition=self.definition,
            version=self.on_version,
            node=self.node,
            status=self.status,
            subject=read_subject(self.subject),
            parent=self.parent,
            failure_code=self.failure_code,
            since=None if self.since is None else read_instant(self.since, "--since"),
            until=None if self.until is None else read_instant(self.until, "--until"),
        )

    def refuse_beside(self, named: object) -> None:
        """Raise `InvalidInput` if a command was given both filters and what to act on."""
        if named is not None and self != ANYWHERE:
            raise InvalidInput("Filters stand in for an id. Give one or the other.")


ANYWHERE = Where()
