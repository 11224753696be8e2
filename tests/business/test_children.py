import pytest

from durable import NotRetryable
from tests.support.graphs import START, chain, graph, node, ref
from tests.support.waiting import failure_of, until, until_cancelled, until_waiting

WAITS = chain(node("go", "wait", {"event": "go"}), output=ref("steps.go.output.payload"))
FAILS = graph([START, node("no", "end", {"status": "failed", "output": "why"})], ["start no"])


def parent(definition="child", **config):
    child = node("child", "start_workflow", {"definition": definition, "wait": True, **config})
    ends = [
        node(outcome, "end", {"output": [outcome, ref("steps.child.output.output")]})
        for outcome in ("completed", "failed")
    ]
    edges = ["start child", "child completed completed", "child failed failed"]
    return graph([START, child, *ends], edges)


async def child_of(client, instance):
    (child,) = await until(lambda: client.instances(parent=instance.id))
    return client.instance(child.id)


async def test_a_waiting_parent_holds_no_slot_and_gets_the_childs_output(client, launch):
    await client.publish("child", WAITS)
    instance = await launch(parent(), concurrency=1)
    child = await child_of(client, instance)
    assert "its children" in (await until_waiting(instance)).why
    await child.signal("go", 7)
    assert await instance.result(30) == ["completed", 7]


async def test_a_failed_child_is_an_outcome_and_cannot_then_be_retried(client, launch):
    await client.publish("child", FAILS)
    instance = await launch(parent())
    assert await instance.result(30) == ["failed", "why"]
    with pytest.raises(NotRetryable, match="parent"):
        await (await child_of(client, instance)).retry()


@pytest.mark.parametrize("stop", ["cancel", "terminate"])
async def test_stopping_a_parent_cancels_the_children_it_waits_for(client, launch, stop):
    await client.publish("child", WAITS)
    await client.publish("middle", parent())
    instance = await launch(parent("middle"))
    middle = await child_of(client, instance)
    leaf = await child_of(client, middle)
    await getattr(instance, stop)()
    for each in (instance, middle, leaf):
        await until_cancelled(each)


@pytest.mark.parametrize("stop", ["cancel", "terminate"])
async def test_a_stopped_child_fails_a_parent_that_has_no_edge_for_it(client, launch, stop):
    await client.publish("child", WAITS)
    instance = await launch(parent())
    await getattr(await child_of(client, instance), stop)()
    assert '"cancelled"' in (await failure_of(instance)).message


async def test_a_child_not_waited_for_has_its_parents_owner_user_and_subject(
    client, invoices, start_worker
):
    await client.publish("child", WAITS, subject_type="invoice")
    start = node("child", "start_workflow", {"definition": "child", "subject": "same"})
    end = node("done", "end", {"output": ref("steps.child.output.instance")})
    flow = graph([START, start, end], ["start child", "child started done"])
    await client.publish("flow", flow, subject_type="invoice")
    await start_worker()
    invoice = await invoices.add(tenant="acme")

    child = await until_waiting(
        client.instance(await client.run("flow", subject=invoice, by="ana"))
    )
    assert (child.owner, child.started_by, child.subject.id) == ("acme", "ana", str(invoice[1]))


async def test_nesting_stops_at_its_limit(client, launch):
    await (await launch(parent("flow"))).result(60)
    assert len(await client.instances()) == 17
    assert len(await client.instances(failure_code="depth_exceeded")) == 1


async def test_an_inline_run_runs_its_children_too(client):
    await client.publish("child", chain(node("a", "set"), output=ref("input.n")))
    await client.publish("flow", parent(input={"n": 7}))
    assert await client.run("flow", inline=True, timeout=30) == ["completed", 7]
