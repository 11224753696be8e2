"""Guarantee 6: replaying a history gives the state that the live run had."""

from contextlib import suppress

from durable import InstanceCancelled, InstanceFailed, replay
from durable.machine.state import decode_state
from tests.support.graphs import chain, node, ref
from tests.support.trial_app import APP
from tests.support.waiting import until_waiting

ORDER = chain(
    node("large", "trial.work", {"echo": "x" * 5000}),  # Large enough to be given a snapshot.
    node("held", "trial.work", {"hold": "began", "echo": ref("input")}),
    node("rest", "delay", {"for": 0.01}),
    node("reply", "wait", {"event": "reply"}),
    node("larger", "trial.work", {"echo": "y" * 20_000}),
    node("last", "trial.work", {"echo": ref("steps.reply.output.payload.answer")}),
    output=[ref("steps.held.output"), ref("steps.last.output.echo")],
)


async def test_histories_replay_to_what_the_live_runs_stored_across_a_kill(
    client, processes, trial, db
):
    await client.publish("order", ORDER)
    instances = await client.start_many("order", [{"n": n} for n in range(4)])
    completed, failed, cancelled, waiting = instances
    victim = await processes.start(APP, "--lease", 1)
    await trial.reached("began", 4, node="held")
    victim.kill()
    trial.release(2)
    await processes.start(APP)
    for instance in instances:
        await until_waiting(instance, "reply")
    await completed.signal("reply", {"answer": 42})
    await failed.signal("reply", {})
    await cancelled.cancel()
    for instance in (failed, cancelled):
        with suppress(InstanceFailed, InstanceCancelled):
            await instance.result(30)
    output = await completed.result(30)

    states = {instance: replay(ORDER, await instance.history()) for instance in instances}
    assert states[completed].output == output == [{"attempt": 2, "echo": {"n": 0}}, 42]
    assert [state.status for state in states.values()] == [
        "completed",
        "failed",
        "cancelled",
        "waiting",
    ]
    for instance in (completed, failed, cancelled):
        state = states[instance]
        live = "SELECT status, node, failure_code FROM instances WHERE id = $1"
        assert tuple(await db.fetchrow(live, instance.id)) == (
            state.status,
            state.node,
            state.failure and state.failure.code,
        )
    for instance in instances:
        # A snapshot is the whole state that a worker had in memory.
        live = "SELECT seq, state FROM snapshots WHERE instance_id = $1"
        seq, snapshot = await db.fetchrow(live, instance.id)
        assert replay(ORDER, (await instance.history())[:seq]) == decode_state(snapshot)
    assert states[waiting].node == "reply"
