"""Making a graph current: what `publish`, drafts and `sync` share."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import ValidationError

from durable import payloads
from durable.client.arguments import check_key
from durable.client.session import Session
from durable.client.validating import validate
from durable.errors import DefinitionConflict, Finding, InvalidGraph, InvalidInput
from durable.graph.flags import Flag
from durable.graph.reading import GraphLike, checksum
from durable.graph.templates import Heading
from durable.payloads import Json
from durable.runtime.triggers.arming import rearm
from durable.steps.annotations import explain
from durable.steps.app import App
from durable.store import definitions
from durable.store.database import Connection
from durable.store.definitions import Stored

Startable = Mapping[str, str | None]
"""The keys that a graph may start, with their subject types."""


@dataclass(frozen=True, slots=True)
class Version:
    """A published graph. `created` is false if publishing found it already current.

    With `retired`, nothing starts it until its definition is activated.
    """

    key: str
    number: int
    checksum: str
    created: bool
    retired: bool


@dataclass(frozen=True, slots=True)
class Trial:
    """A developer trying graphs out. Unless it `replaces`, it supersedes only its own versions."""

    by: str
    replaces: bool


@dataclass(frozen=True, slots=True)
class Publisher:
    """Publishes for one owner, which is "" for the application."""

    session: Session
    app: App | None
    owner: str
    trial: Trial | None = None

    async def publish(
        self, key: str, graph: GraphLike, subject_type: str | None, by: str | None = None
    ) -> Version:
        """Validate a graph and make it current."""
        heading = check_heading(key, subject_type=subject_type)
        startable = await self.startable() | {key: subject_type}
        self.check_source(graph)
        document = validate(graph, self.app, subject_type=subject_type, definitions=startable)
        return await self.store(heading, document, by)

    async def store(
        self, heading: Heading, graph: dict[str, Json], by: str | None = None
    ) -> Version:
        """Make a valid graph current, adding its definition if need be."""
        db = await self.session.ready()
        async with db.transaction() as conn:
            stored = await definitions.lock_or_add(db, self.owner, heading, conn)
            return await self.make_current(stored, graph, heading.subject_type, by, conn)

    async def make_current(
        self,
        locked: Stored,
        graph: dict[str, Json],
        subject_type: str | None,
        by: str | None,
        conn: Connection,
    ) -> Version:
        """Add a version to a definition, unless its current one is the same."""
        db, was, digest = self.session.db, locked.summary, checksum(graph)
        by = payloads.check_id(by, "by")
        retired = was.status == "retired"
        if locked.trial_by and not self.trial:  # Even if it is unchanged, it is now in earnest.
            await definitions.set_trial(db, locked.id, None, conn)
        if (
            was.version
            and was.subject_type == subject_type
            and await self._has(locked, digest, conn)
        ):
            kept = locked.checksum or digest
            return Version(was.key, was.version, kept, created=False, retired=retired)
        if self.trial:
            await self._begin_trial(self.trial, locked, conn)
        number = await definitions.add_version(db, locked.id, graph, digest, subject_type, by, conn)
        await rearm(db, conn, locked.id)
        return Version(was.key, number, digest, created=True, retired=retired)

    async def _has(self, locked: Stored, digest: str, conn: Connection) -> bool:
        """Say whether the current version is the graph with this checksum."""
        if locked.checksum == digest:
            return True
        # Another release may have reckoned the stored one differently.
        *_, graph = await definitions.load_version(self.session.db, locked.version_id or 0, conn)
        return checksum(graph) == digest

    async def _begin_trial(self, trial: Trial, locked: Stored, conn: Connection) -> None:
        db, key = self.session.db, locked.summary.key
        # An owner's first version takes the place of the application's.
        current = locked if locked.version_id else await definitions.find(db, "", key, conn)
        if current and current.version_id and not (trial.replaces or current.trial_by == trial.by):
            raise DefinitionConflict(
                f'This would replace version {current.summary.version} of "{key}" for everyone '
                "who uses it here. Use another key, or --database local, or add --replace."
            )
        await definitions.set_trial(db, locked.id, trial.by, conn)

    async def startable(self, conn: "Connection | None" = None) -> dict[str, str | None]:
        """Map the keys that this owner can start to their subject types."""
        return await definitions.active_keys(await self.session.ready(), self.owner, conn)

    def findings(
        self,
        graph: dict[str, Json],
        subject_type: str | None,
        startable: Startable,
        flags: list[Flag],
        how_to_keep: str,
    ) -> list[Finding]:
        """Return all that keeps a graph from being published, with one finding for each place."""
        try:
            validate(graph, self.app, subject_type=subject_type, definitions=startable)
            found = []
        except InvalidGraph as error:
            found = error.findings
        places = {(finding.node, finding.path) for finding in found}
        return found + [f.finding(how_to_keep) for f in flags if (f.node, f.path) not in places]

    def check_source(self, source: object) -> None:
        """Refuse text from an owner. It would be read as a path, and it may be a tenant's JSON."""
        if self.owner and isinstance(source, str):
            raise InvalidInput("This takes a dict or a pathlib.Path, not text.")


def check_heading(
    key: str,
    name: str | None = None,
    description: str | None = None,
    subject_type: str | None = None,
) -> Heading:
    """Return the arguments that describe a definition, or raise `InvalidInput`."""
    try:
        return Heading(
            key=check_key(key), name=name, description=description, subject_type=subject_type
        )
    except ValidationError as error:
        raise InvalidInput(explain(error, "definition")) from None
