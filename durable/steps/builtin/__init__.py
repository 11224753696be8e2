"""The built-in steps that have handlers. They are written on the API that users have."""

from collections.abc import Mapping
from typing import Any

from durable.steps.builtin.approval import approval
from durable.steps.builtin.awaiting import undo_children
from durable.steps.builtin.delay_and_wait import delay, wait
from durable.steps.builtin.map_and_parallel import map_items, parallel
from durable.steps.builtin.notify import notify
from durable.steps.builtin.set_field import set_field
from durable.steps.builtin.start_workflow import start_workflow
from durable.steps.builtin.transition import transition
from durable.steps.builtin.webhook import webhook
from durable.steps.step_types import StepType

_ALL: list[StepType[..., Any]] = [
    delay,
    wait,
    set_field,
    start_workflow,
    approval,
    notify,
    transition,
    webhook,
    map_items,
    parallel,
    undo_children,
]

BUILT_IN: Mapping[str, StepType[..., Any]] = {step_type.key: step_type for step_type in _ALL}
