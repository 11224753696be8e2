"""PgBouncer in transaction mode, which delivers no notification and keeps no session."""

import asyncio
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.processes import ROOT
from tests.support.trial_app import APP
from tests.support.waiting import until

CORE = ["tests/runtime/test_run.py", "tests/runtime/test_waits.py", "tests/runtime/test_events.py"]
CORE += ["tests/runtime/test_cancellation.py", "tests/steps/test_handlers.py"]
CORE += ["tests/steps/test_once.py", "tests/client/test_running.py", "tests/flow/test_quotas.py"]
CORE += ["tests/flow/test_admission.py", "tests/flow/test_fans.py", "tests/flow/test_restart.py"]
CORE += ["tests/guarantees/test_handlers_run_at_least_once.py", "tests/business/test_approvals.py"]
# These two need a session of their own, which a pooler does not give.
CORE += ["-k", "not leaves_no_setting and not default_is_serializable"]

SETTINGS = """
[databases]
postgres = host={server} port=5432 user=durable
[pgbouncer]
unix_socket_dir = {folder}
listen_port = 5432
auth_type = any
pool_mode = transaction
default_pool_size = 40
max_client_conn = 500
server_round_robin = 1
"""


@pytest.fixture(scope="module")
def direct_url(own_database):
    return own_database.start()


@pytest.fixture
async def url(direct_url):
    server = Path(parse_qs(urlsplit(direct_url).query)["host"][0])
    owner = await asyncio.to_thread(server.stat)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.chown(folder, owner.st_uid, owner.st_gid)
        (folder / "pgbouncer.ini").write_text(SETTINGS.format(server=server, folder=folder))
        pooler = await asyncio.create_subprocess_exec(
            "pgbouncer", "--quiet", folder / "pgbouncer.ini", user=owner.st_uid, group=owner.st_gid
        )
        try:
            await until((folder / ".s.PGSQL.5432").exists)
            yield f"postgresql://durable@/postgres?host={folder}"
        finally:
            pooler.terminate()
            await pooler.wait()


async def test_two_workers_that_migrate_at_once_both_start(processes):
    workers = [processes.spawn(APP) for _ in range(2)]
    await asyncio.gather(*(worker.ready() for worker in workers))
    assert sum("Applied migrations" in worker.log for worker in workers) == 1


async def test_the_core_suite_passes(url, direct_url):
    environment = {"DURABLE_TEST_DATABASE_URL": url, "DURABLE_TEST_DIRECT_URL": direct_url}
    command = [sys.executable, "-m", "pytest", "-q", "-n", "4", "--tb=short", *CORE]
    suite = await asyncio.to_thread(subprocess.run, command, cwd=ROOT, env=os.environ | environment)
    assert suite.returncode == 0
