"""The caller's inbox, and their decisions. No request can name another user."""

from pydantic import Field

from durable.store.approval_requests import ApprovalRequest
from durable.web.access import CurrentCaller
from durable.web.api.routing import section
from durable.web.api.shapes import Acting, Body, Changed, Cursor, Limit, Listing, listing

router = section("approvals")


class Decide(Body):
    approve: bool
    comment: str | None = None
    stage: int | None = Field(
        None, description="The stage that was shown, so that a repeat cannot decide the next too."
    )


class Withdrawal(Body):
    reason: str | None = None


@router.get("/approvals")
async def list_pending_approvals(
    client: Acting, caller: CurrentCaller, limit: Limit = 100, cursor: Cursor = None
) -> Listing[ApprovalRequest]:
    """List the requests that the caller may decide now, oldest first."""
    return listing(await client.approvals.pending(user=caller.user, limit=limit, cursor=cursor))


@router.get("/instances/{id}/approvals")
async def list_instance_approvals(
    client: Acting, id: str, limit: Limit = 100, cursor: Cursor = None
) -> Listing[ApprovalRequest]:
    """List the requests that an instance has made, oldest first."""
    return listing(await client.approvals.for_instance(id, limit=limit, cursor=cursor))


@router.get("/approvals/{id}")
async def get_approval(client: Acting, id: str) -> ApprovalRequest:
    """Return a request, open or closed, with its decisions and its trail."""
    return await client.approvals.get(id)


@router.post("/approvals/{id}/decide")
async def decide_approval(
    client: Acting, caller: CurrentCaller, id: str, body: Decide
) -> ApprovalRequest:
    """Approve or reject as the caller, and return the request as it then stands."""
    return await client.approvals.decide(id, user=caller.user, **dict(body))


@router.post("/approvals/{id}/cancel")
async def cancel_approval(
    client: Acting, caller: CurrentCaller, id: str, body: Withdrawal = Withdrawal()
) -> Changed:
    """Withdraw a request, so that its step ends with the outcome `cancelled`."""
    return Changed(changed=await client.approvals.cancel(id, by=caller.user, reason=body.reason))
