"""The calls of `Client` that are about many instances: finding, mending and pruning them."""

from collections.abc import AsyncIterator
from typing import Unpack

from durable import payloads
from durable.client.arguments import check_key
from durable.client.bulk import BulkResult, Selection, Verdict
from durable.client.doctor import Checkup, examine
from durable.client.overview import Overview, survey
from durable.client.paging import Page, check_limit
from durable.client.publishing import Version
from durable.client.searching import Filters, check_filters, fetch_page
from durable.client.session import Session
from durable.errors import InvalidInput, NotAllowed, did_you_mean
from durable.graph.reading import GraphLike
from durable.graph.wording import show
from durable.runtime.operations import pruning
from durable.runtime.operations.pruning import Pruned
from durable.runtime.operations.retention import AgesLike, check_ages
from durable.steps.endpoints import TOPIC_PREFIX
from durable.steps.listeners import Occasion
from durable.steps.results import DurationLike
from durable.store import outbox
from durable.store.instances import InstanceSummary
from durable.store.triggers.refusals import Refusal, latest
from durable.store.triggers.schedules import Schedule, armed


class Operating:
    """The part of `Client` that an operator uses."""

    _session: Session
    _owner: str

    async def instances(
        self,
        *,
        limit: int = 100,
        cursor: str | None = None,
        **filters: Unpack[Filters],
    ) -> Page[InstanceSummary]:
        """Search instances, newest first, for those that match every filter.

        - `definition`, `version`, `status`, `failure_code`, `subject`, `parent` and a start's
          `idempotency_key` must be equal.
        - `since` and `until` bound the time that one started.
        - `node` is where one stands, failed or was cancelled.
        - `matching` is for a search box: it takes an id, a start's key, a subject ("order:42",
          "order 42" or "42"), or a correlation that is awaited.
        """
        search = check_filters(self._owner, filters)
        return await fetch_page(await self._session.ready(), search, limit, cursor)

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

    async def schedules(self) -> list[Schedule]:
        """List the active schedules with their next and last slots, the soonest first."""
        return await armed(await self._session.ready(), self._owner)

    async def refusals(self, definition: str | None = None, *, limit: int = 100) -> list[Refusal]:
        """List the starts that events and slots were refused in the last 7 days, newest first."""
        check_limit(limit)
        key = None if definition is None else check_key(definition)
        return await latest(await self._session.ready(), self._owner, key, limit)

    async def unsubscribe(self, topic: str) -> int:
        """Give up on a listener or an endpoint that the app no longer has, and count what is lost.

        `topic` is a lifecycle event's name, or "webhook NAME". Its waiting messages are deleted,
        and no more are written for a listener. This is refused while any worker carries the topic.
        """
        if self._owner:
            raise NotAllowed("Only a client that is not confined to an owner can unsubscribe.")
        payloads.check_name(topic, "The topic")
        if topic not in list(Occasion) and not topic.startswith(TOPIC_PREFIX):
            raise InvalidInput(
                f'A topic is a lifecycle event or "webhook NAME", not {show(topic)}.'
                + did_you_mean(topic, Occasion)
            )
        dropped = await outbox.unsubscribe(await self._session.ready(), topic)
        if dropped is None:
            raise InvalidInput(
                f"A worker has carried {show(topic)} within the last minute. Deploy the app "
                "without it first, and try again a minute after the last old worker has stopped."
            )
        return dropped

    async def overview(self, window: DurationLike = "24h") -> Overview:
        """Return the throughput and failures of the last `window`, the backlog and the workers."""
        return await survey(await self._session.ready(), self._owner, window)
