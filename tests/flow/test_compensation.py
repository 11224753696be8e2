import asyncio

import pytest

from durable import Client, Done, Fail, InstanceCancelled, NotRetryable, Wait, limits
from tests.support.graphs import START, chain, fan_out, graph, node, ref
from tests.support.waiting import failure_of, until, until_cancelled, until_waiting

BREAKS = node("breaks", "t.do", {"fail": True})
HEAR = node("hear", "wait", {"event": "go"})


@pytest.fixture
def log(app):
    """Lists what was undone. Undoing a name in `log.stuck` fails."""

    class Log(list):
        stuck = ()

    undone = Log()

    @app.step("t.do")
    async def do(ctx, config: dict):
        async def book(db):
            return 1

        if config.get("once"):
            await ctx.once("book", book)
        if config.get("fail"):
            raise Fail("broken", "It broke.")
        return f"{ctx.node}{ctx.visit}"

    @app.step("t.refund")
    async def refund(ctx, config: dict):
        if config["what"] in undone.stuck:
            raise Fail("stuck", "It will not go back.")
        undone.append(config["what"])

    @app.step("t.undo")
    async def undo(ctx, config: dict):
        assert ctx.idempotency_key == f"{ctx.original_key}:compensate"
        await refund(ctx, config)

    return undone


def undoable(id, config=None, type="t.do", on=None, **keys):
    undo = {"type": "t.undo", "config": {"what": ref(f"steps.{id}.output", default=f"{id}?")}}
    return node(id, type, config, compensate=undo | ({"on": on} if on else {}), **keys)


def looping(passes, *body):
    nodes = [START, node("loop", "loop", {"max": passes}), *body, BREAKS, node("done", "end")]
    ids = [each["id"] for each in body]
    edges = [
        f"{a['id']} {'received' if a['type'] == 'wait' else 'next'} {b}"
        for a, b in zip(body, [*ids[1:], "loop"], strict=True)
    ]
    return graph(
        nodes,
        ["start loop", f"loop continue {ids[0]}", *edges, "loop exhausted breaks", "breaks done"],
    )


async def test_a_failure_undoes_the_visits_in_reverse_and_cannot_then_be_retried(launch, log):
    instance = await launch(chain(undoable("a"), undoable("b"), BREAKS))
    failed = await failure_of(instance)
    assert (failed.code, failed.node, log) == ("broken", "breaks", ["b1", "a1"])
    steps = [(s.node, s.type, s.input) for s in await instance.steps() if s.phase == "compensate"]
    assert steps == [("b", "t.undo", {"what": "b1"}), ("a", "t.undo", {"what": "a1"})]
    with pytest.raises(NotRetryable, match="compensated"):
        await instance.retry()


@pytest.mark.parametrize(("stop", "undone"), [("cancel", ["a1"]), ("terminate", [])])
async def test_cancel_compensates_and_terminate_does_not(launch, log, stop, undone):
    instance = await launch(chain(undoable("a"), HEAR))
    await until_waiting(instance)
    await getattr(instance, stop)()
    await until_cancelled(instance)
    assert log == undone


@pytest.mark.parametrize("passes", [3, 150])
async def test_each_pass_of_a_loop_is_undone_with_its_own_output(db, launch, log, passes):
    instance = await launch(looping(passes, undoable("a"), node("rest", "delay", {"for": 0.001})))
    await failure_of(instance)
    assert log == [f"a{n}" for n in range(passes, 0, -1)]


async def test_a_snapshot_does_not_grow_with_the_visits_to_undo(db, launch, log):
    saga = looping(300, undoable("a"))
    saga["nodes"][-2] = HEAR | {"id": "breaks"}
    saga["edges"][-1]["outcome"] = "received"
    instance = await launch(saga)
    await until_waiting(instance)
    assert await db.fetchval("SELECT length(state) FROM snapshots") < 2_000
    log.stuck = ["a100"]
    await instance.cancel()
    await failure_of(instance)
    log.stuck = []
    await instance.retry()
    await until_cancelled(instance)
    assert log == [f"a{n}" for n in range(300, 0, -1)]


async def test_a_compensation_reads_vars_as_they_were(launch, log):
    remember = node("note", "set", {"n": ref("steps.loop.output.iteration")})
    step = node("a", "t.do", compensate={"type": "t.undo", "config": {"what": ref("vars.n")}})
    await failure_of(await launch(looping(2, remember, step)))
    assert log == [2, 1]


