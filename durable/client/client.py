"""The client: publish graphs, start them, send them events and find them."""

from collections.abc import AsyncIterator, Iterable, Mapping
from copy import copy
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, Self, TypeVar, Unpack, overload

from durable import payloads
from durable.client import searching, sending
from durable.client.approvals import Approvals
from durable.client.arguments import (
    SubjectLike,
    check_delay,
    check_owner,
    check_subject,
    check_terms,
)
from durable.client.bulk import BulkResult, Filters, Selection, Verdict
from durable.client.definitions import Definitions
from durable.client.doctor import Checkup, examine
from durable.client.hooks import Webhooks
from durable.client.inline import Inline, inline_engine
from durable.client.instance import Instance, check_instance_id
from durable.client.overview import Overview, survey
from durable.client.owners import Owners
from durable.client.publishing import Publisher, Version
from durable.client.session import Session
from durable.errors import ConfigurationError, InvalidInput, NotAllowed
from durable.graph.durations import to_seconds
from durable.graph.reading import GraphLike
from durable.runtime import pruning, tracing
from durable.runtime.hosting import Hosted
from durable.runtime.pruning import Pruned
from durable.runtime.retention import AgesLike, check_ages
from durable.steps.annotations import adapter_for
from durable.steps.app import App
from durable.steps.results import Correlation, DurationLike
from durable.store import events, queue, schema
from durable.store.database import Connection
from durable.store.hints import Hint
from durable.store.instances import InstanceSummary
from durable.store.location import locate
from durable.store.starts import Terms
from durable.store.triggers.schedules import Schedule, armed

T = TypeVar("T")


