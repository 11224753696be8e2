"""Traces, as a collector receives them from workers that are given only OTEL_* variables."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.graphs import chain, node, ref
from tests.support.trial_app import APP
from tests.support.waiting import until_waiting

SECRET = "4111-1111"
ORDER = chain(
    node("charge", "trial.traced", {"card": ref("input.card")}),
    node("reply", "wait", {"event": "reply"}),
    node("print", "trial.traced_thread", {"card": ref("input.card")}, retry={"backoff": [0]}),
)


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Receiver)
        self.bodies = []
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.server_port}"}

    def spans(self, trace_id=None):
        return [
            span
            for body in self.bodies
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
            if trace_id in (None, span.trace_id)
        ]


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response_only(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


@pytest.fixture
def collector():
    with Collector() as collector:
        threading.Thread(target=collector.serve_forever, args=[0.01], daemon=True).start()
        yield collector
        collector.shutdown()


def family(spans, root=b""):
    """List each span's name with its parent's."""
    names = {root: None} | {span.span_id: span.name for span in spans}
    return sorted(((span.name, names[span.parent_span_id]) for span in spans), key=str)


def expected(parent):
    names = ("run order", "step charge", "wait reply", "step print", "step print")
    return [
        *((name, parent) for name in names),
        ("query", "step charge"),
        *[("render", "step print")] * 2,
    ]


async def test_each_instance_has_one_trace_across_two_workers_and_a_wait(
    client, processes, collector
):
    await client.publish("order", ORDER)
    caller = trace.SpanContext(0xABC, 0xDEF, False, trace.TraceFlags(trace.TraceFlags.SAMPLED))
    with trace.use_span(trace.NonRecordingSpan(caller)):
        traced = await client.start("order", {"card": SECRET})
    untraced = await client.start("order", {"card": SECRET})

    first = await processes.start(APP, env=collector.env)
    for instance in (traced, untraced):
        await until_waiting(instance)
    first.terminate()
    await first.exited()
    second = await processes.start(APP, env=collector.env)
    for instance in (traced, untraced):
        await instance.signal("reply", SECRET)
        assert await instance.result(30) == {"card": SECRET}
    second.terminate()
    await second.exited()

    callers_trace = caller.trace_id.to_bytes(16)
    (new_trace,) = {span.trace_id for span in collector.spans()} - {callers_trace}
    under_caller = family(collector.spans(callers_trace), caller.span_id.to_bytes(8))
    assert under_caller == sorted(expected(None), key=str)
    on_its_own = [("start order", None), *expected("start order")]
    assert family(collector.spans(new_trace)) == sorted(on_its_own, key=str)
    assert sum(span.status.message == "exception" for span in collector.spans()) == 2
    assert not any(SECRET.encode() in body for body in collector.bodies)


async def test_an_attempt_lost_with_its_worker_shows_in_the_trace(
    processes, trial, collector, begin
):
    instance = await begin(node("pack", "trial.work", {"hold": "began"}))
    victim = await processes.start(APP, "--lease", 1)
    await trial.reached("began")
    victim.kill()
    trial.release(2)
    successor = await processes.start(APP, env=collector.env)
    await instance.result(30)
    successor.terminate()
    await successor.exited()

    assert sorted((span.name, span.status.message) for span in collector.spans()) == [
        ("lost pack", "lease_lost"),
        ("run pack", ""),
        ("start pack", ""),
        ("step pack", ""),
    ]


async def test_an_instance_started_by_a_traced_program_hangs_from_its_span(
    client, processes, collector, begin
):
    await client.publish("child", chain(node("charge", "trial.traced")))
    worker = await processes.start(APP, env=collector.env)
    child = await (await begin(node("parent", "trial.start", {"key": "child"}))).result(30)
    await client.instance(child).result(30)
    worker.terminate()
    await worker.exited()

    assert len({span.trace_id for span in collector.spans()}) == 1
    assert set(family(collector.spans())) >= {
        ("start child", "step parent"),
        ("step charge", "start child"),
    }
