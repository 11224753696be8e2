"""Providers for one test, and a collector on the loopback interface for real workers."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry import metrics, trace
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support.waiting import until

SECRET = "4111-1111"


class Traces(InMemorySpanExporter):
    def __init__(self):
        super().__init__()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self))
        self.tracer = self.provider.get_tracer("shop")

    def named(self, name):
        return [span for span in self.get_finished_spans() if span.name == name]

    def one(self, name):
        (span,) = self.named(name)
        return span

    async def ended(self, name, times=1):
        await until(lambda: len(self.named(name)) >= times)
        return self.named(name)[times - 1]

    def tree(self):
        """List each span as "parent > name", with the code of its error if it has one."""
        spans = self.get_finished_spans()
        names = {span.context.span_id: span.name for span in spans}
        return sorted(
            (f"{names[span.parent.span_id]} > " if span.parent else "")
            + span.name
            + ("" if span.status.is_ok else f" !{span.status.description}")
            for span in spans
        )


class Measurements(InMemoryMetricReader):
    def points(self, name):
        """Map the values of each series' labels to its data point."""
        data = self.get_metrics_data()
        return {
            tuple(point.attributes.values()): point
            for resource in (data.resource_metrics if data else ())
            for scope in resource.scope_metrics
            for metric in scope.metrics
            if metric.name == name
            for point in metric.data.data_points
        }

    def totals(self, name):
        """The same, to a counter's or a gauge's value, or a histogram's count."""
        points = self.points(name).items()
        return {key: p.value if hasattr(p, "value") else p.count for key, p in points}


# The API's own setters work once in a process, and other tests must find no provider.
@pytest.fixture
def traces(monkeypatch):
    traces = Traces()
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: traces.provider)
    yield traces
    assert [s.name for s in traces.get_finished_spans() if SECRET in s.to_json()] == []


@pytest.fixture
def measurements(monkeypatch):
    reader = Measurements()
    provider = MeterProvider([reader], shutdown_on_exit=False)
    monkeypatch.setattr(metrics, "get_meter_provider", lambda: provider)
    return reader


class Collector(ThreadingHTTPServer):
    """Keeps each request's path and body. While `answers` is clear, it leaves them hanging."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Receiver)
        self.requests = []
        self.answers = threading.Event()
        self.answers.set()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, "no_proxy": "*"}

    def spans(self):
        found = self._read("traces", ExportTraceServiceRequest)
        return [s for r in found for scope in r.scope_spans for s in scope.spans]

    def logs(self):
        found = self._read("logs", ExportLogsServiceRequest)
        return [record for r in found for scope in r.scope_logs for record in scope.log_records]

    def metrics(self):
        """List each metric with the attributes of the process that sent it."""
        return [
            (metric, attributes(resource.resource))
            for resource in self._read("metrics", ExportMetricsServiceRequest)
            for scope in resource.scope_metrics
            for metric in scope.metrics
        ]

    def _read(self, signal, kind):
        requests = [kind.FromString(body) for path, body in self.requests if path.endswith(signal)]
        return [resource for request in requests for resource in request.ListFields()[0][1]]


def attributes(message):
    return {pair.key: pair.value.ListFields()[0][1] for pair in message.attributes}


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        size = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(size)) == size:  # Or else its sender was killed.
            self.server.requests.append((self.path, body))
            self.server.answers.wait()
            self.send_response_only(200)
            self.send_header("Content-Length", "0")
            self.end_headers()


@pytest.fixture
def collector():
    with Collector() as collector:
        threading.Thread(target=collector.serve_forever, args=[0.01], daemon=True).start()
        yield collector
        collector.answers.set()
        collector.shutdown()
