import asyncio
import json
import subprocess
import sys

import pytest

from tests.support.processes import ROOT


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
async def test_every_limit_is_refused_by_name_under_a_cap_on_memory(client, url, schema):
    command = [sys.executable, "-m", "tests.faults.past_the_limits", url, schema]
    printed = await asyncio.to_thread(subprocess.check_output, command, cwd=ROOT, timeout=100)
    refusals = json.loads(printed)
    assert len(refusals) == 21
    vague = {
        k: v
        for k, v in refusals.items()
        if not any(w in (v or "") for w in ("limit", "1000000", "1,000,000"))
    }
    assert vague == {}
