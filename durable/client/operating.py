"""The calls of `Client` that are about many instances: finding, mending and pruning them."""

from collections.abc import AsyncIterator
from typing import Unpack

from durable.client.bulk import BulkResult, Selection, Verdict
from durable.client.doctor import Checkup, examine
from durable.client.overview import Overview, survey
from durable.client.paging import Page
from durable.client.publishing import Version
from durable.client.searching import Filters, check_filters, fetch_page
from durable.client.session import Session
from durable.errors import NotAllowed
from durable.graph.reading import GraphLike
from durable.runtime.operations import pruning
from durable.runtime.operations.pruning import Pruned
from durable.runtime.operations.retention import AgesLike, check_ages
from durable.steps.results import DurationLike
from durable.store.instances import InstanceSummary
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

    async def overview(self, window: DurationLike = "24h") -> Overview:
        """Return the throughput and failures of the last `window`, the backlog and the workers."""
        return await survey(await self._session.ready(), self._owner, window)
