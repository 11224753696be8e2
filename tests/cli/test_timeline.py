import re
from datetime import timedelta

from durable import Fail
from tests.support.approvals import request_of, users
from tests.support.dumps import until_settled
from tests.support.graphs import START, chain, graph, node, ref
from tests.support.waiting import failure_of, until, until_cancelled, until_waiting


def assert_rows(shown, *patterns):
    """Each pattern matches a line after the one before."""
    lines = iter(re.sub(" +", " ", line) for line in shown.splitlines())
    for pattern in patterns:
        assert any(re.search(pattern, line) for line in lines), f"{pattern}\n{shown}"


async def test_the_timeline_tells_all_that_happened_in_order(
    durable, app, client, db, launch, skip_time
):
    sent, tries = [], []
    app.notifier(sent.append)
    app.step("t.refund")(lambda: None)

    @app.step("t.charge")
    async def charge():
        if not tries:
            tries.append(1)
            raise Fail("declined", "No funds.")

    remind = {"type": "notify", "notification": "late", "recipients": users("u1")}
    levels = [{"after": "1h", "actions": [remind, {"type": "reassign", "to": users("u2")}]}]
    nodes = [
        START,
        node("charge", "t.charge", compensate={"type": "t.refund"}),
        node("paid", "wait", {"event": "paid", "correlation": "A1"}),
        node("sign", "approval", {"title": "A desk", "approvers": users("u1")}, escalations=levels),
        node("each", "map", {"items": [1, 2], "graph": chain(node("a", "set"), output=1)}),
        node("nap", "delay", {"for": "30d"}),
        node("done", "end"),
    ]
    edges = ["start charge", "charge paid", "paid received sign", "sign approved each"]
    instance = await launch(graph(nodes, [*edges, "sign rejected done", "each nap", "nap done"]))
    await failure_of(instance)
    await instance.retry(by="u7")
    await until_waiting(instance, "paid")
    await until_settled(db)
    await instance.pause(by="u8")
    await instance.resume(by="u8")
    await client.emit("paid", {"n": 1}, correlation="A1", by="u5")
    await until_waiting(instance, "sign")
    await skip_time(timedelta(hours=1))
    await until(lambda: client.approvals.pending(user="u2"))
    request = await request_of(client, instance)
    await client.approvals.decide(request.id, user="u2", approve=True, comment="Fine.")
    await until_waiting(instance, "nap")
    await instance.cancel("Too slow.", by="u9")
    await until_cancelled(instance)

    shown = (await durable("show", instance.id)).out
    assert_rows(
        shown,
        r"charge 1 failed \S+ declined: No funds\.",
        'retried by "u7"',
        "charge 2 completed",
        'paid waits for the event "paid" with correlation "A1"',
        'paused by "u8"',
        'resumed by "u8"',
        r'paid woken by an event, as "received": \{"n": 1\}, sent by "u5"',
        "paid 1 completed",
        'sign requested "A desk" from "u1"',
        "sign escalated to level 1",
        r"sign \(escalation\) 1 completed \S+ notify",
        'sign reassigned to "u2"',
        r'sign approved by "u2": Fine\.',
        "sign 1 completed 1h.* approved",
        "each woken by its children",
        "nap waits for its timer at 2",
        r'cancel by "u9": Too slow\.',
        r"charge \(undo\) 1 completed \S+ t\.refund",
        "Children",
        "flow/each v1 completed",
    )
    child, _ = (await durable("list", "--parent", instance.id, "--json")).json
    assert_rows((await durable("show", child["id"])).out, f"Parent {instance.id}")


async def test_restarts_upgrades_and_forks_are_told(durable, client, launch):
    nodes = [
        START,
        node("go", "wait", {"event": "go"}),
        node("again", "end", {"restart": {"input": 2}}),
    ]
    edges = ["start go", "go received again"]
    instance = await launch(graph(nodes, edges), 1)
    await instance.signal("go")

    async def restarted():
        described = await instance.describe()
        return described.input == 2 and described.status == "waiting"

    await until(restarted)
    await client.publish("flow", graph(nodes, edges, timezone="Europe/Vienna"))
    fork = await instance.fork("go", by="u1")
    await instance.upgrade(2, by="u2")

    async def upgraded():
        return (await instance.describe()).version == 2

    await until(upgraded)
    shown = (await durable("show", instance.id)).out
    assert_rows(shown, "restarted into life 2", 'upgraded from v1 to v2 by "u2"')
    assert_rows((await durable("show", fork.id)).out, f'forked from {instance.id} onto v1 by "u1"')


async def test_a_long_timeline_and_many_children_are_cut_short(durable, launch):
    each = node("each", "map", {"items": ref("input"), "graph": chain(node("a", "set"), output=1)})
    nodes = [START, each, node("loop", "loop", {"max": 1_000}), node("done", "end")]
    edges = ["start each", "each loop", "loop continue loop", "loop exhausted done"]
    instance = await launch(graph(nodes, edges), list(range(11)))
    await instance.result(30)

    shown = (await durable("show", instance.id, "--limit", 20)).out
    assert len(shown.splitlines()) < 50
    assert_rows(shown, "start 1", "986 more rows", "loop #1001", "done 1", "durable list --parent")
    assert "more rows" not in (await durable("show", instance.id, "--limit", 10**30)).out
    assert "at least 1" in (await durable("show", instance.id, "--limit", 0)).err
