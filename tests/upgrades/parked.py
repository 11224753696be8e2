"""Instances parked in every kind of wait, and what finishes each.

`python -m tests.upgrades.parked N` stores them as they are today in `stored/N.sql.gz`. Do that once
for each release that changes the tables or the histories, and never touch an older file.
"""

import asyncio
import gzip
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel

from durable import App, Client, Fail, Retry, Wait
from durable.store.local import LocalDatabase
from durable.store.local.account import Account
from durable.store.local.binaries import find_binaries
from durable_worker import Worker
from tests.support.graphs import START, chain, fan_out, graph, node, ref, triggered
from tests.support.waiting import until

STORED = Path(__file__).with_name("stored")
SCHEMA = "stored_by_a_release"

app = App()
paid = set()


class Invoice(BaseModel):
    id: str
    paid: bool


async def load_invoice(db, id):
    return Invoice(id=id, paid=id in paid)


app.subject("invoice", Invoice, load=load_invoice)


@app.notifier
async def notify(notification):
    pass


@app.step("kept.flaky", retry={"backoff": [86_400]})
async def flaky(ctx):
    async def book(db):
        return ctx.attempt

    booked_by = await ctx.once("book", book)
    if ctx.attempt == 1:
        await ctx.progress("halfway")
        raise Retry("busy")
    return [booked_by, ctx.checkpoint]


@app.step("kept.broken")
async def broken(ctx):
    if ctx.attempt == 1:
        raise Fail("broken")


@app.step("kept.custom")
async def custom(ctx):
    return Wait(event="go", state="kept" * 2_000)  # Large enough for a snapshot.


@custom.resume
async def resume(ctx, signal):
    return signal.state[:4]


def hear(**config):
    return node("hear", "wait", {"event": "go", **config})


HEARS = chain(hear(), output=ref("steps.hear.output.payload"))
LATE = {"type": "notify", "notification": "late", "recipients": [{"kind": "user", "id": "u1"}]}
ASK = node("ask", "approval", {"approvers": [{"kind": "user", "id": "u1"}]})
PAID = node("paid", "wait", {"condition": {"field": "subject.paid", "op": "equals", "value": True}})
DONE, LOST = node("done", "end", {"output": "done"}), node("lost", "end", {"status": "failed"})
UNDONE = node("a", "kept.broken", compensate={"type": "kept.custom", "on": ["next", "error"]})
AGAIN = node("again", "end", {"restart": {"input": 2}})
FIRST = node("first", "condition", {"when": {"field": "input", "op": "empty"}})

# By key: the graph, the arguments of its start, and how it ends.
FLOWS = {
    "timer": (chain(node("rest", "delay", {"for": "1d"}), output="done"), {}, "done"),
    "signal": (HEARS, {}, 7),
    "correlation": (chain(hear(correlation=42), output="done"), {}, "done"),
    "timeout": (
        graph(
            [START, hear(event="never", timeout="1d"), DONE, LOST],
            ["start hear", "hear timed_out done", "hear received lost"],
        ),
        {},
        "done",
    ),
    "condition": (
        graph([START, PAID, DONE], ["start paid", "paid met done"]),
        {"subject": ("invoice", "i1")},
        "done",
    ),
    "backoff": (chain(node("a", "kept.flaky")), {}, [1, "halfway"]),
    "custom": (chain(node("a", "kept.custom")), {}, "kept"),
    "approval": (
        graph(
            [START, ASK | {"escalations": [{"after": "1h", "actions": [LATE]}]}, DONE, LOST],
            ["start ask", "ask approved done", "ask rejected lost"],
        ),
        {},
        "done",
    ),
    "map": (
        chain(
            node("m", "map", {"items": [1, 2, 3], "concurrency": 1, "graph": HEARS}),
            output=ref("steps.m.output.results"),
        ),
        {},
        [7, 7, 7],
    ),
    "parallel": (chain(fan_out("p", a=HEARS)), {}, {"results": {"a": 7}}),
    "compensation": (chain(UNDONE), {}, "failed"),
    "restarted": (
        graph(
            [START, FIRST, AGAIN, hear(), DONE],
            ["start first", "first true again", "first false hear", "hear received done"],
        ),
        {},
        "done",
    ),
    "slot": (chain(hear(), output="done", concurrency={}), {}, "done"),
    "delayed": (HEARS, {"delay": "1d"}, 7),
    "paused": (HEARS, {}, 7),
    "failed": (chain(node("a", "kept.broken"), output="done"), {}, "done"),
}
SCHEDULED = triggered({"trigger": "schedule", "cron": "@daily"}, node("note", "set"), output="done")
DEBOUNCED = triggered(
    {"trigger": "event", "event": "edited", "debounce": "1d"}, node("note", "set"), output="done"
)

AT_REST = f"""
SELECT NOT EXISTS (SELECT FROM {SCHEMA}.queue WHERE worker_id IS NOT NULL OR ready_at IS NOT NULL)
   AND NOT EXISTS (SELECT FROM {SCHEMA}.fan_words)
   AND NOT EXISTS (SELECT FROM {SCHEMA}.admissions WHERE due_at <= now())
   AND NOT EXISTS (SELECT FROM {SCHEMA}.pending_starts WHERE due_at <= now())
"""


async def park(url):
    async with Client(url, app=app, schema=SCHEMA) as client, Worker(app, url, schema=SCHEMA):
        for key, (document, arguments, _) in FLOWS.items():
            subject_type = "invoice" if "subject" in arguments else None
            await client.publish(key, document, subject_type=subject_type)
            instance = await client.start(key, **arguments)
            if key == "paused":
                await instance.pause()
        await client.start("slot")
        await client.publish("scheduled", SCHEDULED)
        await client.publish("debounced", DEBOUNCED)
        await client.emit("edited")

        async def at_rest():
            return (await client._session.db.fetch(AT_REST))[0][0]

        await until(at_rest)


def main(number):
    with tempfile.TemporaryDirectory() as folder:
        database = LocalDatabase(Path(folder))
        url = database.start()
        try:
            asyncio.run(park(url))
            programs = find_binaries(Account.for_data(Path(folder) / "postgres"), None).folder
            options = ["--schema", SCHEMA, "--inserts", "--no-owner", "--no-privileges"]
            dump = subprocess.check_output([programs / "pg_dump", *options, url], text=True)
        finally:
            database.stop()
    lines = [line for line in dump.splitlines() if not line.startswith(("--", "\\"))]
    text = "\n".join([f"-- {datetime.now(UTC).isoformat()}", *lines])
    with gzip.open(STORED / f"{int(number)}.sql.gz", "xt") as file:
        file.write(text)


if __name__ == "__main__":
    main(*sys.argv[1:])
