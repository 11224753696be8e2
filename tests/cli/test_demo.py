import re
import signal

import psutil
import pytest

from tests.support.waiting import until


def begin(spawn):
    """Start the demo, and return it with its schema and its two workers."""
    demo = spawn(
        "demo",
        env={"DURABLE_QUEUES": "not-for-the-demo"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    schema = re.search(r"durable_demo_\w+", demo.read_until(demo.stdout, "schema"))[0]
    pids = re.search(r"(\d+) and (\d+)", demo.read_until(demo.stdout, "are running")).groups()
    return demo, schema, [psutil.Process(int(pid)) for pid in pids]


def gone(workers):
    try:
        return all(not w.is_running() or w.status() == psutil.STATUS_ZOMBIE for w in workers)
    except psutil.NoSuchProcess:
        return False  # It went between the two questions, and the others are still to be asked.


async def exists(db, schema):
    return await db.fetchval("SELECT to_regnamespace($1) IS NOT NULL", schema)


async def test_every_order_is_booked_once_though_a_worker_is_killed_after_a_booking(spawn, db):
    demo, schema, workers = begin(spawn)
    outcome = demo.finish()
    assert outcome.status == 0, outcome.err
    victim = re.search(r"kill -9 (\d+)", outcome.out)[1]
    assert re.search(
        rf'charge +\d +interrupted .*\n.* charge +\d +completed .*"booked_by": {victim},',
        outcome.out,
    )
    assert re.search(r"Orders completed +200 +200 +ok", outcome.out)
    assert re.search(r"Orders booked exactly once +200 +200 +ok", outcome.out)
    assert gone(workers)
    assert not await exists(db, schema)


async def test_a_second_booking_fails_the_demo(spawn, db):
    demo, schema, _ = begin(spawn)
    await db.execute(f"INSERT INTO {schema}.ledger (order_id, amount, pid) VALUES ('A001', 1, 0)")
    outcome = demo.finish()
    assert outcome.status == 1
    assert re.search(r"Orders booked exactly once +199 +200 +WRONG", outcome.out)
    assert "The counts are wrong" in outcome.err
    assert not await exists(db, schema)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_an_interrupted_demo_leaves_nothing_behind(spawn, db, number):
    demo, schema, workers = begin(spawn)
    demo.send_signal(number)
    outcome = demo.finish()
    assert (outcome.status, outcome.err) == (130, "error: Interrupted.\n")
    assert gone(workers)
    assert not await exists(db, schema)


async def test_the_workers_do_not_outlive_a_demo_that_is_killed(spawn):
    demo, _, workers = begin(spawn)
    demo.kill()
    assert await until(lambda: gone(workers))
