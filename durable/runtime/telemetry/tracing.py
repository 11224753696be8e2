"""One trace for each instance, whichever workers it runs on: how its context is stored and passed.

A span cannot be reopened, so the start emits a short one, and its `traceparent` is stored with the
instance. Every later span is a child of that. A starter that is not tracing, or whose transaction
may yet roll back, stores only the span that it was under, and the first worker emits the start.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from opentelemetry import trace
from opentelemetry.context import Context, attach, detach
from opentelemetry.trace import Span, SpanKind, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_UNDER = "under "

_propagator = TraceContextTextMapPropagator()


def tracer() -> Tracer | None:
    """Return the library's tracer, if the process has set up a provider."""
    return _tracer_of(trace.get_tracer_provider())


@lru_cache(maxsize=1)
def _tracer_of(provider: trace.TracerProvider) -> Tracer | None:
    if isinstance(provider, trace.ProxyTracerProvider):
        return None
    found = provider.get_tracer("durable")
    return None if isinstance(found, trace.NoOpTracer) else found


def current_context() -> str | None:
    """Return the caller's span as a `traceparent`, if there is one."""
    return traceparent(trace.get_current_span())


def inherited() -> str | None:
    """Return what to store for an instance whose start span a worker is to emit, under this one."""
    parent = current_context()
    return parent and _UNDER + parent


def has_start_span(stored: str | None) -> bool:
    """Say whether what is stored with an instance is the context of its own start."""
    return stored is not None and not stored.startswith(_UNDER)


def start_span(
    tracer: Tracer,
    definition: str,
    instance_id: str,
    parent: Context | None = None,
    at: int | None = None,
) -> Span:
    """Open the span that an instance's others hang from. End it only once its context is stored."""
    attributes = {"durable.definition": definition, "durable.instance.id": instance_id}
    name = f"start {definition}"
    return tracer.start_span(name, parent, SpanKind.PRODUCER, attributes, start_time=at)


def traceparent(span: Span) -> str | None:
    """Return a span's context as text, if it has one."""
    if not span.get_span_context().is_valid:
        return None
    carrier: dict[str, str] = {}
    _propagator.inject(carrier, trace.set_span_in_context(span))
    return carrier["traceparent"]


def context_of(stored: str | None) -> Context:
    """Read a stored context. With None or nonsense, the result holds no span."""
    return _propagator.extract({"traceparent": (stored or "").removeprefix(_UNDER)}, Context())


def ids(stored: str | None) -> dict[str, str]:
    """Return the `trace_id` and `span_id` of a stored context, in hex, or nothing for None."""
    return dict(zip(("trace_id", "span_id"), (stored or "").split("-")[1:3], strict=False))


@contextmanager
def under(stored: str | None) -> Iterator[None]:
    """Make a span of another process the current one. With None or nonsense, no span is."""
    token = attach(context_of(stored))
    try:
        yield
    finally:
        detach(token)
