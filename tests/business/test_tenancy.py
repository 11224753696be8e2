"""One owner tries every public call on another's things.

Each entry is tried twice: before the victim exists, and then on its things. The two outcomes must
read the same, and no row of the victim's may change. A new call needs an entry in `CALLS`.
"""

import inspect
import json
import re
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from uuid import uuid4

import pytest

from durable import Client, Instance, InstanceFailed, InvalidGraph, NotAllowed
from tests.support.dumps import dump, until_settled
from tests.support.graphs import START, chain, graph, node, ref, triggered
from tests.support.waiting import until_waiting

SECRET = "classified"
PLAIN = chain(node("a", "set"), output="mine")


@dataclass(frozen=True)
class Things:
    """The names of all that one owner has. `key` has a version and a draft with a flag."""

    owner: str
    key: str
    retired_key: str
    hook_key: str
    hook_id: str
    waiting: str
    paused: str
    failed: str
    completed: str
    request: str
    invoice: str
    correlation: str
    used_key: str
    user: str
    folder: Path

    @property
    def subject(self):
        return "invoice", self.invoice


def listening(**address):
    """A graph that returns any "paid" event at an address, however old."""
    wait = node("paid", "wait", {"event": "paid", "since": "1d", "timeout": "1ms", **address})
    ends = [node("heard", "end", {"output": ref("steps.paid.output")}), node("silence", "end")]
    edges = ["start paid", "paid received heard", "paid timed_out silence"]
    return graph([START, wait, *ends], edges)


def starting(key, **config):
    child = node("child", "start_workflow", {"definition": key, "wait": True, **config})
    done = node("done", "end", {"output": ref("steps.child.output.output")})
    edges = [f"child {outcome} done" for outcome in ("completed", "failed", "cancelled")]
    return graph([START, child, done], ["start child", *edges])


async def runs(me, flow, input=None):
    await me.publish("own", flow)
    return await me.run("own", input)


async def timeless_overview(me):
    seen = await me.overview()
    counted = [bucket for bucket in seen.throughput if bucket.started or bucket.completed]
    return replace(seen, now=None, throughput=counted)


async def walks(me, flow):
    await me.definitions.create("own", flow)
    return await me.definitions.dry_run("own", at="2030-01-31")


