"""Parts of the wider format that are refused by name, so that none is ever ignored."""

STEP_TYPES = frozenset({"map", "parallel"})

STRUCTURE_KEYS = {
    "compensate": 'Undo the step on an "error" edge instead.',
    "concurrency": "Limit a step type with @app.step(concurrency=...) instead.",
    "settle": "Remove it.",
}
"""Keys of nodes and settings, each with what to write instead."""

CONFIG_KEYS = {
    "approval": {
        "preset": 'Write out its "approvers" and "rule", or its "stages", instead.',
        "required": 'Write "rule": "quorum" with a "quorum" instead, or leave the stage out.',
    },
    "end": {"restart": 'Use a "loop" instead.'},
    "trigger": {
        "endpoint": 'Use "trigger": "webhook" instead, which gets an address of its own.',
        "form": 'Declare "inputs" or a "schema" on a "manual" trigger instead.',
    },
}
"""The same for the configs of built-in steps, by step type."""


def refusal(what: str, instead: str) -> str:
    """Say that `what` is recognised but cannot run."""
    return f"{what} is not supported. {instead}"
