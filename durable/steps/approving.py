"""What can happen to a request for approval, whether a step, a user or an operator does it.

Every change is made under the request's row lock, in one transaction with its trail, its lifecycle
events and the signal to its instance. So of two changes that race, the second sees the first.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from decimal import Decimal

from durable.errors import AlreadyDecided, ApprovalClosed, NotAnApprover, UnknownApproval
from durable.graph.failures import FailureCode
from durable.graph.tally import ApprovalStage, Approver, tally
from durable.graph.wording import show
from durable.payloads import Json
from durable.steps.listeners import Occasion
from durable.steps.results import Fail
from durable.store import approvals, events, outbox
from durable.store.approval_requests import ApprovalRequest, ApprovalStatus, AuditAction, AuditEntry
from durable.store.approvals import Reading
from durable.store.database import Connection, Database


class LockedRequest:
    """A request that this transaction holds, for one change."""

    def __init__(
        self, db: Database, conn: Connection, reading: Reading, trace: str | None = None
    ) -> None:
        self._db = db
        self._conn = conn
        self._reading = reading
        self._trace = trace
        self._request = reading.request
        self._stage = reading.request.stages[reading.request.stage - 1]
        deadline = reading.request.expires_at
        self._open = reading.request.status is ApprovalStatus.OPEN
        self._overdue = deadline is not None and deadline <= reading.now
        self._in_time = self._open and not self._overdue

    async def begin(self) -> None:
        """Ask the approvers of a new request."""
        await self._ask(AuditAction.REQUESTED, 1, self._stage)

    async def decide(
        self, user: str, approve: bool, comment: str | None, stage: int | None
    ) -> None:
        """Record a decision, and go on to the next stage or close if it settles this one."""
        request = self._request
        self._check_may_decide(user, stage)
        await approvals.decide(self._db, request, user, approve, self._conn)
        await self._record(AuditAction.APPROVED if approve else AuditAction.REJECTED, user, comment)
        await self._announce(
            Occasion.APPROVAL_DECIDED,
            {"stage": request.stage, "user": user, "approved": approve, "comment": comment},
        )
        counted = [
            replace(a, approved=approve) if a.user == user else a for a in self._stage.approvers
        ]
        passed = tally(replace(self._stage, approvers=counted))
        if passed is None:
            return
        if request.stage < len(request.stages) and (passed or self._reading.continue_on_rejection):
            await self._ask(AuditAction.REQUESTED, request.stage + 1, request.stages[request.stage])
        else:
            await self._close(ApprovalStatus.APPROVED if passed else ApprovalStatus.REJECTED)
            await self._wake_step()

    async def cancel(self, by: str | None, reason: str | None) -> bool:
        """Withdraw the request, so that its step ends as `cancelled`. False if it is too late."""
        if self._in_time:
            await self._record(AuditAction.CANCELLED, by, reason)
            await self._close(ApprovalStatus.CANCELLED)
            await self._wake_step()
        return self._in_time

    async def expire(self) -> None:
        """Close the request at its deadline, unless something closed it first."""
        if self._open or self._reading.abandoned:
            await self._record(AuditAction.EXPIRED)
            await self._close(ApprovalStatus.EXPIRED)

    async def abandon(self, why: str) -> None:
        """Close the request because its step has ended."""
        if self._open:
            await self._record(AuditAction.CANCELLED, None, why)
            await self._close(ApprovalStatus.CANCELLED)
        await approvals.mark_abandoned(self._db, self._request, self._conn)

    async def reopen(self) -> None:
        """Ask again, where it left off, now that the abandoned step runs again."""
        if self._reading.abandoned and self._overdue:
            await self.expire()
        elif self._reading.abandoned:
            await self._ask(AuditAction.REOPENED, self._request.stage, self._stage)

    async def reassign(self, users: Mapping[str, Decimal], excluded: Collection[str]) -> None:
        """Replace those who have not decided. Raises `Fail` if the new ones would be too few."""
        if not self._in_time:
            return
        decided = [approver for approver in self._stage.approvers if approver.approved is not None]
        barred = {*self._reading.excluded, *excluded}
        new = eligible(users, barred | {approver.user for approver in decided})
        stage = replace(self._stage, approvers=decided + new)
        check_enough(stage)
        await approvals.replace_undecided(self._db, self._request, new, barred, self._conn)
        await self._ask(AuditAction.REASSIGNED, self._request.stage, stage)

    async def reread(self) -> ApprovalRequest:
        """Return the request as the change has left it."""
        reading = await approvals.get(self._db, self._request.id, conn=self._conn)
        assert reading is not None
        return reading.request

    def _check_may_decide(self, user: str, stage: int | None) -> None:
        request = self._request
        if not self._in_time:
            status = ApprovalStatus.EXPIRED if self._open else request.status
            raise ApprovalClosed(f"Request {request.id} is {status}, so it takes no decision.")
        if stage not in (None, request.stage):
            raise ApprovalClosed(f"Request {request.id} is at stage {request.stage}, not {stage}.")
        if user in request.approvers:
            return
        if any(decision.user == user for decision in request.decisions):
            raise AlreadyDecided(f"The user {show(user)} has already decided request {request.id}.")
        raise NotAnApprover(f"Request {request.id} is not waiting for the user {show(user)}.")

    async def _ask(self, action: AuditAction, number: int, stage: ApprovalStage) -> None:
        request, now = self._request, self._reading.now
        users = sorted(_undecided(stage))
        await approvals.move(self._db, request, ApprovalStatus.OPEN, number, now, self._conn)
        entry = AuditEntry(now, action, number, None, None, users)
        await approvals.record(self._db, request, entry, self._conn)
        await self._announce(Occasion.APPROVAL_REQUESTED, {"stage": number, "approvers": users})

    async def _close(self, status: ApprovalStatus) -> None:
        request, now = self._request, self._reading.now
        await approvals.move(self._db, request, status, request.stage, now, self._conn)
        await self._announce(Occasion.APPROVAL_CLOSED, {"status": status})

    async def _wake_step(self) -> None:
        closed = events.Outgoing(closing_event(self._request.id), "null")
        await events.signal(self._db, self._request.instance_id, closed, self._trace, self._conn)

    async def _record(
        self, action: AuditAction, user: str | None = None, comment: str | None = None
    ) -> None:
        entry = AuditEntry(self._reading.now, action, self._request.stage, user, comment, [])
        await approvals.record(self._db, self._request, entry, self._conn)

    async def _announce(self, occasion: Occasion, data: dict[str, Json]) -> None:
        request = self._request
        about = {"request_id": request.id, "title": request.title}
        notice = outbox.lifecycle_notice(occasion, request.node, about | data)
        await outbox.announce(self._db, request.instance_id, notice, self._conn)


async def lock(
    db: Database, conn: Connection, request_id: str, *, owner: str = "", trace: str | None = None
) -> LockedRequest:
    """Wait for a request's lock. `trace` is the span that a woken instance is linked to."""
    reading = await approvals.lock(db, request_id, owner, conn)
    if reading is None:
        raise unknown_approval(request_id)
    return LockedRequest(db, conn, reading, trace)


