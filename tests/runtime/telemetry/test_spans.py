from datetime import timedelta

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from durable import Client, InvalidInput, replay
from durable.runtime.telemetry import tracing
from tests.support.approvals import asks, request_of, users
from tests.support.graphs import START, chain, fan_out, graph, node, ref, triggered
from tests.support.receiver import Receiver
from tests.support.telemetry import SECRET
from tests.support.waiting import failure_of, until, until_waiting

DO = node("do", "t.do")
HEAR = node("hear", "wait", {"event": "go"})
HOUR = 3_600 * 10**9


def under_start(*names, key="flow"):
    return [f"start {key}", *(f"start {key} > {name}" for name in names)]


def duration(span):
    return span.end_time - span.start_time


async def test_attempts_hold_their_handlers_spans_and_errors_without_their_text(
    app, launch, traces
):
    @app.step("t.pay", retry={"backoff": [0]})
    async def pay(ctx, config: dict):
        async def book(db):
            with traces.tracer.start_as_current_span("insert"):
                return SECRET

        async def breaks(db):
            raise KeyError(SECRET)

        await ctx.once("book", book)
        if ctx.attempt == 1:
            await ctx.once("post", breaks)

    instance = await launch(chain(node("pay", "t.pay", {"card": ref("input")})), SECRET)
    summary = await traces.ended("run flow")

    assert traces.tree() == sorted(
        [
            *under_start("step pay !exception", "step pay", "run flow"),
            *["step pay > once book"] * 2,
            "step pay > once post !exception",
            "once book > insert",
        ]
    )
    first, second = (span.attributes for span in traces.named("step pay"))
    assert first == {
        "durable.definition": "flow",
        "durable.version": 1,
        "durable.instance.id": instance.id,
        "durable.node": "pay",
        "durable.visit": 1,
        "durable.attempt": 1,
        "durable.step.type": "t.pay",
        "error.type": "exception",
        "exception.type": "KeyError",
    }
    assert (second["durable.attempt"], second["durable.outcome"]) == (2, "next")
    recalled = [span.attributes.get("durable.once.recalled") for span in traces.named("once book")]
    assert recalled == [None, True]
    assert (await instance.describe()).trace_id == f"{summary.context.trace_id:032x}"


async def test_a_step_that_fails_before_any_handler_has_a_span(launch, traces):
    await launch(chain(node("nap", "delay", {"until": ref("input")})), SECRET)
    await traces.ended("run flow")
    assert traces.tree() == sorted(
        under_start("step nap !invalid_config", "run flow !invalid_config")
    )


async def test_a_delay_spans_its_whole_time_and_so_does_the_summary(
    client, start_worker, traces, skip_time
):
    await client.publish("flow", chain(node("nap", "delay", {"for": "2h"})))
    await start_worker()
    instance = await client.start("flow", delay="1h")
    await skip_time(timedelta(hours=1))
    await until_waiting(instance, "nap")
    await traces.ended("delay flow")
    await skip_time(timedelta(hours=2))
    await traces.ended("run flow")

    hours = [round(duration(traces.one(name)) / HOUR) for name in ("delay flow", "wait nap")]
    assert hours == [1, 2]
    assert duration(traces.one("run flow")) >= 3 * HOUR
    assert traces.one("wait nap").attributes["durable.wait.ended_by"] == "timer"


@pytest.mark.parametrize("how", ["signal", "emit", "decision"])
async def test_a_wait_is_linked_to_whoever_ended_it(client, launch, traces, how):
    instance = await launch(asks("u1") if how == "decision" else chain(HEAR))
    await until_waiting(instance)
    with traces.tracer.start_as_current_span("request") as sender:
        if how == "decision":
            request = await request_of(client, instance)
            await client.approvals.decide(request.id, user="u1", approve=True, comment=SECRET)
        else:
            await (instance.signal if how == "signal" else client.emit)("go", SECRET)
    await traces.ended("run flow")

    wait = traces.one("wait sign" if how == "decision" else "wait hear")
    assert [link.context.span_id for link in wait.links] == [sender.get_span_context().span_id]
    assert wait.context.trace_id != sender.get_span_context().trace_id


