"""Changing every instance that a search finds. A call that is cut short can be made again."""

from pydantic import Field

from durable.client.bulk import BulkResult
from durable.machine.records import Status
from durable.web.access import CurrentCaller
from durable.web.api.routing import section
from durable.web.api.shapes import Acting, Body, Instant, SubjectPair

router = section("interventions")


class Filters(Body):
    """Those of a search. At least one is required."""

    definition: str | None = None
    version: int | None = None
    status: Status | None = Field(default=None, strict=False)
    node: str | None = None
    subject: SubjectPair | None = None
    parent: str | None = None
    failure_code: str | None = None
    idempotency_key: str | None = None
    matching: str | None = None
    since: Instant | None = None
    until: Instant | None = None


class CancelMany(Filters):
    reason: str | None = None


class UpgradeMany(Filters):
    definition: str
    to: int = Field(description="The version to move to. `version` is the one that they are on.")


@router.post("/bulk/retry")
async def retry_many(client: Acting, caller: CurrentCaller, body: Filters) -> BulkResult:
    """Retry every failed instance that matches. One's refusal stops no other."""
    return await client.retry_many(by=caller.user, **dict(body))


@router.post("/bulk/cancel")
async def cancel_many(client: Acting, caller: CurrentCaller, body: CancelMany) -> BulkResult:
    """Cancel every live instance that matches."""
    return await client.cancel_many(by=caller.user, **dict(body))


@router.post("/bulk/upgrade")
async def upgrade_many(client: Acting, caller: CurrentCaller, body: UpgradeMany) -> BulkResult:
    """Upgrade every live instance of a definition that matches."""
    return await client.upgrade_many(by=caller.user, **dict(body))
