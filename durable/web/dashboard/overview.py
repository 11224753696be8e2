"""The pages about everything at once: how much is going on, and what is going wrong."""

from datetime import timedelta

from fastapi import Response

from durable.web.dashboard.pages import CurrentPage, page_router

router = page_router()


@router.get("/")
async def overview(page: CurrentPage, window: str = "24h") -> Response:
    """Show throughput, failures, the backlog, workers and schedules."""
    seen = await page.client.overview(window)
    peak = max(bucket.started for bucket in seen.throughput)
    width = timedelta(seconds=seen.bucket_seconds)
    return await page.render("overview", seen=seen, window=window, top=_round_up(peak), width=width)


@router.get("/health")
async def health(page: CurrentPage) -> Response:
    """Show what the doctor finds."""
    return await page.render("health", checkup=await page.client.doctor())


def _round_up(count: int) -> int:
    """Return a round, even number for the top of a chart."""
    unit = 10 ** max(len(str(count)) - 2, 0)
    steps = (2, 4, 6, 10, 12, 16, 20, 30, 40, 50, 60, 80, 100)
    return int(next(step * unit for step in steps if step * unit >= count))
