"""Finding instances, and retrying all that were found."""

from collections.abc import Mapping
from datetime import UTC, datetime

from fastapi import Response

from durable.client.searching import Filters
from durable.errors import InvalidInput
from durable.machine.records import Status
from durable.web.dashboard.pages import CurrentPage, number_field, page_router

_FIELDS = (
    "q", "status", "definition", "version", "node", "failure_code", "parent", "since", "until",
    "owner",
)  # fmt: skip
_IN_A_PAGE = 50

router = page_router()


@router.get("/find")
async def find(page: CurrentPage, q: str = "") -> Response:
    """Go straight to the instance if only one matches."""
    found = await page.client.instances(matching=q.strip(), limit=2) if q.strip() else []
    return page.go("instances", found[0].id) if len(found) == 1 else page.go("instances", q=q)


@router.get("/instances")
async def search(page: CurrentPage, cursor: str | None = None) -> Response:
    """List the instances that the filters match, newest first."""
    given = _filled(page.request.query_params)
    values = {"given": given, "cursor": cursor, "statuses": list(Status)}
    try:
        client = page.of_owner(given.get("owner"))
        found = await client.instances(**_filters(given), limit=_IN_A_PAGE, cursor=cursor)
    except InvalidInput as error:
        return await page.render("search", 422, found=None, mistake=str(error), **values)
    return await page.render("search", found=found, mistake=None, **values)


@router.post("/instances")
async def retry_all(page: CurrentPage) -> Response:
    """Retry every failed instance that the filters match, and say how that went."""
    given = _filled(await page.form())
    client = page.of_owner(given.get("owner"))
    result = await client.retry_many(**_filters(given), by=page.caller.user)
    return await page.render("retried", result=result, given=given)


def _filled(fields: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name in _FIELDS if (text := fields.get(name, "").strip())}


def _filters(given: Mapping[str, str]) -> Filters:
    return Filters(
        matching=given.get("q"),
        status=given.get("status"),
        definition=given.get("definition"),
        version=number_field(given.get("version"), "version"),
        node=given.get("node"),
        failure_code=given.get("failure_code"),
        parent=given.get("parent"),
        since=_instant(given.get("since")),
        until=_instant(given.get("until")),
    )


def _instant(text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        instant = datetime.fromisoformat(text)
        return instant.astimezone(UTC) if instant.tzinfo else instant.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InvalidInput(f"A time is written 2030-01-31T14:00, not {text!r:.60}.") from None
