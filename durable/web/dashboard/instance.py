"""One instance: where it stands, why, and all that has happened to it."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Annotated, Literal

from fastapi import Query, Response

from durable.client.client import Client
from durable.client.description import Description, engine_topic, waiting_sentence
from durable.client.timeline import Timeline
from durable.machine.events import Event
from durable.machine.records import Status
from durable.machine.step_runs import StepRun
from durable.store.instances import InstanceSummary
from durable.web.dashboard import pictures
from durable.web.dashboard.pages import CurrentPage, as_json, page_router
from durable.web.dashboard.traces import trace_link

_IN_A_PAGE = 50
_CHILDREN = 8
_REQUESTS = 10

router = page_router("/instances/{id}")


@dataclass(frozen=True, slots=True)
class Entry:
    """A line of the timeline: an attempt, or something that was done to the instance.

    Its `anchor` stays the same as the timeline grows, so that an open one stays open.
    """

    at: datetime
    anchor: str
    run: StepRun | None = None
    act: Event | None = None


@router.get("")
async def instance(
    page: CurrentPage,
    id: str,
    node: str | None = None,
    skip: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    whole: bool = False,
) -> Response:
    """Show an instance, with a page of its timeline or of one node's attempts."""
    timeline = await page.client.instance(id).timeline(whole=whole)
    client, about = page.client, timeline.description
    entries = list(islice(_entries(timeline, node), skip, skip + _IN_A_PAGE + 1))
    anchors = {entry.run.node: entry.anchor for entry in entries[:_IN_A_PAGE][::-1] if entry.run}

    def link(node: str) -> str:
        if node in anchors:
            return f"#{anchors[node]}"
        return page.url("instances", about.id, node=node, whole=whole or None)

    way = timeline.visits, timeline.taken, (about.node, about.status), link, timeline.branch
    return await page.render(
        "instance",
        about=about,
        remark=(about.why or "").removeprefix(waiting_sentence(about.waiting_for)),
        signals=[part for part in about.waiting_for if part.event and not engine_topic(part.event)],
        timeline=timeline,
        entries=entries[:_IN_A_PAGE],
        view={"node": node, "whole": whole or None},
        newer=max(skip - _IN_A_PAGE, 0) if skip else None,
        older=skip + _IN_A_PAGE if len(entries) > _IN_A_PAGE else None,
        last_error=next((run for run in reversed(timeline.runs) if run.error), None),
        picture=pictures.of_run(timeline.graph, *way),
        key=about.definition.removesuffix("".join(f"/{name}" for name in timeline.branch)),
        children=await _children(client, about),
        requests=await client.approvals.for_instance(about.id, limit=_REQUESTS),
        trace=trace_link(page.request, about.trace_id),
    )


@router.get("/values/{name}")
async def value(
    page: CurrentPage, id: str, name: Literal["input", "output", "vars", "failure"]
) -> Response:
    """Send all of a value that the page shows the beginning of."""
    return as_json(getattr(await page.client.instance(id).describe(), name))


@router.get("/attempts/{node}")
async def attempts(page: CurrentPage, id: str, node: str, at: datetime) -> Response:
    """Send all of the attempts that began at an instant, even where that takes a long replay."""
    timeline = await page.client.instance(id).timeline(whole=True)
    return as_json([run for run in timeline.runs if (run.node, run.started_at) == (node, at)])


async def _children(client: Client, about: Description) -> list[InstanceSummary]:
    """Return a few, first those that may be why it has failed or is still waiting."""
    newest = await client.instances(parent=about.id, limit=_CHILDREN)
    statuses = [Status.FAILED, *([] if about.ended_at else [Status.WAITING, Status.RUNNING])]
    found = {child.id: child for child in newest}
    for status in statuses if newest.next_cursor else ():
        notable = await client.instances(parent=about.id, status=status, limit=_CHILDREN // 2)
        found |= {child.id: child for child in notable}
    return sorted(found.values(), key=lambda child: child.status not in statuses)[:_CHILDREN]


def _entries(timeline: Timeline, node: str | None) -> Iterator[Entry]:
    """Yield them newest first."""
    runs = (
        Entry(run.started_at, _anchor(run), run=run)
        for run in reversed(timeline.runs)
        if node in (None, run.node)
    )
    acts = (
        Entry(act.at, f"{act.type}-{act.at.timestamp()}", act=act)
        for act in reversed(timeline.acts)
        if node is None
    )
    return heapq.merge(runs, acts, key=lambda entry: entry.at, reverse=True)


def _anchor(run: StepRun) -> str:
    # An attempt's time is provisional while it runs, so it serves only where numbers are unknown.
    place = f"{run.phase}-{run.visit}-{run.attempt}" if run.visit else run.started_at.timestamp()
    return f"at-{run.node.encode().hex()}-{place}"
