"""The buttons on an instance's page. Each is recorded as pressed by the caller."""

from typing import Literal

from fastapi import Response

from durable.errors import InstanceEnded
from durable.web.dashboard.pages import CurrentPage, json_field, number_field, page_router

router = page_router("/instances/{id}")


@router.post("/{verb}")
async def intervene(
    page: CurrentPage,
    id: str,
    verb: Literal["signal", "retry", "pause", "resume", "cancel", "fork"],
) -> Response:
    """Do what the button says, and show the instance, or its fork."""
    instance, form, by = page.client.instance(id), await page.form(), page.caller.user
    in_time, did = True, str(verb)
    match verb:
        case "signal":
            event, payload = form.get("event", "").strip(), json_field(form, "payload")
            await instance.signal(event, payload, by=by)
        case "retry":
            await instance.retry(by=by)
        case "pause":
            await instance.pause(by=by)
        case "resume":
            await instance.resume(by=by)
        case "cancel" if "terminate" in form:
            in_time, did = await instance.terminate(by=by), "terminate"
        case "cancel":
            in_time = await instance.cancel(form.get("reason"), by=by)
        case "fork":
            visit, version = (number_field(form.get(name), name) for name in ("visit", "version"))
            node, visit = form.get("node", ""), 1 if visit is None else visit
            instance = await instance.fork(node, visit=visit, version=version, by=by)
    if not in_time:
        raise InstanceEnded(f"Instance {instance.id} had already ended.")
    return page.go("instances", instance.id, did=did)