async def test_a_wait_stays_one_span_through_an_escalation_and_ends_at_a_cancel(
    launch, traces, skip_time
):
    level = {"after": "1h", "actions": [{"type": "reassign", "to": users("u2")}]}
    instance = await launch(chain(node("ask", "t.ticket", escalations=[level])))
    await until_waiting(instance)
    await skip_time(timedelta(hours=1))
    action = await traces.ended("escalate ask")
    await instance.cancel(SECRET)
    summary = await traces.ended("run flow")

    names = "step ask", "escalation ask", "escalate ask", "wait ask", "cancel ask", "run flow"
    assert traces.tree() == sorted(under_start(*names))
    assert action.attributes["durable.escalation.level"] == 1
    assert duration(traces.one("wait ask")) >= HOUR
    assert traces.one("wait ask").attributes["durable.wait.ended_by"] == "cancelled"
    assert summary.attributes["durable.status"] == "cancelled"


async def test_a_compensation_has_its_span(launch, traces):
    undoable = node("do", "t.do", compensate={"type": "t.do"})
    await launch(chain(undoable, node("pay", "t.do", {"fails": 1})))
    await traces.ended("run flow")
    assert traces.tree() == sorted(
        under_start("step do", "step pay !declined", "compensate do", "run flow !declined")
    )


async def test_each_child_has_a_start_and_a_summary_under_its_parents_step(client, launch, traces):
    await client.publish("kid", chain(DO))
    send = node("send", "start_workflow", {"definition": "kid"})
    each = node("each", "map", {"items": [1, 2], "graph": chain(DO)})
    edges = ["start send", "send started each", "each done"]
    await launch(graph([START, send, each, node("done", "end")], edges))
    await traces.ended("run flow")
    await traces.ended("run kid")

    assert traces.tree() == sorted(
        [
            *under_start("step send", "step each", "wait each", "resume each", "run flow"),
            "step send > start kid",
            *under_start("step do", "run kid", key="kid")[1:],
            *["step each > start flow/each"] * 2,
            *under_start("step do", "run flow/each", key="flow/each")[1:] * 2,
        ]
    )


async def test_a_triggered_instance_hangs_under_the_emitter(client, start_worker, traces):
    await client.publish("flow", triggered({"trigger": "event", "event": "paid"}))
    await start_worker()
    with traces.tracer.start_as_current_span("request"):
        await client.emit("paid", SECRET)
    await traces.ended("run flow")
    assert traces.tree() == ["request", "request > start flow", "start flow > run flow"]


async def test_a_start_that_creates_nothing_leaves_no_span(client, db, start_worker, traces):
    await client.publish(
        "flow", triggered({"trigger": "manual", "inputs": [{"name": "n", "type": "integer"}]})
    )
    with pytest.raises(InvalidInput):
        await client.start("flow", {"n": "many"})
    await db.execute("BEGIN")
    await client.start("flow", {"n": 1}, conn=db)
    await db.execute("ROLLBACK")
    for _ in range(2):
        await client.start("flow", {"n": 1}, idempotency_key="k")
    await start_worker()
    await traces.ended("run flow")
    assert traces.tree() == under_start("run flow")


async def test_a_takeover_repeats_no_span(launch, traces, held, take_back):
    instance = await launch(chain(DO, HEAR, node("pack", "t.hold")))
    await instance.signal("go")
    released = await held.get()
    await take_back()
    released.set()
    await traces.ended("run flow")
    await traces.ended("step pack", 2)

    lost = "step pack !lease_lost", "lost pack !lease_lost"
    assert traces.tree() == sorted(
        under_start("step do", "wait hear", *lost, "step pack", "run flow")
    )


async def test_a_wait_whose_end_was_not_committed_is_reported_once(
    client, db, launch, traces, take_back
):
    instance = await launch(chain(HEAR, DO))
    await until_waiting(instance)
    await db.execute(
        "CREATE SEQUENCE refused_commits; CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql"
        " SET search_path FROM CURRENT AS $$ BEGIN"
        " IF nextval('refused_commits') = 1 THEN RAISE 'refused'; END IF; RETURN NEW; END $$;"
        "CREATE TRIGGER refuse BEFORE INSERT ON consumptions FOR EACH ROW EXECUTE FUNCTION refuse()"
    )
    await instance.signal("go")
    await until(lambda: db.fetchval("SELECT is_called FROM refused_commits"))
    await take_back()
    await traces.ended("run flow")
    assert traces.tree() == sorted(under_start("wait hear", "step do", "run flow"))


async def test_an_ending_that_a_cancel_overtakes_has_one_summary(launch, traces, held, db):
    await launch(chain(node("pack", "t.hold")))
    released = await held.get()
    await db.execute("""UPDATE queue SET mail = mail + 1, cancellation = '{"reason": null}'""")
    released.set()
    await traces.ended("run flow")
    assert traces.one("run flow").attributes["durable.status"] == "cancelled"


