from datetime import timedelta

import pytest

from durable import InstanceEnded, ReplayMismatch, UnknownVersion, replay
from tests.support.dumps import dump, until_settled
from tests.support.graphs import START, chain, fan_out, graph, node, ref
from tests.support.travel import book, hear, undoable
from tests.support.waiting import failure_of, until, until_cancelled, until_waiting

PRICE = node("price", "set", {"price": 10})


@pytest.fixture
def asleep(db, launch):
    """Launches a graph, and waits until nothing more happens."""

    async def asleep(graph, input=None):
        instance = await launch(graph, input)
        await until_settled(db)
        return instance

    return asleep


async def inputs(instance):
    return [run.input["what"] for run in await instance.steps() if run.type == "t.book"]


async def test_it_goes_on_with_the_new_graph_and_still_shows_what_was_sent(client, asleep, books):
    graphs = [
        chain(book("a", "a1"), hear(), book("b", "b1"), hear("again"), book("c", "c1")),
        chain(book("a", "a2"), hear(), book("b", "b2"), hear("again"), book("c", "c2")),
        chain(book("a", "a3"), hear(), book("b", "b3"), hear("again"), book("d", "d3")),
    ]
    instance = await asleep(graphs[0])
    version = await client.publish("flow", graphs[1])
    assert await instance.upgrade(version, by="operator") == "done"
    assert await instance.upgrade(2) == "unchanged"
    upgraded = (await instance.history())[-1]
    assert (upgraded.graph, upgraded.by, await instance.graph()) == (
        graphs[1],
        "operator",
        graphs[1],
    )
    await instance.signal("go")
    await until_waiting(instance, "again")
    await instance.upgrade(await client.publish("flow", graphs[2]))
    await instance.signal("go")
    assert await instance.result(30) == "d3"
    assert await inputs(instance) == await books.of(instance) == ["a1", "b2", "d3"]
    assert [replay(each, await instance.history()).output for each in graphs] == ["d3"] * 3
    with pytest.raises(InstanceEnded):
        await instance.upgrade(1)

    fork = await instance.fork("b", version=1)
    await until_waiting(fork, "again")
    assert await inputs(fork) == ["a1", "b1"]


async def test_timers_keep_their_deadlines_and_a_sleeper_is_not_woken(
    client, db, start_worker, books, skip_time
):
    await client.publish("flow", chain(node("rest", "delay", {"for": "1h"}), timeout="2h"))
    instance = await client.start("flow")
    await start_worker()
    await until_settled(db)
    due, epoch = (
        (await instance.describe()).waiting_for,
        await db.fetchval("SELECT epoch FROM queue"),
    )
    await client.publish(
        "flow", chain(node("rest", "delay", {"for": "9h"}), book("a"), timeout="1d")
    )
    await instance.upgrade(2)
    await until_settled(db)
    assert await db.fetchval("SELECT epoch FROM queue") == epoch + 1  # A claim would draw another.
    assert (await instance.describe()).waiting_for == due
    await skip_time(timedelta(minutes=61))
    assert await instance.result(30) == "a"


async def test_a_visit_that_has_begun_sends_the_same_again_under_its_key(
    client, asleep, books, skip_time
):
    books.flaky = {"old"}
    instance = await asleep(chain(book("a", "old")))
    await instance.upgrade(await client.publish("flow", chain(book("a", "new"), book("b"))))
    books.flaky = set()
    await skip_time(timedelta(hours=2))
    await instance.result(30)
    assert books.attempts[0] == books.attempts[1]
    assert await inputs(instance) == ["old", "old", "b"]


async def test_an_instance_that_lacks_a_worker_is_moved_off_its_step(
    app, client, start_worker, books
):
    app.step("t.gone", queue="nowhere")(lambda: None)
    await client.publish("flow", chain(book("a"), PRICE, node("gone", "t.gone")))
    instance = await client.start("flow")
    await client.publish("flow", chain(book("a"), node("price", "set", {"price": 12})))
    await start_worker(queues=["default"])

    async def stuck():
        return "t.gone" in ((await instance.describe()).why or "")

    await until(stuck)
    await instance.upgrade(2)
    assert await instance.result(30) == {"price": 12}
    assert [run.output for run in await instance.steps() if run.node == "price"] == [{"price": 12}]


