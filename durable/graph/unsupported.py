"""Parts of the wider format that this release refuses by name, so that none is ever ignored."""

STEP_TYPES = frozenset(
    {
        "approval",
        "map",
        "notify",
        "parallel",
        "set_field",
        "start_workflow",
        "transition",
        "webhook",
    }
)
TRIGGERS = ("event", "schedule", "webhook")
PATH_ROOTS = frozenset({"owner", "subject"})
UNITS = ("business_minutes", "business_hours", "business_days")

KEYS = {
    "calendar": "Remove it.",
    "compensate": 'Undo the step on an "error" edge instead.',
    "concurrency": "Limit a step type with @app.step(concurrency=...) instead.",
    "endpoint": "Start the graph with Client.start instead.",
    "escalations": 'Give the wait a "timeout" and follow its "timed_out" edge instead.',
    "form": 'Declare "inputs" or a "schema" instead.',
    "poll": 'Poll with a "delay" and a "condition" node instead.',
    "restart": 'Use a "loop" instead.',
    "settle": "Remove it.",
}
"""Keys of nodes, settings and built-in configs, each with what to write instead."""


def refusal(what: str, instead: str) -> str:
    """Say that `what` is recognised but cannot run."""
    return f"{what} is not supported in this release. {instead}"
