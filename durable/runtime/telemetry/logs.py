"""What log records say of the instance that they were made for."""

import logging
from contextvars import ContextVar

from durable.runtime.telemetry import tracing

working_on: ContextVar[tuple[str | None, str | None, int | None, str | None]] = ContextVar(
    "working_on", default=(None, None, None, None)
)
"""The instance's id, node, attempt and stored trace, in a task that runs users' code."""


class Private(str):
    """An argument of a log message that may quote a payload. It is printed, but not exported."""

    __slots__ = ()


def add_log_fields(record: logging.LogRecord) -> bool:
    """A logging filter, for `handler.addFilter(add_log_fields)`. It lets every record through.

    One that any logger makes during an attempt gets `instance_id`, `node` and `attempt`, and
    `trace_id` and `span_id` where there are such. Fields that it already has are kept.
    """
    instance_id, node, attempt, trace = working_on.get()
    ids = tracing.ids(tracing.current_context() or trace)
    for name, value in {
        "instance_id": instance_id,
        "node": node,
        "attempt": attempt,
        **ids,
    }.items():
        if value is not None:
            vars(record).setdefault(name, value)
    return True
