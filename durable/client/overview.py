"""How all the instances are doing, in one answer."""

from dataclasses import astuple, dataclass, replace
from datetime import UTC, datetime, timedelta

from durable import payloads
from durable.errors import InvalidInput
from durable.graph.durations import to_seconds
from durable.machine.events import StepFailed
from durable.machine.records import Failure
from durable.store import histories, instances, overview, plans
from durable.store.database import Database
from durable.store.overview import Bucket, Cause, Lane, LiveCounts, WorkerSummary
from durable.store.triggers.schedules import Schedule, armed

_MINUTE, _HOUR, _DAY = 60, 3_600, 86_400
_WIDTHS = (1, 5, 15, _MINUTE, 5 * _MINUTE, 30 * _MINUTE, _HOUR, 3 * _HOUR, 12 * _HOUR, _DAY)
_LONGEST = 60 * _DAY
_MOST_BUCKETS = 60
_MOST_SCHEDULES = 10
_MESSAGE_CHARACTERS = 300


@dataclass(frozen=True, slots=True)
class Overview:
    """What `Client.overview` returns. Its cost is bounded, so very large counts are `capped`."""

    now: datetime
    throughput: list[Bucket]
    """Oldest first. It reaches back over the window, or over the newest 200,000 starts."""
    bucket_seconds: int
    live: LiveCounts
    failed: int
    """The instances that failed within the window, whenever they started, and are still so."""
    failures: list[Cause]
    """The 20 commonest causes of those."""
    retrying: int
    """The instances whose last attempt failed, and that wait for their next."""
    retries: list[Cause]
    """The 20 nodes where most of those are, each with the error of one."""
    backlog: list[Lane]
    workers: list[WorkerSummary] | None
    """None for an owner: the workers are the application's."""
    schedules: list[Schedule]
    """The ten that are due soonest."""
    capped: list[str]
    """Which of `throughput`, `live`, `failed`, `retrying` and `backlog` stopped at their limit."""


async def survey(db: Database, owner: str, window: object) -> Overview:
    """Count an owner's instances, or with "" everyone's."""
    seconds = to_seconds(window, "window")
    if not _MINUTE <= seconds <= _LONGEST:
        raise InvalidInput(f"window must be from a minute to 60 days, not {window!r:.60}.")
    span = timedelta(seconds=seconds)
    async with plans.afresh(db) as conn:
        now, real = await overview.clocks(db, conn)
        cut_off = await overview.cut_off(db, owner, real - span, conn)
        width, times = _buckets(min(cut_off or real - span, real), real)
        throughput = await overview.throughput(db, owner, times, timedelta(seconds=width), conn)
        await plans.allow_sorts_and_scans(conn)
        live, backlog = (
            await overview.live(db, owner, conn),
            await overview.backlog(db, owner, conn),
        )
        failures, failed = await overview.failures(db, owner, now - span, conn)
        retries, retrying = await overview.retries(db, owner, conn)
        workers = None if owner else await overview.workers(db, conn)
    limits = {
        "throughput": cut_off is not None,
        "live": sum(astuple(live)) >= overview.MOST_LIVE,
        "failed": failed >= overview.MOST_TROUBLES,
        "retrying": retrying >= overview.MOST_TROUBLES,
        "backlog": any(lane.depth >= overview.MOST_LIVE for lane in backlog),
    }
    return Overview(
        now=now,
        throughput=throughput,
        bucket_seconds=width,
        live=live,
        failed=failed,
        failures=await _with_endings(db, failures),
        retrying=retrying,
        retries=[_told(cause, await _last_error(db, cause.example)) for cause in retries],
        backlog=backlog,
        workers=workers,
        schedules=await armed(db, owner, _MOST_SCHEDULES),
        capped=[name for name, reached in limits.items() if reached],
    )


def _buckets(since: datetime, now: datetime) -> tuple[int, list[datetime]]:
    """Return a round width and round times, so that a chart does not shift at every reading."""
    seconds = (now - since).total_seconds()
    width = next(width for width in _WIDTHS if seconds <= width * _MOST_BUCKETS)
    first, last = (int(instant.timestamp()) // width for instant in (since, now))
    numbers = range(min(first + 1, last), last + 1)
    return width, [datetime.fromtimestamp(number * width, UTC) for number in numbers]


async def _with_endings(db: Database, causes: list[Cause]) -> list[Cause]:
    endings = await instances.endings(db, [cause.example for cause in causes])
    failures = {id: ending.failure for id, ending in endings.items() if ending}
    return [_told(cause, failures.get(cause.example)) for cause in causes]


async def _last_error(db: Database, instance_id: str) -> Failure | None:
    stored = await histories.load(db, instance_id)
    events = reversed(stored.events) if stored else ()
    return next((event.failure for event in events if isinstance(event, StepFailed)), None)


def _told(cause: Cause, failure: Failure | None) -> Cause:
    if failure is None:
        return cause
    message = payloads.storable(failure.message, _MESSAGE_CHARACTERS)
    return replace(cause, code=cause.code or failure.code, message=message)