# `me` is a client confined to an owner that has nothing yet, and `it` the `Things` to reach for.
# "shared" and "total" are the application's definitions, and the second is about an invoice.
CALLS = {
    "close": lambda me, it: me.close(),
    "migrate": lambda me, it: me.migrate(),
    "for_owner": lambda me, it: me.for_owner(it.owner),
    "publish": [
        lambda me, it: me.publish(it.key, PLAIN),
        lambda me, it: me.publish("own", starting(it.key)),
    ],
    "start": [
        lambda me, it: me.start(it.key),
        lambda me, it: me.start(it.retired_key),
        lambda me, it: me.start(it.key[:-1]),  # No suggestion may name it either.
        lambda me, it: me.start("total", subject=it.subject),
        lambda me, it: me.start("shared", idempotency_key=it.used_key),
    ],
    "start_many": lambda me, it: me.start_many(it.key, [1]),
    "start_inline": lambda me, it: me.start_inline("total", subject=it.subject),
    "run": [
        lambda me, it: me.run(it.key),
        lambda me, it: me.run("total", subject=it.subject),
        lambda me, it: runs(me, listening(correlation=it.correlation)),
        lambda me, it: runs(me, starting("total", subject={"field": "input"}), it.invoice),
        lambda me, it: runs(me, chain(node("a", "shop.peek", {"id": it.completed}))),
    ],
    "emit": [
        lambda me, it: me.emit("go"),
        lambda me, it: me.emit("go", correlation=it.correlation),
        lambda me, it: me.emit("go", subject=it.subject),
        lambda me, it: me.emit("paid", idempotency_key=it.used_key),
        lambda me, it: me.emit("changed", subject=it.subject),
    ],
    "emit_many": lambda me, it: me.emit_many([{"event": "go", "subject": it.subject}]),
    "touch": lambda me, it: me.touch(it.subject),
    "schedules": lambda me, it: me.schedules(),
    "refusals": [lambda me, it: me.refusals(), lambda me, it: me.refusals(it.key)],
    "unsubscribe": lambda me, it: me.unsubscribe("instance.started"),
    "prune": lambda me, it: me.prune(0),
    "doctor": lambda me, it: me.doctor(patience=0),
    "instance": lambda me, it: me.instance(it.completed),
    "instances": [
        lambda me, it: me.instances(),
        lambda me, it: me.instances(status="waiting", definition=it.key),
        lambda me, it: me.instances(subject=it.subject),
        lambda me, it: me.instances(parent=it.completed),
        lambda me, it: me.instances(idempotency_key=it.used_key),
        lambda me, it: me.instances(matching=it.failed),
        lambda me, it: me.instances(matching=it.invoice),
        lambda me, it: me.instances(matching=it.correlation),
    ],
    "overview": lambda me, it: timeless_overview(me),
    "Instance.result": lambda me, it: me.instance(it.completed).result(),
    "Instance.describe": lambda me, it: me.instance(it.waiting).describe(),
    "Instance.steps": lambda me, it: me.instance(it.waiting).steps(),
    "Instance.timeline": lambda me, it: me.instance(it.waiting).timeline(),
    "Instance.history": lambda me, it: me.instance(it.waiting).history(),
    "Instance.signal": lambda me, it: me.instance(it.waiting).signal("go"),
    "Instance.cancel": lambda me, it: me.instance(it.waiting).cancel(),
    "Instance.terminate": lambda me, it: me.instance(it.waiting).terminate(),
    "Instance.pause": lambda me, it: me.instance(it.waiting).pause(),
    "Instance.resume": lambda me, it: me.instance(it.paused).resume(),
    "Instance.retry": lambda me, it: me.instance(it.failed).retry(),
    "Instance.fork": lambda me, it: me.instance(it.failed).fork("start"),
    "Instance.upgrade": lambda me, it: me.instance(it.waiting).upgrade(1),
    "Instance.graph": lambda me, it: me.instance(it.waiting).graph(),
    "Instance.export": lambda me, it: me.instance(it.waiting).export(),
    "Instance.verify": lambda me, it: me.instance(it.waiting).verify(against=PLAIN),
    "retry_many": lambda me, it: me.retry_many(definition="shared"),
    "cancel_many": [
        lambda me, it: me.cancel_many(status="waiting"),
        lambda me, it: me.cancel_many(subject=it.subject),
    ],
    "upgrade_many": [
        lambda me, it: me.upgrade_many(1, definition=it.key),
        lambda me, it: me.upgrade_many(1, definition="shared"),
    ],
    "verify_many": [
        lambda me, it: me.verify_many(),
        lambda me, it: me.verify_many(against=PLAIN, definition=it.key),
    ],
    "definitions.list": lambda me, it: me.definitions.list(),
    "definitions.get": lambda me, it: me.definitions.get(it.key),
    "definitions.versions": lambda me, it: me.definitions.versions(it.key),
    "definitions.create": lambda me, it: me.definitions.create(it.key, PLAIN),
    "definitions.save_draft": lambda me, it: me.definitions.save_draft(it.key, PLAIN),
    "definitions.discard_draft": lambda me, it: me.definitions.discard_draft(it.key),
    "definitions.validate": lambda me, it: me.definitions.validate(it.key),
    "definitions.resolve": lambda me, it: me.definitions.resolve(it.key, [it.user]),
    "definitions.publish": lambda me, it: me.definitions.publish(it.key),
    "definitions.retire": lambda me, it: me.definitions.retire(it.key),
    "definitions.activate": lambda me, it: me.definitions.activate(it.retired_key),
    "definitions.diff": lambda me, it: me.definitions.diff(it.key),
    "definitions.export": lambda me, it: me.definitions.export(it.key),
    "definitions.import_": lambda me, it: me.definitions.import_(
        {"definition": {"key": it.key}, "graph": starting(it.hook_key)}
    ),
    "definitions.overlay": [
        lambda me, it: me.definitions.overlay(it.key),
        lambda me, it: me.definitions.overlay("shared"),
    ],
    "definitions.dry_run": [
        lambda me, it: me.definitions.dry_run(it.key),
        lambda me, it: me.definitions.dry_run(it.key, version=1),
        lambda me, it: walks(me, starting(it.key)),
    ],
    "definitions.explore": lambda me, it: me.definitions.explore(it.key),
    "definitions.sync": lambda me, it: me.definitions.sync(it.folder),
    "approvals.pending": lambda me, it: me.approvals.pending(user=it.user),
    "approvals.get": lambda me, it: me.approvals.get(it.request),
    "approvals.for_instance": lambda me, it: me.approvals.for_instance(it.paused),
    "approvals.decide": lambda me, it: me.approvals.decide(it.request, user=it.user, approve=True),
    "approvals.cancel": lambda me, it: me.approvals.cancel(it.request),
    "hooks.get": lambda me, it: me.hooks.get(it.hook_key),
    "hooks.rotate_id": lambda me, it: me.hooks.rotate_id(it.hook_key),
    "hooks.rotate_secret": lambda me, it: me.hooks.rotate_secret(it.hook_key),
    "hooks.receive": lambda me, it: me.hooks.receive(it.hook_id, b"{}", {}),
    "owners.pause": lambda me, it: me.owners.pause(it.owner),
    "owners.resume": lambda me, it: me.owners.resume(it.owner),
    "owners.paused": lambda me, it: me.owners.paused(),
    "owners.export": [
        lambda me, it: me.owners.export(it.owner),
        lambda me, it: me.owners.export(me.owner),
    ],
    "owners.erase": lambda me, it: me.owners.erase(it.owner),
}


