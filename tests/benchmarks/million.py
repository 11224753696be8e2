"""Time every page and list call with a million instances stored. Each must take under 200 ms."""

import argparse
import asyncio
import sys
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import median
from time import perf_counter
from urllib.parse import urlencode
from uuid import uuid4

import asyncpg

from durable import App, Client, Status
from durable.web import create_app
from durable_worker import Worker
from tests.benchmarks import crowd, servers
from tests.support.web import authenticate, caller, serving

LIMIT_MS = 200
OWNERS = (None, "big", "o7", "nobody")

app = App()


@app.step("b.work")
async def work(ctx, config: dict):
    return config.get("echo")


def searches(opened):
    """Each filter with a common value, a rare one and one that matches nothing, and pairs."""
    now, parent = datetime.now(UTC), opened["100,000 children"]
    yield {}
    for name, values in {
        "status": list(map(str, Status)),
        "definition": ["flow-0", "flow-7", "none"],
        "failure_code": ["code-1", "code-rare", "none"],
        "node": ["work", "hold", "done", "none"],
        "subject": [("order", 4710), ("order", "none")],
        "idempotency_key": ["key-4710", "none"],
        "matching": ["4710", "order 4710", "key-4710", opened["small"], "none"],
        "parent": [parent, opened["small"]],
        "since": [now - timedelta(hours=1), now + timedelta(hours=1)],
        "until": [now - timedelta(days=29), now - timedelta(days=99)],
    }.items():
        yield from ({name: value} for value in values)
    for status in map(str, Status):
        yield {"status": status, "definition": "flow-0"}
        yield {"status": status, "definition": "none"}
        yield {"status": status, "definition": "flow-0", "version": 1}
        yield {"status": status, "parent": parent}
        yield {"status": status, "until": now - timedelta(days=29)}
        if status != Status.COMPLETED:
            yield {"status": status, "definition": "flow-0", "version": 2, "node": "none"}
    yield {"definition": "flow-0", "version": 1}
    yield {"definition": "flow-0", "failure_code": "code-rare"}
    yield {"definition": "flow-0", "since": now - timedelta(20), "until": now - timedelta(19)}
    yield {"definition": "none", "parent": parent}
    yield {"failure_code": "code-rare", "parent": parent}
    yield {"failure_code": "code-1", "status": "completed"}
    yield {"failure_code": "code-1", "status": "waiting"}
    yield {"definition": "flow-0", "node": "none"}


def calls(client, opened):
    for filters in searches(opened):
        name = " ".join(f"{key}={value!s:.13}" for key, value in filters.items())
        yield "instances", name, partial(client.instances, **filters)
    for window in ("1h", "24h", "30d"):
        yield "overview", window, partial(client.overview, window)
    for key, version in [("flow-0", 2), ("flow-0", 1), ("flow-7", 2)]:
        yield "overlay", f"{key} v{version}", partial(client.definitions.overlay, key, version)
    yield "other lists", "definitions", client.definitions.list
    yield "other lists", "versions", partial(client.definitions.versions, "flow-0")
    yield "other lists", "schedules", client.schedules
    for user in ("u1", "u2"):
        yield "other lists", f"approvals of {user}", partial(client.approvals.pending, user=user)


def pages(http, owner, opened):
    async def get(path):
        response = await http.get(path, headers=caller(owner=owner), follow_redirects=True)
        assert len(response.raise_for_status().content) < 500_000, path

    rare = urlencode({"definition": "flow-0", "status": "failed", "failure_code": "code-rare"})
    paths = ["/", "/?window=30d", "/instances", f"/instances?{rare}", "/find?q=order+4710"]
    paths += ["/definitions", "/approvals", "/health", "/api/v1/instances", "/api/v1/overview"]
    tabs = ["", "/versions", "/changes", "/draft", "/dry-run"]
    paths += [f"/definitions/{key}{tab}" for key in ("flow-0", "hundred") for tab in tabs]
    yield from (("pages", path, partial(get, path)) for path in paths)
    for name, id in opened.items() if owner is None else ():
        yield "instance pages", name, partial(get, f"/instances/{id}")


async def timed(call, rounds):
    """Return the median in milliseconds."""
    times = []
    for _ in range(rounds):
        began = perf_counter()
        await call()
        times.append(1000 * (perf_counter() - began))
    return median(times)


async def measure(client, opened, rounds):
    """Print each figure and a summary, and return how many are over the limit."""
    groups = {}
    async with serving(create_app(client, authenticate=authenticate)) as http:
        for owner in OWNERS:
            own = client.for_owner(owner) if owner else client
            for group, name, call in [*calls(own, opened), *pages(http, owner, opened)]:
                ms, name = await timed(call, rounds), f"{name} (as {owner or 'the application'})"
                groups.setdefault(group, []).append((ms, name))
                print(f"{ms:7.1f} ms {'SLOW' * (ms >= LIMIT_MS):4} {group}: {name}", flush=True)
    print(f"\n{'':15} cases  median  slowest")
    for group, cases in groups.items():
        middle, (worst, name) = median(ms for ms, _ in cases), max(cases)
        print(f"{group:15} {len(cases):5} {middle:7.1f} {worst:8.1f}  {name}")
    return sum(ms >= LIMIT_MS for cases in groups.values() for ms, _ in cases)


async def run(url, count, rounds):
    schema = f"million_{uuid4().hex[:8]}"
    db = await asyncpg.connect(url, server_settings={"search_path": schema})
    try:
        async with Client(url, app=app, schema=schema) as client:
            await client.migrate()
            opened = await crowd.run_some(client, Worker(app, url, schema=schema))
            await crowd.fill(client, db, count, opened)
            return await measure(client, opened, rounds)
    finally:
        await db.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")
        await db.close()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.million", description=__doc__)
    parser.add_argument("--database", help="it gets a schema; by default, a private PostgreSQL")
    parser.add_argument("--instances", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with servers.server(options.database, None) as url:
        slow = asyncio.run(run(url, options.instances, options.rounds))
    sys.exit(f"{slow} took {LIMIT_MS} ms or more." if slow else 0)


if __name__ == "__main__":
    main()