@pytest.mark.parametrize(
    ("config", "on", "undone"),
    [({}, None, []), ({}, ["next", "error"], ["a?"]), ({"once": True}, None, ["a?"])],
)
async def test_a_failed_visit_is_undone_if_asked_or_if_it_committed(
    launch, log, config, on, undone
):
    await failure_of(await launch(chain(undoable("a", {"fail": True, **config}, on=on))))
    assert log == undone


async def test_a_cancel_hook_that_fails_does_not_cost_the_compensation(app, launch, log):
    @app.step_types["t.do"].cancel
    async def refuse(ctx):
        raise Fail("no")

    await failure_of(await launch(chain(undoable("a", {"fail": True, "once": True}))))
    assert log == ["a?"]


async def test_only_the_listed_outcomes_are_undone(app, launch, log):
    @app.step("t.pay", outcomes=["paid", "declined"])
    async def pay(ctx, config: dict):
        return Done(config["is"], ctx.node)

    pays = [undoable(id, {"is": id}, "t.pay", ["paid"]) for id in ("paid", "declined")]
    edges = [f"paid {o} declined" for o in ("paid", "declined")]
    edges += [f"declined {o} lost" for o in ("paid", "declined")]
    lost = node("lost", "end", {"status": "failed"})
    instance = await launch(graph([START, *pays, lost], ["start paid", *edges]))
    assert ((await failure_of(instance)).code, log) == ("ended_by_graph", ["paid"])
    assert [s.node for s in await instance.steps()] == ["start", "paid", "declined", "lost", "paid"]


async def test_settle_makes_earlier_visits_final(launch, log):
    await failure_of(await launch(chain(undoable("a"), undoable("b", settle=True), BREAKS)))
    assert log == ["b1"]


async def test_a_compensation_that_fails_is_shown_and_goes_on_when_retried(launch, log):
    log.stuck = ["b1"]
    instance = await launch(chain(undoable("a"), undoable("b"), undoable("c"), BREAKS))
    failed = await failure_of(instance)
    assert (failed.code, failed.node, log) == ("compensation_failed", "b", ["c1"])
    assert (failed.details["error"]["code"], failed.details["cause"]["code"]) == ("stuck", "broken")
    log.stuck = []
    await instance.retry()
    assert ((await failure_of(instance)).code, log) == ("broken", ["c1", "b1", "a1"])


async def test_a_cancelled_instance_cannot_be_paused_while_its_compensation_is_retried(
    env, client, launch, log
):
    log.stuck = ["a1"]
    instance = await launch(chain(undoable("a"), HEAR))
    await env.run_until_idle()
    await instance.cancel()
    await env.assert_status(instance, "failed")
    log.stuck = []
    await instance.retry()

    assert await instance.pause() is False
    assert await client.instances(status="paused") == []
    await env.assert_status(instance, "cancelled")


async def test_a_compensation_may_wait_and_a_cancel_does_not_cut_it_short(app, launch, log):
    @app.step("t.await_refund")
    async def refund(ctx):
        return Wait(event="refunded")

    @refund.resume
    async def refunded(ctx, signal):
        log.append(signal.payload)

    step = node("b", "t.do", compensate={"type": "t.await_refund"})
    instance = await launch(chain(undoable("a"), step, BREAKS))
    await until_waiting(instance, "b")
    await instance.cancel()
    await instance.signal("refunded", "money")
    assert ((await failure_of(instance)).code, log) == ("broken", ["money", "a1"])


async def test_a_result_that_arrives_despite_a_cancel_is_undone(app, launch, log):
    began = asyncio.Event()

    @app.step("t.stubborn")
    async def stubborn(ctx):
        began.set()
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            return "anyway"

    instance = await launch(chain(undoable("a", type="t.stubborn"), HEAR))
    await began.wait()
    await instance.cancel()
    await until_cancelled(instance)
    assert log == ["anyway"]


async def test_children_are_undone_before_what_came_before_them(client, launch, log):
    books = fan_out(
        "book",
        done=chain(undoable("flight")),
        waiting=chain(undoable("car"), node("hear", "wait", {"event": "never"})),
        failing=chain(undoable("hotel"), HEAR, BREAKS),
    )
    instance = await launch(chain(undoable("pay"), books))
    await until(lambda: client.instances(status="completed"))
    await until(lambda: client.instances(definition="flow/book.waiting", status="waiting"))
    await instance.signal("go")
    assert (await failure_of(instance)).code == "broken"
    assert log == ["hotel1", "car1", "flight1", "pay1"]