async def test_the_past_may_gain_variables_and_compensations(client, asleep, books):
    instance = await asleep(chain(book("a"), hear()))
    await instance.upgrade(await client.publish("flow", chain(PRICE, undoable("a"), hear())))
    assert (await instance.describe()).vars == {"price": 10}
    await instance.cancel()
    await until_cancelled(instance)
    assert books.undone == ["a"]


async def test_what_was_settled_stays_final(client, asleep, books):
    instance = await asleep(chain(undoable("a"), book("b", settle=True), hear()))
    with pytest.raises(ReplayMismatch, match='node "b": it has made earlier visits final'):
        await instance.upgrade(
            await client.publish("flow", chain(undoable("a"), book("b"), hear()))
        )


async def test_it_says_where_they_part_and_changes_nothing(client, db, asleep, books, invoices):
    a, b = undoable("a"), book("b")
    timed = chain(PRICE, a, b, hear(timeout="1h"))
    timed["edges"].append({"from": "hear", "to": "done", "outcome": "timed_out"})
    timed["nodes"][-1]["config"] = {}
    instance = await asleep(timed)
    needs = {"trigger": "manual", "inputs": [{"name": "plan", "required": True}]}

    def but(*nodes, **settings):
        changed = {each["id"]: each for each in nodes}
        return timed | {
            "nodes": [changed.get(n["id"], n) for n in timed["nodes"]],
            "settings": settings,
        }

    for new, words in [
        (chain(PRICE, a, book("new"), b, hear()), 'node "b": .* run "b", .* would run "new"'),
        (chain(PRICE, a, b), 'node "hear": .* would end at "done"'),
        (chain(PRICE, a, b, node("hear", "delay", {"for": 1})), 'begun as "wait"'),
        (chain(PRICE, a, b, hear()), 'no edge for its outcome "timed_out"'),
        (but(book("a")), 'node "a": visit 1 could be compensated'),
        (but(book("b", settle=True)), 'node "a": visit 1 could be compensated'),
        (but(node("price", "set", {"price": 12})), 'node "a": .*vars.price'),
        (but(book("b", ref("input.missing"))), 'node "b": .* would compensate "a"'),
        (but(book("b", ref("now"))), 'would read now at "b"'),
        (but(node("start", "trigger", needs)), "input.plan is required"),
        (but(timeout="1h"), "settings.timeout"),
    ]:
        version = await client.publish("flow", new)
        before = await dump(db)
        with pytest.raises(ReplayMismatch, match=words):
            await instance.upgrade(version)
        with pytest.raises(ReplayMismatch, match=words):
            await instance.verify(against=new)
        assert await dump(db) == before
    with pytest.raises(ReplayMismatch, match="about invoice"):
        await instance.upgrade(await client.publish("flow", timed, subject_type="invoice"))
    with pytest.raises(UnknownVersion):
        await instance.upgrade(99)


async def test_a_failure_in_the_past_must_end_as_it_did(client, asleep, books):
    books.broken = {"a"}
    nodes = [START, book("a"), hear(), node("done", "end")]
    edges = ["start a", "a hear", "hear received done"]
    instance = await asleep(graph(nodes, edges))
    books.broken = set()
    await instance.retry()
    await until_waiting(instance)
    with pytest.raises(ReplayMismatch, match=r'fail at "a" with broken .* would run "hear"'):
        await instance.upgrade(await client.publish("flow", graph(nodes, [*edges, "a error hear"])))


async def test_a_held_instance_moves_between_two_attempts(client, launch, books):
    books.held = {"a"}
    instance = await launch(chain(book("a"), book("b", "old")))
    await until(lambda: books.attempts)
    for parts in (chain(book("new"), book("a")), chain(book("a") | {"type": "t.other"})):
        with pytest.raises(ReplayMismatch, match='node "a"'):
            await instance.upgrade(await client.publish("flow", parts))
    version = await client.publish("flow", chain(book("a", "a2"), book("b", "new")))
    assert (await instance.upgrade(version), (await instance.describe()).version) == (
        "requested",
        1,
    )
    books.go_on.set()
    assert (await instance.result(30), await inputs(instance)) == ("new", ["a", "new"])