def public_calls(holder, prefix=""):
    """Name an object's public methods, and those of the namespaces that it has."""
    for name in (name for name in dir(holder) if not name.startswith("_")):
        member = getattr(holder, name)
        if inspect.isroutine(member):
            yield prefix + name
        elif type(member).__module__.startswith("durable.") and name != "app":
            yield from public_calls(member, f"{prefix}{name}.")


async def test_every_public_call_has_an_entry(client):
    found = {*public_calls(client), *public_calls(client.instance(uuid4()), "Instance.")}
    assert found == set(CALLS)


def invent(prefix, tmp_path, **real):
    """Return things under made-up names, but for those that are `real`."""
    names = {name: f"{prefix}-{name}" for name in Things.__annotations__}
    ids = {name: str(uuid4()) for name in ("waiting", "paused", "failed", "completed", "request")}
    (folder := tmp_path / prefix).mkdir()
    (folder / f"{names['key']}.json").write_text(json.dumps(PLAIN))
    return Things(**names | ids | {"invoice": "7654321", "folder": folder} | real)


@pytest.fixture
async def application(app, client, invoices, start_worker):
    @app.step("shop.peek", retry={"max_attempts": 1})
    async def peek(ctx, config: dict):
        return await ctx.client.instance(config["id"]).result()

    number = chain(node("a", "set"), output=ref("subject.number"))
    await client.publish("total", number, subject_type="invoice")
    on_change = triggered({"trigger": "event", "event": "changed"}, output=ref("subject.number"))
    await client.publish("on_change", on_change, subject_type="invoice")
    fails = {"when": {"field": "input", "op": "equals", "value": SECRET}}
    ends = [node("bad", "end", {"status": "failed"}), node("done", "end")]
    edges = ["start if", "if true bad", "if false done"]
    await client.publish("shared", graph([START, node("if", "condition", fails), *ends], edges))
    await start_worker()