async def abandon_open(db: Database, conn: Connection, instance_id: str, why: str) -> None:
    """Close the request of an instance that is ended with no clean-up. Lock the instance first."""
    for request_id in await approvals.open_of(db, instance_id, conn):
        await (await lock(db, conn, request_id)).abandon(why)


def closing_event(request_id: str) -> str:
    """Name the signal that tells a step to look at its request."""
    return f"durable.approval {request_id}"


def eligible(users: Mapping[str, Decimal], barred: Collection[str]) -> list[Approver]:
    """Make approvers of the users who are not barred."""
    return [Approver(user, weight) for user, weight in users.items() if user not in barred]


def check_enough(stage: ApprovalStage) -> None:
    """Raise `Fail` unless there is someone to ask, and they could approve the stage."""
    found = len(_undecided(stage))
    if found and tally(stage) is None:
        return
    what = f"The stage {show(stage.name)}" if stage.name else "The approval"
    lack = (
        f"too few approvers ({found}) for its quorum of {stage.quorum}" if found else "no approver"
    )
    message = f"{what} has {lack}. Those who are excluded, or are not members, do not count."
    raise Fail(FailureCode.NO_APPROVERS, message)


def unknown_approval(request_id: object) -> UnknownApproval:
    """Return the error for an id that names no request, or another owner's."""
    return UnknownApproval(
        f"No request for approval has the id {show(str(request_id))}. A request's id is not its "
        "instance's: take it from the approver's pending requests."
    )


def _undecided(stage: ApprovalStage) -> list[str]:
    return [approver.user for approver in stage.approvers if approver.approved is None]
