"""Searching instances, a page at a time."""

from collections.abc import Iterable
from datetime import datetime
from typing import TypeVar
from uuid import UUID

from durable import payloads
from durable.client.arguments import check_instant
from durable.errors import InvalidInput, did_you_mean
from durable.machine.records import Status, Subject
from durable.store import searches
from durable.store.database import Database
from durable.store.instances import InstanceSummary
from durable.store.searches import Search

MOST_IN_A_PAGE = 1_000

T = TypeVar("T")


class Page(list[T]):
    """A list of results. Pass `next_cursor` as `cursor` for more; it is None on the last page."""

    def __init__(self, items: Iterable[T], next_cursor: str | None) -> None:
        super().__init__(items)
        self.next_cursor = next_cursor


def check_limit(limit: int) -> None:
    """Refuse a page size that is out of range."""
    if type(limit) is not int or not 1 <= limit <= MOST_IN_A_PAGE:
        raise InvalidInput(f"limit must be from 1 to {MOST_IN_A_PAGE:,}, not {limit!r}.")


def check_cursor(cursor: str | None) -> str | None:
    """Return the id that a page of things in the order of their ids goes on from."""
    try:
        return None if cursor is None else str(UUID(str(cursor)))
    except ValueError:
        raise InvalidInput(f"cursor must be a page's next_cursor, not {cursor!r:.60}.") from None


async def search(
    db: Database,
    *,
    definition: str | None,
    status: str | None,
    owner: str,
    subject: Subject | None,
    parent_id: str | None,
    failure_code: str | None,
    since: datetime | None,
    until: datetime | None,
    limit: int,
    cursor: str | None,
    idempotency_key: str | None = None,
    version: int | None = None,
    node: str | None = None,
    matching: str | None = None,
    only_live: bool = False,
) -> Page[InstanceSummary]:
    """Check the filters and fetch one page."""
    if status is not None and status not in list(Status):
        raise InvalidInput(
            f"status is one of {', '.join(Status)}, not {status!r}."
            + did_you_mean(str(status), Status)
        )
    check_limit(limit)
    for name, instant in (("since", since), ("until", until)):
        if instant is not None:
            check_instant(instant, name)
    if version is not None and (type(version) is not int or not 0 < version < 2**31):
        raise InvalidInput(f"version must be a whole number from 1, not {version!r:.60}.")
    if version and definition is None:
        raise InvalidInput("A version's number belongs to one definition, so give that too.")
    if node is not None and status == Status.COMPLETED:
        raise InvalidInput("node finds live, failed and cancelled instances, not completed ones.")

    by = Search(
        definition=payloads.check_id(definition, "definition"),
        status=None if status is None else Status(status),
        failure_code=payloads.check_id(failure_code, "failure_code"),
        since=since,
        until=until,
        subject=subject,
        owner=owner,
        parent_id=parent_id,
        before_id=check_cursor(cursor),
        most=limit + 1,
        start_key=payloads.check_id(idempotency_key, "idempotency_key"),
        version=version,
        node=payloads.check_id(node, "node"),
        matching=payloads.check_id(matching, "matching"),
        only_live=only_live,
    )
    found = await searches.search(db, by)
    return Page(found[:limit], found[limit - 1].id if len(found) > limit else None)