class Client:
    """The way in to the engine. It connects on first use; leave its block, or `close` it.

    With no `url`, it reads `DURABLE_DATABASE_URL`. Only publishing and inline runs need `app`.
    With an `owner`, it is confined to that tenant, as by `for_owner`.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        app: App | None = None,
        owner: str | None = None,
        schema: str = "durable",
    ) -> None:
        self.app = app
        self._owner = "" if owner is None else check_owner(owner)
        self._session = Session(locate(url, schema), app)
        self._borrows_session = False

    @property
    def owner(self) -> str | None:
        """The tenant that this client is confined to."""
        return self._owner or None

    @property
    def approvals(self) -> Approvals:
        """Each user's pending requests, deciding them, and their audit trails."""
        return Approvals(self._session, self._owner)

    @property
    def definitions(self) -> Definitions:
        """Drafts, versions, retiring, diffs, templates and syncing."""
        return Definitions(self._publisher())

    @property
    def owners(self) -> Owners:
        """Pausing, exporting and erasing tenants."""
        return Owners(self._session, self._owner)

    def for_owner(self, owner: str) -> "Client":
        """Return a client to which whatever belongs to another tenant does not exist.

        It shares this client's connections, so it costs nothing and needs no closing.
        """
        checked = check_owner(owner)
        if self._owner not in ("", checked):
            raise NotAllowed(f'This client is confined to "{self._owner}", and cannot leave it.')
        confined = copy(self)
        confined._owner, confined._borrows_session = checked, True
        return confined

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the connections. An unfinished inline run is left for a worker to go on with."""
        if not self._borrows_session:
            await self._session.close()

    async def migrate(self) -> list[int]:
        """Create or update the engine's tables, and return the numbers of the migrations applied.

        It is safe to call at every start-up, from several processes at once.
        """
        return await schema.migrate(self._session.on_this_loop())

    async def publish(
        self, key: str, graph: GraphLike, *, subject_type: str | None = None, by: str | None = None
    ) -> Version:
        """Validate a graph and make it the definition's current version.

        An unchanged graph makes no new version. Live instances stay on the one they started
        with. `by` is the id of the user who publishes. Raises `InvalidGraph`, with every finding.
        """
        return await self._publisher().publish(key, graph, subject_type, by)

    async def start(
        self,
        key: str,
        input: object = None,
        *,
        idempotency_key: str | None = None,
        subject: SubjectLike | None = None,
        by: str | None = None,
        priority: int = 0,
        delay: DurationLike | datetime | None = None,
        conn: "Connection | None" = None,
    ) -> Instance:
        """Start the current version of a definition.

        A repeated `idempotency_key` returns the first instance, or raises `IdempotencyConflict`
        if the input differs. `subject` is the `(type, id)` of the record that it is about, and `by`
        the id of the user who starts it. A higher `priority` is claimed sooner. `delay` is a
        duration or an instant before which no step runs. With `conn`, the start commits or rolls
        back with the caller's transaction.
        """
        terms = await self._delayed(check_terms(self._owner, key, priority, by), delay)
        return await self._start(terms, input, idempotency_key, subject, conn)

    async def start_many(
        self,
        key: str,
        inputs: Iterable[object],
        *,
        by: str | None = None,
        priority: int = 0,
        delay: DurationLike | datetime | None = None,
        conn: "Connection | None" = None,
    ) -> list[Instance]:
        """Start one instance for each input, all or none, and return them in the same order."""
        terms = await self._delayed(check_terms(self._owner, key, priority, by), delay)
        if isinstance(inputs, str | bytes | Mapping) or not isinstance(inputs, Iterable):
            raise InvalidInput("start_many takes a list of inputs. For one input, use start.")
        checked = [payloads.to_payload(item, f"inputs[{i}]") for i, item in enumerate(inputs)]
        await self._session.ready()
        ids = await self._session.starter.start(terms, checked, conn=conn)
        self._session.hint(Hint.WORK, conn=conn)
        return [Instance(self._session, instance_id) for instance_id in ids]

    @overload
    async def run(
        self,
        key: str,
        input: object = None,
        *,
        returns: type[T],
        timeout: DurationLike | None = None,
        inline: bool = False,
        idempotency_key: str | None = None,
        subject: SubjectLike | None = None,
        by: str | None = None,
        priority: int = 0,
    ) -> T: ...
    @overload
    async def run(
        self,
        key: str,
        input: object = None,
        *,
        returns: Any = None,
        timeout: DurationLike | None = None,
        inline: bool = False,
        idempotency_key: str | None = None,
        subject: SubjectLike | None = None,
        by: str | None = None,
        priority: int = 0,
    ) -> Any: ...
    async def run(
        self,
        key: str,
        input: object = None,
        *,
        returns: Any = None,
        timeout: DurationLike | None = None,
        inline: bool = False,
        idempotency_key: str | None = None,
        subject: SubjectLike | None = None,
        by: str | None = None,
        priority: int = 0,
    ) -> Any:
        """Call a graph as a durable function: `start` it, then wait for its `result`.

        With `inline=True` its steps run in this process, as durably, and no worker is needed. If
        the process dies, a worker goes on with it, and so does a `run` with the same key.
        """
        seconds = None if timeout is None else to_seconds(timeout, "timeout")
        if returns is not None:
            adapter_for(returns)  # Refuse a type that cannot be read before anything is started.
        start = self.start_inline if inline else self.start
        instance = await start(
            key, input, idempotency_key=idempotency_key, subject=subject, by=by, priority=priority
        )
        return await instance.result(seconds, returns=returns)

    async def start_inline(
        self,
        key: str,
        input: object = None,
        *,
        idempotency_key: str | None = None,
        subject: SubjectLike | None = None,
        by: str | None = None,
        priority: int = 0,
    ) -> Instance:
        """Start an instance, and run its steps in this process for as long as the client is open.

        It is `run(inline=True)` without the wait, for a caller that needs the handle.
        """
        terms = check_terms(self._owner, key, priority, by)
        here = await self._inline_engine()
        terms = replace(terms, worker_id=here.worker_id)
        instance = await self._start(terms, input, idempotency_key, subject, None)
        here.follow(instance.id)
        return instance

    async def emit(
        self,
        event: str,
        payload: object = None,
        *,
        correlation: Correlation | None = None,
        subject: SubjectLike | None = None,
        idempotency_key: str | None = None,
        by: str | None = None,
        conn: "Connection | None" = None,
    ) -> bool:
        """Send an event: it starts the definitions that it triggers, and resumes matching waits.

        One with a `correlation` or a `subject` is kept for instances that reach their wait later.
        `by` is the user for whom any instances that it triggers are started.
        Returns False if its `idempotency_key` has been used for this event name before. With
        `conn`, the event is sent if and when the caller's transaction commits.
        """
        checked = sending.outgoing(event, payload, correlation, idempotency_key, subject, by)
        return await self._emit([checked], conn) == 1

    async def emit_many(
        self, events: Iterable[Mapping[str, Any]], *, conn: "Connection | None" = None
    ) -> int:
        """Send events, each a dict of `emit`'s arguments, all or none. Counts the new ones."""
        if isinstance(events, str | bytes | Mapping) or not isinstance(events, Iterable):
            raise InvalidInput("emit_many takes a list of events. For one event, use emit.")
        checked = [sending.outgoing_from(event, index) for index, event in enumerate(events)]
        payloads.check_bulk((event.payload for event in checked), "payloads")
        return await self._emit(checked, conn)

    async def touch(self, subject: SubjectLike, *, conn: "Connection | None" = None) -> None:
        """Say that a subject has changed, so that its condition waits are checked again now."""
        checked = check_subject(subject)
        if checked is None:
            raise InvalidInput('touch needs a subject, such as ("invoice", 42).')
        await events.touch(await self._session.ready(), self._owner, checked, conn)
        self._session.hint(Hint.EVENTS, conn=conn)

    @property
    def hooks(self) -> Webhooks:
        """The addresses and secrets of the definitions that have a webhook trigger."""
        return Webhooks(self._session, self._owner)

    async def schedules(self) -> list[Schedule]:
        """List the active schedules with their next and last slots, the soonest first."""
        return await armed(await self._session.ready(), self._owner)

    async def overview(self, window: DurationLike = "24h") -> Overview:
        """Return the throughput and failures of the last `window`, the backlog and the workers."""
        return await survey(await self._session.ready(), self._owner, window)

    def instance(self, id: str) -> Instance:
        """Return the handle of an instance, without asking the database."""
        return Instance(self._session, check_instance_id(id), self._owner)

    async def instances(
        self,
        *,
        definition: str | None = None,
        status: str | None = None,
        subject: SubjectLike | None = None,
        parent: str | None = None,
        failure_code: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        idempotency_key: str | None = None,
        version: int | None = None,
        node: str | None = None,
        matching: str | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> searching.Page[InstanceSummary]:
        """Search instances, newest first. `since` and `until` bound the time they started.

        `node` is where one stands, failed or was cancelled. `matching` is for a search box: it
        takes an id, a start's key, a subject ("order:42", "order 42" or "42"), or a correlation
        that is awaited.
        """
        return await searching.search(
            await self._session.ready(),
            definition=definition,
            status=status,
            owner=self._owner,
            subject=check_subject(subject),
            parent_id=None if parent is None else check_instance_id(parent),
            failure_code=failure_code,
            since=since,
            until=until,
            idempotency_key=idempotency_key,
            version=version,
            node=node,
            matching=matching,
            limit=limit,
            cursor=cursor,
        )

    async def retry_many(self, *, by: str | None = None, **filters: Unpack[Filters]) -> BulkResult:
        """Retry every failed instance that the filters of `instances` match. One is required.

        As with the other calls by filter, one instance's refusal stops no other.
        """
        return await Selection(self._session, self._owner, filters).retry(by)

    async def cancel_many(
        self, reason: str | None = None, *, by: str | None = None, **filters: Unpack[Filters]
    ) -> BulkResult:
        """Cancel every live instance that the filters of `instances` match. One is required."""
        return await Selection(self._session, self._owner, filters).cancel(reason, by)

    async def upgrade_many(
        self, to: int | Version, *, by: str | None = None, **filters: Unpack[Filters]
    ) -> BulkResult:
        """Upgrade every live instance of a `definition` that the filters of `instances` match.

        `to` is the version to move to. The filter `version` is the one that they are on.
        """
        return await Selection(self._session, self._owner, filters).upgrade(to, by)

    async def verify_many(
        self, *, against: "GraphLike | None" = None, **filters: Unpack[Filters]
    ) -> AsyncIterator[Verdict]:
        """Yield what `verify` finds for each instance that the filters match, newest first.

        With `against`, it takes the live instances of a `definition`, unless a `status` is given.
        """
        async for verdict in Selection(self._session, self._owner, filters).verify(against):
            yield verdict

    async def prune(self, older_than: AgesLike, *, dry_run: bool = False) -> Pruned:
        """Delete the instances that ended this long ago, with their histories and start keys.

        `older_than` is a duration, or some by outcome: `{"completed": "7d", "failed": "90d"}`.
        An outcome that is left out is kept. A parent and its children go together or not at all,
        and nothing goes for which a message or a compensation is still owed. A `dry_run` counts.
        """
        if self._owner:  # A tenant must not do away with its audit trail.
            raise NotAllowed("Only a client that is not confined to an owner can prune.")
        ages = check_ages(older_than, "older_than")
        return await pruning.prune(await self._session.ready(), ages, dry_run=dry_run)

    async def doctor(self, *, patience: DurationLike = "1m") -> Checkup:
        """Look for what keeps instances from moving or puts them at risk, each with its remedy.

        `patience` is how long work may be late, or a transaction open, before that is reported.
        It changes nothing, and works on a schema of any version or on none.
        """
        return await examine(self._session.on_this_loop(), self._owner, patience)

    def _publisher(self) -> Publisher:
        return Publisher(self._session, self.app, self._owner)

    async def _delayed(self, terms: Terms, delay: object) -> Terms:
        if delay is None:
            return terms
        now = await queue.now(await self._session.ready())
        return replace(terms, due_at=check_delay(delay, now))

    async def _start(
        self,
        terms: Terms,
        input: object,
        key: str | None,
        subject: object,
        conn: "Connection | None",
    ) -> Instance:
        inputs = [payloads.to_payload(input, "input")]
        key = payloads.check_id(key, "idempotency_key")
        about = check_subject(subject)
        await self._session.ready()
        starter = self._session.starter
        (instance_id,) = await starter.start(terms, inputs, key=key, subject=about, conn=conn)
        self._session.hint(Hint.WORK, conn=conn)
        return Instance(self._session, instance_id)

    async def _emit(self, checked: list[events.Outgoing], conn: "Connection | None") -> int:
        db = await self._session.ready()
        owned = await sending.with_owners(self._session, checked, self._owner, conn)
        sent = await events.emit(db, owned, tracing.current_context(), conn, self._owner)
        self._session.hint(Hint.EVENTS, conn=conn)
        if sent.triggering:
            self._session.hint(Hint.TRIGGERS, conn=conn)
        return sent.new

    async def _inline_engine(self) -> Inline:
        if self.app is None:
            raise ConfigurationError("An inline run needs the step types: Client(url, app=app).")
        session = self._session
        await session.ready()
        unconfined = copy(self)  # One engine serves every owner, and confines each handler anew.
        unconfined._owner, unconfined._borrows_session = "", True
        hosted = session.inline = session.inline or Hosted(
            partial(inline_engine, session, self.app, unconfined)
        )
        try:
            return await hosted.opened()
        except Exception:
            session.inline = None
            raise
