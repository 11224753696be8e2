"""The inbox: the requests that the caller may decide."""

from typing import Literal

from fastapi import Response

from durable.web.dashboard.pages import CurrentPage, as_json, number_field, page_router

_IN_A_PAGE = 20

router = page_router("/approvals")


@router.get("")
async def inbox(page: CurrentPage, cursor: str | None = None) -> Response:
    """List the caller's pending requests, oldest first."""
    pending = page.client.approvals.pending
    requests = await pending(user=page.caller.user, limit=_IN_A_PAGE, cursor=cursor)
    return await page.render("approvals", requests=requests, cursor=cursor)


@router.get("/{id}/data")
async def data(page: CurrentPage, id: str) -> Response:
    """Send all of the data that the inbox shows the beginning of."""
    return as_json((await page.client.approvals.get(id)).data)


@router.post("/{id}/{verb}")
async def decide(page: CurrentPage, id: str, verb: Literal["approve", "reject"]) -> Response:
    """Decide as the caller, in the stage that they were shown."""
    form = await page.form()
    await page.client.approvals.decide(
        id,
        user=page.caller.user,
        approve=verb == "approve",
        comment=form.get("comment"),
        stage=number_field(form.get("stage"), "stage"),
    )
    return page.go("approvals", did=verb)
