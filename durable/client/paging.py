"""Long lists, a page at a time."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from durable.client.arguments import as_uuid
from durable.errors import InvalidInput
from durable.machine.events import Event, Started

MOST_IN_A_PAGE = 1_000

T = TypeVar("T")


class Page(list[T]):
    """A list of results. Pass `next_cursor` as `cursor` for more; it is None on the last page."""

    def __init__(self, items: Iterable[T], next_cursor: str | None) -> None:
        super().__init__(items)
        self.next_cursor = next_cursor


def page_of(found: Sequence[T], limit: int, cursor_of: Callable[[T], str]) -> Page[T]:
    """Make a page of up to `limit + 1` results. The extra one only shows that there are more."""
    return Page(found[:limit], cursor_of(found[limit - 1]) if len(found) > limit else None)


def page_in_history(
    whole: Sequence[T], history: Sequence[Event], limit: int | None, cursor: str | None
) -> Page[T]:
    """Cut a page from a list that grows with a history. With no `limit`, it has all the rest.

    A restart begins the history anew, so a cursor holds the count of restarts beside its place.
    """
    first, begin = history[0], 0
    restarts = first.origin.restarts if isinstance(first, Started) and first.origin else 0
    if cursor is not None:
        if not (parts := re.fullmatch(r"([0-9]{1,18})-([0-9]{1,9})", str(cursor))):
            raise bad_cursor(cursor)
        if int(parts[1]) != restarts:
            raise InvalidInput("The instance has restarted since that page. Leave out the cursor.")
        begin = int(parts[2])
    if limit is None:
        return Page(whole[begin:], None)
    check_limit(limit)
    end = begin + limit
    return Page(whole[begin:end], f"{restarts}-{end}" if end < len(whole) else None)


def check_limit(limit: int) -> None:
    """Refuse a page size that is out of range."""
    if type(limit) is not int or not 1 <= limit <= MOST_IN_A_PAGE:
        raise InvalidInput(f"limit must be from 1 to {MOST_IN_A_PAGE:,}, not {limit!r}.")


def check_cursor(cursor: str | None) -> str | None:
    """Return the id that a page of things in the order of their ids goes on from."""
    if cursor is not None and not as_uuid(cursor):
        raise bad_cursor(cursor)
    return as_uuid(cursor)


def bad_cursor(cursor: object) -> InvalidInput:
    """Return the error for a cursor that no page gave."""
    return InvalidInput(f"cursor must be a page's next_cursor, not {cursor!r:.60}.")
