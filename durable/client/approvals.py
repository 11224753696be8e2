"""Requests for approval: each user's list, deciding, and the audit trail."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeAlias
from uuid import UUID

from durable import limits, payloads
from durable.client.arguments import as_uuid, check_instance_id
from durable.client.paging import Page, check_cursor, check_limit, page_of
from durable.client.results import unknown_instance
from durable.client.session import Session
from durable.errors import InvalidInput, LimitExceeded
from durable.runtime.telemetry import tracing
from durable.steps import approving
from durable.steps.approving import LockedRequest, unknown_approval
from durable.store import approvals, instances
from durable.store.approval_requests import ApprovalRequest
from durable.store.hints import Hint

UserId: TypeAlias = str | int | UUID


class Approvals:
    """`client.approvals`. It trusts `user`: knowing who is signed in is the host's part."""

    def __init__(self, session: Session, owner: str) -> None:
        self._session = session
        self._owner = owner

    async def pending(
        self, *, user: UserId, limit: int = 100, cursor: str | None = None
    ) -> Page[ApprovalRequest]:
        """List the requests that a user may decide now, oldest first."""
        check_limit(limit)
        checked, after = _check_user(user), check_cursor(cursor)
        db = await self._session.ready()
        return _page(await approvals.pending(db, checked, self._owner, after, limit + 1), limit)

    async def get(self, id: str) -> ApprovalRequest:
        """Return a request, open or closed, with its decisions and its trail."""
        reading = await approvals.get(await self._session.ready(), _check_id(id), self._owner)
        if reading is None:
            raise unknown_approval(id)
        return reading.request

    async def for_instance(
        self, instance_id: str, *, limit: int = 100, cursor: str | None = None
    ) -> Page[ApprovalRequest]:
        """List the requests that an instance has made, oldest first."""
        check_limit(limit)
        checked, after = check_instance_id(instance_id), check_cursor(cursor)
        db = await self._session.ready()
        owner = await instances.owner_of(db, checked, None)
        if owner is None or self._owner not in ("", owner):
            raise unknown_instance(checked)
        return _page(await approvals.of_instance(db, checked, after, limit + 1), limit)

    async def decide(
        self,
        id: str,
        *,
        user: UserId,
        approve: bool,
        comment: str | None = None,
        stage: int | None = None,
    ) -> ApprovalRequest:
        """Approve or reject as a user, and return the request as it then stands.

        Once this returns, the decision counts, even if the request was about to expire. With the
        `stage` that the user was shown, a form that is sent twice cannot decide the next one too.
        Raises `NotAnApprover`, `AlreadyDecided`, `ApprovalClosed` or `UnknownApproval`.
        """
        if not isinstance(approve, bool):  # A form's "false" would read as true.
            raise InvalidInput(f"approve must be True or False, not {approve!r:.60}.")
        if stage is not None and type(stage) is not int:
            raise InvalidInput(f"stage must be the number in a request's stage, not {stage!r:.60}.")
        checked, why = _check_user(user), _check_comment(comment, "comment")
        async with self._changing(id) as request:
            await request.decide(checked, approve, why, stage)
            return await request.reread()

    async def cancel(self, id: str, *, by: UserId | None = None, reason: str | None = None) -> bool:
        """Withdraw a request, so that its step ends with the outcome `cancelled`.

        `by` and `reason` are for the trail. Returns False, and changes nothing, if it had closed.
        """
        who, why = payloads.check_id(by, "by"), _check_comment(reason, "reason")
        async with self._changing(id) as request:
            return await request.cancel(who, why)

    @asynccontextmanager
    async def _changing(self, id: str) -> AsyncIterator[LockedRequest]:
        checked, trace = _check_id(id), tracing.current_context()
        db = await self._session.ready()
        async with db.transaction() as conn:
            yield await approving.lock(db, conn, checked, owner=self._owner, trace=trace)
        self._session.hint(Hint.EVENTS)
        self._session.hint(Hint.OUTBOX)


def _page(found: list[ApprovalRequest], limit: int) -> Page[ApprovalRequest]:
    return page_of(found, limit, lambda last: last.id)


def _check_id(id: object) -> str:
    if checked := as_uuid(id):
        return checked
    raise unknown_approval(id)


def _check_user(user: object) -> str:
    if (text := payloads.check_id(user, "user")) is None:
        raise InvalidInput("user must be a user's id, not None.")
    return text


def _check_comment(comment: object, what: str) -> str | None:
    if not isinstance(comment, str | None):
        raise InvalidInput(f"{what} must be text, not {comment!r:.60}.")
    if comment and len(comment) > limits.COMMENT_CHARACTERS:
        raise LimitExceeded(
            f"{what} is {len(comment):,} characters; the limit is {limits.COMMENT_CHARACTERS:,}."
        )
    text: str | None = payloads.to_payload(comment, what)
    return text