async def test_a_request_that_the_attempt_spoils_is_refused_in_the_history(client, launch, books):
    books.held = books.broken = {"a"}
    nodes, edges = [START, book("a"), node("done", "end")], ["start a", "a done"]
    instance = await launch(graph(nodes, [*edges, "a error done"]))
    await until(lambda: books.attempts)
    assert await instance.upgrade(await client.publish("flow", graph(nodes, edges))) == "requested"
    books.go_on.set()
    await instance.result(30)
    described = await instance.describe()
    assert described.version == 1
    assert 'would fail at "a" with broken' in described.upgrade_refusal


async def test_an_inline_run_is_upgraded_while_it_waits(client, books):
    await client.publish("flow", chain(hear(), book("a", "old")))
    instance = await client.start_inline("flow")
    await until_waiting(instance)
    await instance.upgrade(await client.publish("flow", chain(hear(), book("a", "new"))))

    async def moved():
        return (await instance.describe()).version == 2

    await until(moved)
    await instance.signal("go")
    assert await instance.result(30) == "new"


async def test_a_pause_and_a_delay_outlast_an_upgrade(client, db, start_worker, books, skip_time):
    await client.publish("flow", chain(book("a", "old")))
    paused, delayed = await client.start("flow"), await client.start("flow", delay="1h")
    await paused.pause()
    await client.publish("flow", chain(book("b", "new")))
    assert [await paused.upgrade(2), await delayed.upgrade(2)] == ["done", "done"]
    await start_worker()
    await until(lambda: db.fetchval("SELECT count(*) = 0 FROM queue WHERE ready_at IS NOT NULL"))
    assert books.attempts == []
    await paused.resume()
    await skip_time(timedelta(hours=2))
    assert [await paused.result(30), await delayed.result(30)] == ["new", "new"]


async def test_a_waiting_visit_gains_an_escalation(app, client, asleep, skip_time):
    sent = []

    @app.notifier
    async def notifier(notification):
        sent.append(notification)

    instance = await asleep(chain(hear()))
    nudge = {"type": "notify", "notification": "late", "recipients": [{"kind": "user", "id": "u1"}]}
    late = hear() | {"escalations": [{"after": "1h", "actions": [nudge]}]}
    await instance.upgrade(await client.publish("flow", chain(late)))
    await skip_time(timedelta(hours=2))
    await until(lambda: sent)


async def test_a_fans_items_stay_on_their_version_unless_each_is_moved(client, asleep, books):
    def mapping(label, *after):
        inner = chain(hear(), book("item", label))
        each = node("each", "map", {"items": [1, 2, 3], "graph": inner, "concurrency": 1})
        return chain(each, *after, output=ref("steps.each.output.results"))

    parent = await asleep(mapping("old"))
    await parent.upgrade(await client.publish("flow", mapping("new", book("after"))))
    moved = await client.upgrade_many(2, definition="flow/each")
    await parent.signal("go")
    assert (moved.done, await parent.result(30)) == (1, ["new", "old", "old"])
    assert await books.of(parent) == ["after"]


async def test_branches_must_keep_their_names(client, asleep):
    waits = chain(hear())
    parent = await asleep(chain(fan_out("fan", x=waits, y=waits)))
    version = await client.publish("flow", chain(fan_out("fan", x=waits, z=waits)))
    with pytest.raises(ReplayMismatch, match=r'planned \("x", "y"\)'):
        await parent.upgrade(version)
    result = await client.upgrade_many(2, definition="flow/fan.y")
    assert ['"fan.y", which is gone' in why for why in result.refusals.values()] == [True]


async def test_a_long_saga_is_undone_after_an_upgrade(client, asleep, books):
    def saga(*last):
        nodes = [START, node("loop", "loop", {"max": 40}), undoable("a"), hear(), *last]
        edges = ["start loop", "loop continue a", "a loop", "loop exhausted hear"]
        return graph(nodes, [*edges, "hear received done"])

    instance = await asleep(saga(node("done", "end")))
    await instance.upgrade(
        await client.publish("flow", saga(node("done", "end", {"status": "failed"})))
    )
    await instance.signal("go")
    await failure_of(instance)
    assert books.undone == ["a"] * 40
