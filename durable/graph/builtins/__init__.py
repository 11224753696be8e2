"""The configs of the built-in steps. Those of steps with handlers are read once resolved."""

from durable.graph.builtins.approvals import ApprovalConfig, ReassignConfig, StageConfig
from durable.graph.builtins.control import (
    BranchConfig,
    Case,
    ConditionConfig,
    EndConfig,
    LoopConfig,
    SetConfig,
)
from durable.graph.builtins.effects import (
    NotifyConfig,
    SetFieldConfig,
    StartWorkflowConfig,
    SubjectById,
    TransitionConfig,
    WebhookConfig,
)
from durable.graph.builtins.fans import Branch, MapConfig, ParallelConfig
from durable.graph.builtins.waits import DelayConfig, ListenConfig, SinceNode, WaitConfig

__all__ = [
    "ApprovalConfig",
    "Branch",
    "BranchConfig",
    "Case",
    "ConditionConfig",
    "DelayConfig",
    "EndConfig",
    "ListenConfig",
    "LoopConfig",
    "MapConfig",
    "NotifyConfig",
    "ParallelConfig",
    "ReassignConfig",
    "SetConfig",
    "SetFieldConfig",
    "SinceNode",
    "StageConfig",
    "StartWorkflowConfig",
    "SubjectById",
    "TransitionConfig",
    "WaitConfig",
    "WebhookConfig",
]
