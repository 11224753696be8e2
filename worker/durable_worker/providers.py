"""The OpenTelemetry SDK's providers, as a worker sets them up. This needs the `otel` extra."""

import logging
import os
import traceback
from collections.abc import Sequence
from functools import cache
from typing import Any

from opentelemetry import logs, metrics, trace
from opentelemetry.logs import SeverityNumber
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from durable import payloads
from durable.runtime.telemetry import tracing
from durable.runtime.telemetry.logs import Private, add_log_fields
from durable.runtime.telemetry.spans import type_name
from durable_worker.logs import fields_of
from durable_worker.telemetry import Signal

# The SDK's 2,048 are under a second of a busy worker's spans.
_QUEUED_SPANS = 16_384
_NAMES = {
    "instance_id": "durable.instance.id",
    "node": "durable.node",
    "attempt": "durable.attempt",
}
_SEVERITIES = [
    (logging.CRITICAL, SeverityNumber.FATAL),
    (logging.ERROR, SeverityNumber.ERROR),
    (logging.WARNING, SeverityNumber.WARN),
    (logging.INFO, SeverityNumber.INFO),
]


def install(
    signal: Signal, exporters: Sequence[Any]
) -> TracerProvider | MeterProvider | LoggerProvider:
    """Set the process's provider for a signal. It is for the caller to shut it down."""
    match signal:
        case "traces":
            return _traces(exporters)
        case "metrics":
            return _metrics(exporters)
        case "logs":
            return _logs(exporters)


def _traces(exporters: Sequence[Any]) -> TracerProvider:
    provider = TracerProvider(resource=_resource(), shutdown_on_exit=False)
    room = None if os.environ.get("OTEL_BSP_MAX_QUEUE_SIZE") else _QUEUED_SPANS
    for exporter in exporters:
        provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=room))
    trace.set_tracer_provider(provider)
    return provider


def _metrics(exporters: Sequence[Any]) -> MeterProvider:
    readers = [
        each if isinstance(each, MetricReader) else PeriodicExportingMetricReader(each)
        for each in exporters
    ]
    provider = MeterProvider(readers, _resource(), shutdown_on_exit=False)
    metrics.set_meter_provider(provider)
    return provider


def _logs(exporters: Sequence[Any]) -> LoggerProvider:
    provider = LoggerProvider(resource=_resource(), shutdown_on_exit=False)
    for exporter in exporters:
        provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
    logs.set_logger_provider(provider)
    logging.getLogger().addHandler(ExportingHandler(provider))
    return provider


@cache
def _resource() -> Resource:
    """It has a `service.instance.id` of its own, so that processes' metrics stay apart."""
    named = Resource.create({"service.name": "durable-worker", "process.pid": os.getpid()})
    return named.merge(OTELResourceDetector().detect())


class ExportingHandler(logging.Handler):
    """Passes records to a provider, less what the engine's own would tell of payloads."""

    def __init__(self, provider: logs.LoggerProvider) -> None:
        super().__init__()
        self._provider = provider
        self.addFilter(_is_not_about_exporting)
        self.addFilter(add_log_fields)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._emit(record)
        except Exception:
            self.handleError(record)

    def _emit(self, record: logging.LogRecord) -> None:
        fields = fields_of(record)
        trace_id, span_id = fields.pop("trace_id", None), fields.pop("span_id", None)
        # The engine's own records are made outside any span, and name their instance's.
        in_span = trace.get_current_span().get_span_context().is_valid
        attributes = {_NAMES.get(name, name): _plain(value) for name, value in fields.items()}
        if record.exc_info and (error := record.exc_info[1]):
            attributes |= _about(error, in_full=not _is_the_engines(record))
        severities = (severity for level, severity in _SEVERITIES if record.levelno >= level)
        self._provider.get_logger(record.name).emit(
            timestamp=int(record.created * 1e9),
            context=None if in_span else tracing.context_of(f"00-{trace_id}-{span_id}-00"),
            severity_number=next(severities, SeverityNumber.DEBUG),
            severity_text=record.levelname,
            body=payloads.storable(_message(record)),
            attributes=attributes,
        )


def _is_not_about_exporting(record: logging.LogRecord) -> bool:
    """Or else each export would leave another record to export."""
    return not (record.name.startswith("opentelemetry") or str(record.threadName)[:4] == "Otel")


def _is_the_engines(record: logging.LogRecord) -> bool:
    return record.name.partition(".")[0] == "durable" and record.name != "durable.step"


def _message(record: logging.LogRecord) -> str:
    if isinstance(record.args, tuple) and any(isinstance(a, Private) for a in record.args):
        told = ("[withheld]" if isinstance(a, Private) else a for a in record.args)
        return str(record.msg) % tuple(told)
    return record.getMessage()


def _about(error: BaseException, *, in_full: bool) -> dict[str, str]:
    frames = "".join(traceback.format_tb(error.__traceback__))
    about = {"exception.type": type_name(error), "exception.stacktrace": frames}
    if in_full:
        about["exception.stacktrace"] = "".join(traceback.format_exception(error))
        about["exception.message"] = str(error)
    return {name: payloads.storable(text) for name, text in about.items()}


def _plain(value: object) -> str | float:
    """One value that cannot be encoded would cost its whole batch."""
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
        return value
    return payloads.storable(str(value))
