"""What a collector receives from workers that are given only OTEL_* variables."""

import asyncio

import pytest

from durable import ConfigurationError
from durable_worker.telemetry import find_exporter, wanted
from tests.support.graphs import chain, node, ref
from tests.support.telemetry import SECRET, attributes
from tests.support.trial_app import APP
from tests.support.waiting import until, until_waiting

ORDER = chain(
    node("charge", "trial.traced", {"card": ref("input.card")}),
    node("pack", "trial.work", {"hold": "began", "echo": ref("input.card")}),
    node("reply", "wait", {"event": "reply"}),
    node("print", "trial.traced_thread", {"card": ref("input.card")}, retry={"backoff": [0]}),
)
ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "set"}


async def stop(worker):
    worker.terminate()
    assert await worker.exited() == 0


async def test_a_kill_and_a_wait_leave_one_trace_with_no_duplicate_and_no_payload(
    client, processes, trial, collector
):
    env = collector.env | {"OTEL_BSP_SCHEDULE_DELAY": "20"}
    await client.publish("order", ORDER)
    workers = await asyncio.gather(*(processes.start(APP, "--lease", 1, env=env) for _ in "ab"))
    instance = await client.start("order", {"card": SECRET})
    holder = (await trial.reached("began")).pid
    await until(lambda: "step charge" in [span.name for span in collector.spans()])
    survivor, victim = sorted(workers, key=lambda worker: worker.pid == holder)
    victim.kill()
    trial.release(2)
    await until_waiting(instance, "reply")
    await instance.signal("reply", SECRET)
    assert await instance.result(30) == {"card": SECRET}
    await stop(survivor)

    spans = collector.spans()
    assert {span.trace_id.hex() for span in spans} == {(await instance.describe()).trace_id}
    names = {b"": None} | {span.span_id: span.name for span in spans}
    found = [
        (names[s.parent_span_id], s.name, attributes(s).get("durable.attempt"), s.status.message)
        for s in spans
    ]
    expected = [
        (None, "start order", None, ""),
        ("start order", "step charge", 1, ""),
        ("step charge", "query", None, ""),
        ("start order", "lost pack", 1, "lease_lost"),
        ("start order", "step pack", 2, ""),
        ("start order", "wait reply", 1, ""),
        ("start order", "step print", 1, "exception"),
        ("start order", "step print", 2, ""),
        *[("step print", "render", None, "")] * 2,
        ("start order", "run order", None, ""),
    ]
    assert sorted(found, key=str) == sorted(expected, key=str)
    assert "durable.lease.losses" in [metric.name for metric, _ in collector.metrics()]
    (failure,) = [r for r in collector.logs() if "failed with" in r.body.string_value]
    assert failure.trace_id == spans[0].trace_id
    assert SECRET in survivor.log
    assert not any(SECRET.encode() in body for _, body in collector.requests)


async def test_each_of_several_processes_exports_as_the_variables_say(processes, collector, begin):
    env = collector.env | {
        "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": f"{collector.url}/own/metrics",
        "OTEL_SERVICE_NAME": "shop",
        "OTEL_TRACES_SAMPLER": "always_off",
    }
    supervisor = await processes.spawn(APP, "--processes", 2, env=env).ready(processes=2)
    instance = await begin(node("say", "trial.log", {"text": "hello"}))
    await instance.result(30)
    await stop(supervisor)

    assert {path for path, _ in collector.requests} == {"/own/metrics", "/v1/logs"}
    senders = {(by["service.name"], by["service.instance.id"]) for _, by in collector.metrics()}
    assert [name for name, _ in senders] == ["shop", "shop"]
    (record,) = [r for r in collector.logs() if r.body.string_value == "Connecting."]
    assert attributes(record)["durable.instance.id"] == instance.id
    assert record.trace_id.hex() == (await instance.describe()).trace_id


async def test_neither_its_own_provider_nor_a_mistake_nor_a_dead_collector_holds_up_an_app(
    processes, collector, begin
):
    collector.answers.clear()
    env = collector.env | {
        "OTEL_EXPORTER_OTLP_LOGS_PROTOCOL": "pigeon",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "1000",
    }
    worker = await processes.start("tests.support.trial_app:self_traced", env=env)
    await (await begin(node("note", "set"))).result(30)
    await stop(worker)

    assert '"name": "run note"' in worker.log
    assert "No logs are exported. The OTLP protocol must be one of" in worker.log
    assert "The collector did not take the last telemetry" in worker.log
    assert [path for path, _ in collector.requests] == ["/v1/metrics"]


@pytest.mark.parametrize(
    ("variables", "exporters"),
    [
        ({}, []),
        (ENDPOINT, ["otlp"]),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "set"}, ["otlp"]),
        ({"OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": "set"}, []),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": ""}, []),
        ({"OTEL_TRACES_EXPORTER": "console, otlp"}, ["console", "otlp"]),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "None"}, []),
        (ENDPOINT | {"OTEL_LOGS_EXPORTER": "none"}, ["otlp"]),
        (ENDPOINT | {"OTEL_SDK_DISABLED": "TRUE"}, []),
    ],
)
def test_a_signal_is_exported_only_if_the_variables_ask(variables, exporters):
    assert wanted("traces", variables) == exporters


def test_a_missing_exporter_is_named_with_its_package(monkeypatch):
    monkeypatch.setattr("sys.path", [])  # As if no package were installed.
    with pytest.raises(ConfigurationError, match="Install opentelemetry-exporter-otlp-proto-grpc"):
        find_exporter("traces", "otlp", {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"})
    with pytest.raises(ConfigurationError, match='has the exporter "zipkin"'):
        find_exporter("traces", "zipkin", {})
