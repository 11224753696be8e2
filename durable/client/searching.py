"""Searching instances: the filters, and the rules for combining them."""

from dataclasses import replace
from datetime import datetime
from typing import TypedDict

from durable import payloads
from durable.client.arguments import (
    SubjectLike,
    check_instance_id,
    check_instant,
    check_number,
    check_subject,
)
from durable.client.paging import Page, check_cursor, check_limit, page_of
from durable.errors import InvalidInput, did_you_mean
from durable.machine.records import Status
from durable.store import searches
from durable.store.database import Database
from durable.store.instances import InstanceSummary
from durable.store.searches import Search


class Filters(TypedDict, total=False):
    """The filters of `Client.instances`."""

    definition: str | None
    status: str | None
    subject: SubjectLike | None
    parent: str | None
    failure_code: str | None
    since: datetime | None
    until: datetime | None
    idempotency_key: str | None
    version: int | None
    node: str | None
    matching: str | None


def check_filters(owner: str, filters: Filters) -> Search:
    """Return the search among an owner's instances, or with "" everyone's."""
    known = Filters.__annotations__
    for name in filters.keys() - known.keys():
        hint = did_you_mean(name, known) or f" The filters are {', '.join(known)}."
        raise InvalidInput(f'"{name:.60}" is not a filter.{hint}')
    status, version, parent = filters.get("status"), filters.get("version"), filters.get("parent")
    since, until = filters.get("since"), filters.get("until")
    search = Search(
        owner=owner,
        definition=payloads.check_id(filters.get("definition"), "definition"),
        version=None if version is None else check_number(version, "version"),
        status=None if status is None else check_status(status),
        node=payloads.check_id(filters.get("node"), "node"),
        failure_code=payloads.check_id(filters.get("failure_code"), "failure_code"),
        subject=check_subject(filters.get("subject")),
        parent_id=None if parent is None else check_instance_id(parent),
        start_key=payloads.check_id(filters.get("idempotency_key"), "idempotency_key"),
        matching=payloads.check_id(filters.get("matching"), "matching"),
        since=None if since is None else check_instant(since, "since"),
        until=None if until is None else check_instant(until, "until"),
        before_id=None,
        most=0,
    )
    if search.version and search.definition is None:
        raise InvalidInput("A version's number belongs to one definition, so give that too.")
    if search.node and search.status is Status.COMPLETED:
        raise InvalidInput("node finds live, failed and cancelled instances, not completed ones.")
    return search


def check_status(status: str) -> Status:
    """Check the name of an instance's status."""
    if status not in list(Status):
        hint = did_you_mean(str(status), Status)
        raise InvalidInput(f"status is one of {', '.join(Status)}, not {status!r:.60}.{hint}")
    return Status(status)


async def fetch_page(
    db: Database, search: Search, limit: int, cursor: str | None
) -> Page[InstanceSummary]:
    """Fetch one page of what a search finds."""
    check_limit(limit)
    found = await searches.search(
        db, replace(search, before_id=check_cursor(cursor), most=limit + 1)
    )
    return page_of(found, limit, lambda last: last.id)
