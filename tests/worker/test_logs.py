import json
import re

from durable.runtime.telemetry import tracing
from tests.support.graphs import node
from tests.support.trial_app import APP

TEXT = "one\nforged \x1b[31mred"
SAY = node("say", "trial.log", {"text": TEXT})


async def test_text_logs_name_the_instance_and_keep_users_text_as_text(processes, begin):
    worker = await processes.start(APP)
    instance = await begin(SAY)
    await instance.result(30)

    for said in ("Heard one", "Connecting."):
        line = rf"INFO +\[{worker.pid}\] {said}  instance_id={instance.id}  node=say  attempt=1"
        assert re.search(line, worker.log)
    assert "\nforged" not in worker.log
    assert "\x1b" not in worker.log


async def test_json_logs_are_one_object_a_line(processes, begin):
    worker = await processes.start(APP, env={"DURABLE_LOG_FORMAT": "json"})
    with tracing.under(f"00-{'a' * 32}-{'b' * 16}-01"):
        instance = await begin(SAY)
    await instance.result(30)
    worker.terminate()
    await worker.exited()

    records = [json.loads(line) for line in worker.log.splitlines()]
    (heard,) = [record for record in records if record["logger"] == "durable.step"]
    expected = {"message": f"Heard {TEXT}", "said": TEXT, "instance_id": instance.id}
    assert heard.items() >= {"level": "info", "process": worker.pid, **expected}.items()
    (library,) = [record for record in records if record["logger"] == "library"]
    ids = {"instance_id": instance.id, "node": "say", "attempt": 1, "trace_id": "a" * 32}
    assert library.items() >= ids.items()


async def test_a_lifespan_that_fails_is_logged_like_anything_else(processes):
    worker = processes.spawn("tests.support.trial_app:broken", "--log-format", "json")

    assert await worker.exited() == 1
    records = [json.loads(line) for line in worker.log.splitlines()]
    assert "RuntimeError: the cache is away" in records[-1]["exception"]