async def test_a_worker_reports_what_another_process_terminates(url, schema, launch, traces):
    instance = await launch(chain(HEAR))
    await until_waiting(instance)
    async with Client(url, schema=schema) as operator:
        await operator.instance(instance.id).terminate()
    summary = await traces.ended("run flow")

    assert traces.tree() == under_start("run flow", "wait hear")
    assert summary.attributes["durable.status"] == "terminated"
    assert traces.one("wait hear").attributes["durable.wait.ended_by"] == "terminated"


async def test_a_retried_instance_gets_a_summary_for_each_ending(launch, traces):
    instance = await launch(chain(node("pay", "t.do", {"fails": 1})))
    await failure_of(instance)
    await instance.retry()
    await traces.ended("run flow", 2)

    failed, completed = traces.named("run flow")
    assert [s.attributes.get("durable.retried") for s in (failed, completed)] == [None, True]
    assert (failed.status.description, completed.status.description) == ("declined", None)
    assert completed.start_time == failed.start_time


async def test_a_child_that_is_recalled_in_vain_has_no_second_summary(launch, traces):
    gives_up = graph([START, node("no", "end", {"status": "failed"})], ["start no"])
    instance = await launch(chain(fan_out("both", a=gives_up)))
    await failure_of(instance)
    await instance.retry()
    await traces.ended("run flow", 2)
    assert len(traces.named("run flow/both.a")) == 1


async def test_the_summary_of_a_restarted_instance_covers_every_round(launch, traces):
    nodes = [
        START,
        node("first", "condition", {"when": {"field": "input", "op": "equals", "value": 1}}),
        node("again", "end", {"restart": {"input": 2}}),
        node("done", "end"),
    ]
    await launch(graph(nodes, ["start first", "first true again", "first false done"]), 1)
    summary = await traces.ended("run flow")

    assert traces.tree() == under_start("restart flow", "run flow")
    assert summary.start_time == traces.one("restart flow").start_time
    assert summary.attributes["durable.restarts"] == 1


async def test_a_fork_has_a_trace_of_its_own_without_what_it_inherits(launch, traces):
    original = await launch(chain(DO, node("again", "t.do")))
    await traces.ended("run flow")
    traces.clear()
    fork = await original.fork("again")
    await traces.ended("run flow")

    assert traces.tree() == under_start("run flow", "step again")
    assert (await fork.describe()).trace_id != (await original.describe()).trace_id


async def test_reading_and_replaying_a_history_emits_nothing(launch, traces):
    instance = await launch(flow := chain(DO, HEAR))
    await instance.signal("go")
    await traces.ended("run flow")
    before = traces.tree()

    assert replay(flow, await instance.history()).status == (await instance.describe()).status
    assert len(await instance.steps()) == 4
    assert traces.tree() == before


async def test_an_instance_that_is_sampled_out_stays_so(app, client, start_worker, traces):
    @app.step("t.look")
    async def look(ctx):
        return tracing.current_context()

    await client.publish("flow", chain(HEAR, node("look", "t.look")))
    with tracing.under(f"00-{'a' * 32}-{'b' * 16}-00"):
        instance = await client.start("flow")
    tracing.tracer().sampler = ALWAYS_ON
    await start_worker()
    await instance.signal("go")

    _, trace_id, _, flags = (await instance.result(30)).split("-")
    assert (trace_id, flags) == ("a" * 32, "00")
    assert traces.tree() == []


async def test_an_inline_run_is_traced_under_its_own_caller(client, traces):
    await client.publish("flow", chain(DO))
    for name in ("first", "second"):
        with traces.tracer.start_as_current_span(name):
            await client.run("flow", inline=True)
    await traces.ended("run flow", 2)

    callers = [traces.one(name).context.trace_id for name in ("first", "second")]
    assert [span.context.trace_id for span in traces.named("step do")] == callers


async def test_an_outgoing_webhook_names_the_span_of_its_delivery(app, launch, traces, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    send = node("send", "webhook", {"endpoint": "erp", "event": "paid", "payload": SECRET})
    async with Receiver() as erp:
        app.endpoint("erp", f"http://{erp.address}/{SECRET}", "whsec_c2VjcmV0")
        await launch(graph([START, send, node("done", "end")], ["start send", "send queued done"]))
        delivery = await traces.ended("deliver erp")

    sent = tracing.context_of(erp.requests[0].headers["traceparent"])
    assert trace.get_current_span(sent).get_span_context().span_id == delivery.context.span_id
    assert "start flow > deliver erp" in traces.tree()