async def make_victim(client, db, invoices, tmp_path):
    await client.owners.pause("victim-too")
    await db.execute("ALTER SEQUENCE invoices_id_seq RESTART 1234567")
    subject = await invoices.add(tenant="victim-owner", number=SECRET)
    own = client.for_owner("victim-owner")
    asks = {"approvers": [{"kind": "user", "id": "victim-user"}], "title": SECRET}
    signed = graph(
        [START, node("sign", "approval", asks), node("done", "end")],
        ["start sign", "sign approved done", "sign rejected done"],
    )
    paid = {"condition": {"field": "subject.paid", "op": "equals", "value": True}}
    for key, wait, outcome in [
        ("victim-key", {"event": "go"}, "received"),
        ("by-correlation", {"event": "go", "correlation": "victim-correlation"}, "received"),
        ("by-name", {"event": "go", "match": "any"}, "received"),
        ("by-condition", paid, "met"),
    ]:
        nodes = [START, node("wait", "wait", wait), node("done", "end")]
        flow = graph(nodes, ["start wait", f"wait {outcome} done"])
        await own.publish(key, flow, subject_type="invoice")
        await until_waiting(waiting := await own.start(key, SECRET, subject=subject))
    await own.definitions.import_({"definition": {"key": "victim-key"}, "graph": signed})
    await own.publish("victim-retired_key", signed)
    await until_waiting(paused := await own.start("victim-retired_key"))
    await paused.pause()
    await own.definitions.retire("victim-retired_key")
    await own.publish("victim-hook_key", triggered({"trigger": "webhook"}))
    await own.publish("victim-yearly", triggered({"trigger": "schedule", "cron": "@yearly"}))
    await own.publish("victim-on", triggered({"trigger": "event", "event": "go"}))
    await own.publish("parent", starting("total", subject={"field": "input"}))
    completed = await own.start("parent", subject[1])
    failed = await own.start("shared", SECRET, idempotency_key="victim-used_key")
    await own.emit("paid", SECRET, correlation="victim-correlation", subject=subject)
    await own.emit("paid", SECRET, idempotency_key="victim-used_key")
    assert await completed.result(30) == SECRET
    await until_settled(db)
    await invoices.change(subject, paid=True)  # A touch that got through would now end a wait.
    return invent(
        "victim",
        tmp_path,
        hook_id=(await own.hooks.get("victim-hook_key")).id,
        waiting=waiting.id,
        paused=paused.id,
        failed=failed.id,
        completed=completed.id,
        request=(await own.approvals.pending(user="victim-user"))[0].id,
        invoice=str(subject[1]),
    )


async def outcome(call, me, it):
    """Return what a call came to, as text in which no name, id or time tells the tries apart."""
    try:
        answer = call(me, it)
        answer = await answer if inspect.isawaitable(answer) else answer
        if inspect.isasyncgen(answer):
            answer = [item async for item in answer]
        if isinstance(answer, Instance):
            answer = await answer.result(30)
    # Any other error means that the entry never got as far as looking.
    except (LookupError, NotAllowed, InstanceFailed, InvalidGraph) as error:
        answer = f"{type(error).__name__}: {error}"
    text = repr(answer).replace(me.owner, "<me>")
    for name, value in sorted(asdict(it).items(), key=lambda item: -len(str(item[1]))):
        text = text.replace(str(value), f"<{name}>")
    text = text.replace(it.key[:-1], "<nearly the key>")
    return re.sub(r"[0-9a-f]{64}|[0-9a-f]{8}-[0-9a-f-]{27}", "<id>", text)


@pytest.fixture
def try_all(application, client, db, invoices, tmp_path):
    """Tries named calls through a client, fails if any learns or changes a thing, and lists the
    outcomes. Each try is made as a new owner."""

    async def try_all(calls, through):
        intruders = (through.for_owner(f"intruder-{number:03}") for number in count())
        nothing = invent("nobody", tmp_path)
        expected = [await outcome(call, next(intruders), nothing) for _, call in calls]
        it = await make_victim(client, db, invoices, tmp_path)
        # Not `completed`, which an intruder's own graph holds.
        marks = [SECRET, it.owner, it.waiting, it.paused, it.failed, it.request]
        before = await dump(db)
        for (name, call), as_if_absent in zip(calls, expected, strict=True):
            assert await outcome(call, next(intruders), it) == as_if_absent, name
            await until_settled(db)
            after = await dump(db)
            assert before - after == set(), name
            assert [row for _, row in after - before if any(m in row for m in marks)] == [], name
        return expected

    return try_all


async def test_no_call_reads_or_changes_another_owners_things(client, try_all):
    listed = {name: each if isinstance(each, list) else [each] for name, each in CALLS.items()}
    await try_all([(name, call) for name, calls in listed.items() for call in calls], client)


async def test_a_client_that_cannot_load_subjects_gets_no_further(client, url, schema, try_all):
    async def hears(me, it):
        await client.for_owner(me.owner).publish("own", listening(), subject_type="invoice")
        return await me.start("own", subject=it.subject)

    async def writes(me, it):
        write = node("a", "set_field", {"field": "subject.state", "value": "void"})
        await client.for_owner(me.owner).publish("own", chain(write), subject_type="invoice")
        return await me.start("own", subject=it.subject)

    async def reads(me, it):
        return await me.start("total", subject=it.subject)

    async with Client(url, schema=schema) as blind:
        outcomes = await try_all([(call.__name__, call) for call in (hears, writes, reads)], blind)
    assert all("subject_missing" in each for each in outcomes)
