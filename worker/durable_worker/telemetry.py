"""Exporting traces, metrics and logs, set up from the standard variables alone.

A mistake in them is logged and stops no work, since they are often set for a whole cluster.
"""

import logging
import os
import threading
from collections.abc import Iterable, Mapping
from importlib.metadata import entry_points
from time import monotonic
from typing import Any, Literal, Self, get_args

from opentelemetry import metrics, trace

from durable.errors import ConfigurationError
from durable.runtime.telemetry.metrics import is_stand_in

log = logging.getLogger("durable.worker")

Signal = Literal["traces", "metrics", "logs"]

_FLUSH_SECONDS = 5
_EXTRA = "the `otel` extra"
_PROTOCOLS = {
    "http/protobuf": ("otlp_proto_http", _EXTRA),
    "grpc": ("otlp_proto_grpc", "opentelemetry-exporter-otlp-proto-grpc"),
    "http/json": ("otlp_json_http", "opentelemetry-exporter-otlp-json-http"),
}


class Exports:
    """Flushes what `begin` has set up when its block ends."""

    def __init__(self) -> None:
        self._providers: list[Any] = []

    def __enter__(self) -> Self:
        return self

    def begin(self, signals: Iterable[Signal] = get_args(Signal)) -> None:
        """Set up a provider for each signal that the variables ask for and the app has none for."""
        for signal in signals:
            try:
                if (names := wanted(signal, os.environ)) and _is_vacant(signal):
                    self._export(signal, names)
            except ImportError:
                log.warning("No %s are exported. Install %s, or upgrade it.", signal, _EXTRA)
            except Exception as error:
                log.warning("No %s are exported. %s", signal, error)

    def __exit__(self, *_: object) -> None:
        # The SDK's own timeouts come to more than a minute when the collector does not answer.
        flushes = [threading.Thread(target=p.shutdown, daemon=True) for p in self._providers]
        for flush in flushes:
            flush.start()
        deadline = monotonic() + _FLUSH_SECONDS
        for flush in flushes:
            flush.join(max(deadline - monotonic(), 0))
        if any(flush.is_alive() for flush in flushes):
            log.warning("The collector did not take the last telemetry in %d s.", _FLUSH_SECONDS)

    def _export(self, signal: Signal, names: list[str]) -> None:
        from durable_worker import providers  # It needs the extra, and is slow to import.

        exporters = [find_exporter(signal, name, os.environ)() for name in names]
        self._providers.append(providers.install(signal, exporters))


def wanted(signal: Signal, variables: Mapping[str, str]) -> list[str]:
    """Name a signal's exporters. Unlike the standard's default, OTLP must be asked for."""
    if variables.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return []
    named = variables.get(f"OTEL_{signal.upper()}_EXPORTER", "").lower().replace(",", " ").split()
    if not named:
        return ["otlp"] if _otlp_setting(signal, "ENDPOINT", variables) else []
    return [] if "none" in named else list(dict.fromkeys(named))


def find_exporter(signal: Signal, name: str, variables: Mapping[str, str]) -> Any:
    """Return an exporter's class, or raise `ConfigurationError`."""
    missing = f'No package that is installed has the exporter "{name}".'
    if name == "otlp":
        protocol = _otlp_setting(signal, "PROTOCOL", variables) or "http/protobuf"
        if protocol not in _PROTOCOLS:
            raise ConfigurationError(
                f'The OTLP protocol must be one of {", ".join(_PROTOCOLS)}, not "{protocol}".'
            )
        name, package = _PROTOCOLS[protocol]
        missing = f'The exporter for the OTLP protocol "{protocol}" is missing. Install {package}.'
    for found in entry_points(group=f"opentelemetry_{signal}_exporter", name=name):
        return found.load()
    raise ConfigurationError(missing)


def _is_vacant(signal: Signal) -> bool:
    if signal == "logs":
        from opentelemetry.logs import get_logger_provider  # It is as new as the extra.

        return is_stand_in(get_logger_provider())
    get_provider = trace.get_tracer_provider if signal == "traces" else metrics.get_meter_provider
    return is_stand_in(get_provider())


def _otlp_setting(signal: Signal, name: str, variables: Mapping[str, str]) -> str:
    own = variables.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}", "").strip()
    return own or variables.get(f"OTEL_EXPORTER_OTLP_{name}", "").strip()