async def test_completed_children_are_undone_last_first_through_every_level(client, launch, log):
    undo = {"type": "t.undo", "config": {"what": ref("input.item")}}
    each = {
        "items": [1, 2, 3],
        "concurrency": 1,
        "graph": chain(node("a", "t.do", compensate=undo)),
    }
    await client.publish("child", chain(node("each", "map", each)))
    child = node("child", "start_workflow", {"definition": "child", "wait": True})
    edges = ["start child", "child completed breaks", "child failed done", "breaks done"]
    log.stuck = [2]
    instance = await launch(graph([START, child, BREAKS, node("done", "end")], edges))
    assert ((await failure_of(instance)).code, log) == ("compensation_failed", [3, 1])
    log.stuck = []
    await instance.retry()
    assert ((await failure_of(instance)).code, log) == ("broken", [3, 1, 2])
    assert {each.status for each in await client.instances() if each.parent_id} == {"cancelled"}


async def test_a_fans_own_compensation_stands_in_for_its_childrens(launch, log):
    undo = {"type": "t.undo", "config": {"what": "all"}}
    books = fan_out("book", a=chain(undoable("a"))) | {"compensate": undo}
    await failure_of(await launch(chain(books, BREAKS)))
    assert log == ["all"]


@pytest.mark.parametrize(("on", "undone"), [(None, ["a1"]), (["next", "error"], ["each?"])])
async def test_a_fan_that_fails_has_its_children_undone_unless_on_has_error(
    launch, log, on, undone
):
    inner = chain(node("check", "t.do", {"fail": ref("input.item")}), undoable("a"))
    config = {"items": [False, True], "graph": inner, "concurrency": 1}
    await failure_of(await launch(chain(undoable("each", config, "map", on))))
    assert log == undone


@pytest.mark.parametrize(
    ("type", "config", "outcomes"),
    [
        ("approval", {"approvers": [{"kind": "user", "id": "u1"}]}, ["approved", "rejected"]),
        ("start_workflow", {"definition": "child", "wait": True}, ["completed", "failed"]),
        ("parallel", {"branches": {"only": {"definition": "child"}}}, ["next"]),
    ],
)
async def test_a_built_in_that_is_cancelled_as_it_waits_is_not_undone(
    client, launch, log, type, config, outcomes
):
    await client.publish("child", chain(HEAR))
    nodes = [START, undoable("a"), undoable("it", config, type, outcomes[:1]), node("done", "end")]
    instance = await launch(
        graph(nodes, ["start a", "a it", *(f"it {each} done" for each in outcomes)])
    )
    await until_waiting(instance, "it")
    await instance.cancel()
    await until_cancelled(instance)
    assert log == ["a1"]


async def test_a_loser_of_a_race_is_undone_even_if_it_completed(launch, log):
    instance = await launch(
        chain(fan_out("race", "any", a=chain(undoable("a")), b=chain(undoable("b"))))
    )
    winner = (await instance.result(30))["winner"]
    assert log == ["b1" if winner == "a" else "a1"]


async def test_a_race_fails_if_its_loser_cannot_be_undone(client, launch, log):
    log.stuck = ["slow1"]
    quick = chain(undoable("quick"), HEAR)
    slow = chain(undoable("slow"), node("never", "wait", {"event": "never"}))
    instance = await launch(chain(fan_out("race", "any", quick=quick, slow=slow)))
    await until(lambda: client.instances(parent=instance.id, node="never"))
    await instance.signal("go")
    assert (await failure_of(instance)).code == "compensation_failed"
    log.stuck = []
    await instance.retry()
    assert (await failure_of(instance)).code == "compensation_failed"
    assert sorted(log) == ["quick1", "slow1"]


STUCK = chain(undoable("slow"), node("never", "wait", {"event": "never"}))
FAILS = chain(HEAR, BREAKS)


def caught(fan):
    """A graph that returns the error of this node."""
    ends = [node("done", "end"), node("caught", "end", {"output": ref("steps.fan.error")})]
    return graph([START, fan, *ends], ["start fan", "fan done", "fan error caught"])


async def with_a_stuck_child(client, launch, log, flow):
    log.stuck = ["slow1"]
    instance = await launch(flow)
    (child,) = await until(lambda: client.instances(parent=instance.id, node="never"))
    await instance.signal("go")
    return instance, child.id


def first_fails():
    first = node("first", "condition", {"when": {"field": "input.index", "op": "lt", "value": 1}})
    nodes = [START, first, HEAR, BREAKS, *STUCK["nodes"][1:]]
    edges = ["start first", "first true hear", "hear received breaks", "breaks slow"]
    return graph(nodes, [*edges, "first false slow", "slow never", "never received done"])


