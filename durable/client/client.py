"""The client: publish graphs, start them and send them events. `operating` has the rest."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from durable import payloads
from durable.client import sending
from durable.client.approvals import Approvals
from durable.client.arguments import (
    SubjectLike,
    check_delay,
    check_instance_id,
    check_owner,
    check_subject,
    check_terms,
)
from durable.client.definitions import Definitions
from durable.client.hooks import Webhooks
from durable.client.instance import Instance
from durable.client.operating import Operating
from durable.client.owners import Owners
from durable.client.publishing import Publisher, Version
from durable.client.session import Session
from durable.errors import ConfigurationError, InvalidInput, NotAllowed
from durable.graph.durations import to_seconds
from durable.graph.reading import GraphLike
from durable.runtime.hosting import Hosted
from durable.runtime.telemetry import tracing
from durable.steps.annotations import adapter_for
from durable.steps.app import App
from durable.steps.results import Correlation, DurationLike
from durable.store import events, queue, schema
from durable.store.database import Connection
from durable.store.hints import Hint
from durable.store.location import locate
from durable.store.starts import Terms

if TYPE_CHECKING:
    from durable.client.inline import Inline

T = TypeVar("T")


class Client(Operating):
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
    def hooks(self) -> Webhooks:
        """The addresses and secrets of the definitions that have a webhook trigger."""
        return Webhooks(self._session, self._owner)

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
        return self._borrowed_by(checked)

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

    def instance(self, id: str) -> Instance:
        """Return the handle of an instance, without asking the database."""
        return Instance(self._session, check_instance_id(id), self._owner)

    def _borrowed_by(self, owner: str) -> "Client":
        borrowed = copy(self)
        borrowed._owner, borrowed._borrows_session = owner, True
        return borrowed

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
        starter, rider = self._session.starter, None if conn else self._session.rider(Hint.WORK)
        (instance_id,) = await starter.start(
            terms, inputs, key=key, subject=about, conn=conn, rider=rider
        )
        if not (rider and rider.arrived):
            self._session.hint(Hint.WORK, conn=conn)
        if not (key or conn):
            self._session.results.created(instance_id)
        return Instance(self._session, instance_id)

    async def _emit(self, checked: list[events.Outgoing], conn: "Connection | None") -> int:
        db = await self._session.ready()
        owned = await sending.with_owners(self._session, checked, self._owner, conn)
        sent = await events.emit(db, owned, tracing.current_context(), conn, self._owner)
        self._session.hint(Hint.EVENTS, conn=conn)
        if sent.triggering:
            self._session.hint(Hint.TRIGGERS, conn=conn)
        return sent.new

    async def _inline_engine(self) -> "Inline":
        from durable.client.inline import inline_engine  # Only such a run needs the engine.

        if self.app is None:
            raise ConfigurationError("An inline run needs the step types: Client(url, app=app).")
        session = self._session
        await session.ready()
        unconfined = self._borrowed_by("")  # One engine serves all, and confines each handler.
        hosted = session.inline = session.inline or Hosted(
            partial(inline_engine, session, self.app, unconfined)
        )
        try:
            return await hosted.opened()
        except Exception:
            session.inline = None
            raise
