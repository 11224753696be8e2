"""`durable approvals`, `durable approve` and `durable reject`."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from durable.cli import terminal
from durable.cli.arguments import AsJson
from durable.cli.connecting import DEFAULT_TARGET, Target
from durable.store.approval_requests import ApprovalRequest

RequestId = Annotated[str, Parameter(help="The request's id, as `durable approvals` shows it.")]
User = Annotated[str, Parameter(help="The approver's user id.")]
Comment = Annotated[str | None, Parameter(help="Why, for the audit trail.")]


async def approvals(
    *,
    user: User,
    limit: int = 50,
    cursor: str | None = None,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """List the requests that a user may decide now, oldest first.

    Parameters
    ----------
    limit
        The most to list.
    cursor
        Go on after the request with this id.
    """
    async with target.connect() as client:
        page = await client.approvals.pending(user=user, limit=limit, cursor=cursor)
    terminal.say_found(page, _say_requests, f'No request is waiting for "{user}".', as_json=as_json)


def _say_requests(found: Sequence[ApprovalRequest]) -> None:
    terminal.say_table(
        ["ID", "TITLE", "OWNER", "EXPIRES"],
        (
            [
                request.id,
                request.title or f"{request.definition}: {request.node}",
                request.owner,
                terminal.moment(request.expires_at, "%Y-%m-%d %H:%M"),
            ]
            for request in found
        ),
    )


async def approve(
    id: RequestId,
    /,
    *,
    user: User,
    comment: Comment = None,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Approve a request as one of its approvers."""
    await _decide(id, user, True, comment, as_json, target)


async def reject(
    id: RequestId,
    /,
    *,
    user: User,
    comment: Comment = None,
    as_json: AsJson = False,
    target: Target = DEFAULT_TARGET,
) -> None:
    """Reject a request as one of its approvers."""
    await _decide(id, user, False, comment, as_json, target)


async def _decide(
    id: str, user: str, approve: bool, comment: str | None, as_json: bool, target: Target
) -> None:
    async with target.connect() as client:
        request = await client.approvals.decide(id, user=user, approve=approve, comment=comment)
    if as_json:
        terminal.say_json(request)
    elif request.approvers:
        terminal.say(f"Recorded. Request {request.id} waits for {', '.join(request.approvers)}.")
    else:
        terminal.say(f"Recorded. Request {request.id} is {request.status}.")