@pytest.mark.parametrize(
    "fan",
    [
        fan_out("fan", a=FAILS, b=STUCK),
        fan_out("fan", "any", a=FAILS, b=chain(undoable("slow"), HEAR | {"id": "never"}, BREAKS)),
        node("fan", "map", {"items": [0, 1], "graph": first_fails()}),
    ],
    ids=["all", "any", "map"],
)
async def test_an_error_edge_is_told_that_a_sibling_was_not_undone(client, launch, log, fan):
    instance, child = await with_a_stuck_child(client, launch, log, caught(fan))
    error = await instance.result(30)
    assert error["code"] == "compensation_failed"
    assert (error["details"]["instance"], error["details"]["cause"]["code"]) == (child, "broken")


async def test_results_past_the_limit_do_not_hide_a_sibling_that_was_not_undone(
    client, launch, log, monkeypatch
):
    monkeypatch.setattr(limits, "MAP_RESULT_BYTES", 100)
    flow = caught(fan_out("fan", a=chain(HEAR, output="x" * 1_000), b=STUCK))
    instance, _ = await with_a_stuck_child(client, launch, log, flow)
    error = await instance.result(30)
    assert error["code"] == "compensation_failed"
    assert error["details"]["cause"]["code"] == "payload_too_large"


async def test_a_fans_own_compensation_does_not_hide_a_sibling_that_was_not_undone(
    client, launch, log
):
    undo = {"type": "t.undo", "config": {"what": "all"}, "on": ["error"]}
    flow = chain(fan_out("fan", a=FAILS, b=STUCK) | {"compensate": undo})
    instance, _ = await with_a_stuck_child(client, launch, log, flow)
    assert ((await failure_of(instance)).code, log) == ("compensation_failed", ["all"])


async def test_a_parent_that_undoes_a_stuck_sibling_ends_as_it_first_would_have(
    client, launch, log
):
    flow = chain(fan_out("fan", a=FAILS, b=STUCK))
    instance, _ = await with_a_stuck_child(client, launch, log, flow)
    assert (await failure_of(instance)).code == "compensation_failed"
    log.stuck = []
    await instance.retry()
    assert ((await failure_of(instance)).code, log) == ("broken", ["slow1"])


async def test_children_with_nothing_to_undo_leave_their_parent_retryable(launch, log):
    instance = await launch(chain(fan_out("both", a=chain(node("a", "t.do"))), BREAKS))
    await failure_of(instance)
    await instance.retry()
    await failure_of(instance)
    assert [s.attempt for s in await instance.steps() if s.node == "breaks"] == [1, 2]


REFUND = {"type": "start_workflow", "config": {"definition": "refund", "wait": True}}


async def test_a_fan_is_undone_by_a_workflow_that_it_waits_for(client, launch, log):
    await client.publish("refund", chain(node("undo", "t.refund", {"what": "all"})))
    books = fan_out("book", a=chain(node("a", "t.do"))) | {"compensate": REFUND}
    assert (await failure_of(await launch(chain(books, BREAKS)))).code == "broken"
    assert log == ["all"]


async def test_a_retry_reaches_the_failed_child_of_a_compensation(client, launch, log):
    await client.publish("refund", chain(node("undo", "t.refund", {"what": "all"})))
    log.stuck = ["all"]
    instance = await launch(chain(node("a", "t.do", compensate=REFUND), BREAKS))
    await failure_of(instance)
    await instance.retry()
    assert (await failure_of(instance)).code == "compensation_failed"
    log.stuck = []
    await instance.retry()
    assert ((await failure_of(instance)).code, log) == ("broken", ["all"])
    assert len(await client.instances(definition="refund")) == 1


async def test_an_inline_run_undoes_the_children_of_an_earlier_process(
    app, client, url, schema, log
):
    nested = fan_out("first", x=chain(fan_out("inner", y=chain(undoable("a")))))
    await client.publish("flow", chain(nested, fan_out("last", z=chain(undoable("b"))), HEAR))
    async with Client(url, app=app, schema=schema) as earlier:
        running = asyncio.create_task(earlier.run("flow", inline=True, idempotency_key="k"))
        (found,) = await until(lambda: client.instances(definition="flow"))
        await until_waiting(instance := client.instance(found.id), "hear")
    await asyncio.gather(running, return_exceptions=True)
    await instance.cancel()
    with pytest.raises(InstanceCancelled):
        await client.run("flow", inline=True, idempotency_key="k", timeout=30)
    assert log == ["b1", "a1"]
