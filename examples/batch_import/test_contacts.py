from pathlib import Path

import pytest
from contacts import CREATE_TABLE, app, store

from durable.testing import context

pytestmark = pytest.mark.anyio

ROWS = [{"line": n, "name": f"u{n}", "email": f"u{n}@example.com"} for n in range(2, 252)]


@pytest.fixture
def durable_app():
    return app


@pytest.fixture
async def env(durable_env):
    await durable_env.db.execute(CREATE_TABLE)
    await durable_env.client.publish("import", Path(__file__).with_name("import.json"))
    return durable_env


async def test_each_good_row_is_stored_once_though_a_worker_dies(env, tmp_path):
    file = tmp_path / "contacts.csv"
    lines = [f"{row['name']},{row['email']}" for row in ROWS]
    file.write_text("\n".join(["name,email", *lines, "u0,none"]))
    env.crash_after("store")
    report = await env.client.run("import", {"path": str(file)})
    assert report == {"stored": 250, "rejected_lines": [252], "failed_batches": []}
    assert await env.db.fetchval("SELECT count(*) FROM example_contacts") == 250


async def test_a_batch_that_keeps_failing_stops_no_other(env):
    env.stub("contacts.read", ROWS)
    await env.db.execute("ALTER TABLE example_contacts ADD CHECK (name <> 'u150')")
    report = await env.client.run("import", {"path": "contacts.csv"})
    assert (report["stored"], report["failed_batches"]) == (150, [1])


async def test_a_row_with_no_name_is_rejected():
    ctx = context(recorded={"insert": None})
    rows = [ROWS[0], ROWS[1] | {"name": ""}]
    assert await store(ctx, {"rows": rows}) == {"stored": 1, "rejected": [3]}
