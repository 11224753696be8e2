"""Parts of the wider format that are refused by name, so that none is ever ignored."""

CONFIG_KEYS = {
    "approval": {
        "preset": 'Write out its "approvers" and "rule", or its "stages", instead.',
        "required": 'Write "rule": "quorum" with a "quorum" instead, or leave the stage out.',
    },
    "trigger": {
        "endpoint": 'Use "trigger": "webhook" instead, which gets an address of its own.',
        "form": 'Declare "inputs" or a "schema" on a "manual" trigger instead.',
    },
}
"""Keys of built-in configs by step type, each with what to write instead."""


def refusal(what: str, instead: str) -> str:
    """Say that `what` is recognised but cannot run."""
    return f"{what} is not supported. {instead}"
