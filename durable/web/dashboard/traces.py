"""Links from an instance to its trace, in whatever tool the host keeps them."""

import os

from fastapi import Request

from durable.errors import ConfigurationError

_PLACE = "{trace_id}"


def check_trace_url(template: str | None) -> str | None:
    """Return the template that was given, or else the one in `DURABLE_TRACE_URL`."""
    template = template or os.environ.get("DURABLE_TRACE_URL")
    if template and not (template.startswith(("http://", "https://")) and _PLACE in template):
        raise ConfigurationError(
            f'The trace URL must be like "https://jaeger.example/trace/{_PLACE}", '
            f"not {template!r:.80}. It comes from trace_url, or DURABLE_TRACE_URL."
        )
    return template or None


def trace_link(request: Request, trace_id: str | None) -> str | None:
    """Return where a trace is shown, if that is known."""
    template: str | None = request.app.state.trace_url
    return template and trace_id and template.replace(_PLACE, trace_id)
