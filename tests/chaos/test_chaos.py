"""A short chaos run, and proof that its audit notices what it is there to notice."""

from dataclasses import replace

import asyncpg
import pytest

from durable import Client
from tests.chaos.audit import audit
from tests.chaos.driver import MIX
from tests.chaos.rig import private_rig
from tests.chaos.run import run_chaos
from tests.chaos.soak import Sample, complaints


@pytest.fixture
def rig():
    with private_rig() as rig:
        yield rig


@pytest.mark.timeout(400)
async def test_every_kind_of_fault_leaves_the_ledger_right_and_planted_errors_show(rig):
    outcome = await run_chaos(rig, instances=200, faults=12, seed=1, workers=2)
    assert outcome.found == []
    assert list(outcome.struck.values()) == [1] * 12

    cases = outcome.cases[: len(MIX)]
    once, retry, timer, event, signal, _, mapped, saga, *_ = cases
    db = await asyncpg.connect(rig.url)
    await db.execute(f"""
        INSERT INTO ledger (number, entry) VALUES ({once.number}, 'a');
        DELETE FROM ledger WHERE number = {timer.number} AND entry = 'b';
        UPDATE ledger SET entry = CASE entry WHEN '-a' THEN '-b' ELSE '-a' END
        WHERE number = {saga.number} AND entry IN ('-a', '-b');
        DELETE FROM durable.instances WHERE id = '{event.id}';
        DELETE FROM durable.history WHERE instance_id = '{signal.id}' AND seq = 1;
    """)
    async with Client(rig.url) as client:
        # No worker is left to run either. The caller knows of the first alone.
        stuck = await client.start("once", {"number": -1})
        await client.start("once", {"number": -2})
        planted = [*outcome.cases, replace(retry, number=-1, id=stuck.id)]
        mapped.ending[1].reverse()
        found, _ = await audit(planted, client, db)
    await db.close()
    assert sorted(kind for kind, _ in found) == [
        "does not replay",
        "doubled",
        "lost",
        "missing",
        "out of order",
        "started twice",
        "stuck",
        "wrong result",
    ]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        (lambda n: {}, None),
        (lambda n: {"worker_mb": 70 + n / 10}, "memory grew"),
        (lambda n: {"ended": min(n, 200) * 1000}, "not flat"),
        (lambda n: {"backlog": 9000 if n == 100 else 0}, "backlog reached"),
        (lambda n: {"backlog": 2000}, "did not clear"),
        (lambda n: {"failed": 1}, "failed"),
    ],
)
def test_the_soak_complains_of_whatever_is_not_steady(changes, complaint):
    steady = (Sample(n * 5, n * 1000, 100, 0, 5, 50, 70, False) for n in range(241))
    samples = [replace(sample, **changes(n)) for n, sample in enumerate(steady)]
    assert [complaint in text for text in complaints(samples, 2000)] == [True] * bool(complaint)
