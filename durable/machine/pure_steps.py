"""The built-in steps that the interpreter decides by itself, with no handler and no commit.

A decision may be cut short by an unread fact and tried again, so each one evaluates everything
before it changes the state.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias
from zoneinfo import ZoneInfo

from durable import payloads
from durable.errors import LimitExceeded
from durable.graph.builtins import LoopConfig
from durable.graph.conditions import compile_condition
from durable.graph.failures import EvaluationError, FailureCode
from durable.graph.fields import as_object
from durable.graph.model import Node
from durable.graph.values import compile_value
from durable.machine.records import Ending, Failure, Status
from durable.machine.state import State
from durable.payloads import Json

Decide: TypeAlias = Callable[[State], tuple[str, Json] | Ending]
"""Gives an outcome and an output, or ends the instance."""


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What a pure step needs to know of the graph around it."""

    zone: ZoneInfo
    inner_loops: Mapping[str, Sequence[str]]


def _trigger(node: Node, around: Surroundings) -> Decide:
    return lambda state: ("next", {"input": state.input, "trigger": state.trigger})


def _end(node: Node, around: Surroundings) -> Decide:
    if (restart := node.config.get("restart")) is not None:
        return _restart(node, as_object(restart))
    output = compile_value(node.config.get("output"))
    reason = compile_value(node.config.get("reason"))
    failed = node.config.get("status") == Status.FAILED

    def decide(state: State) -> Ending:
        result, why = _within_limits(output(state), "The output"), reason(state)
        if why is not None:
            why = payloads.storable(why if isinstance(why, str) else payloads.encode(why))
        if failed:
            failure = Failure(FailureCode.ENDED_BY_GRAPH, why or "")
            return Ending(Status.FAILED, node.id, result, failure, why)
        return Ending(Status.COMPLETED, node.id, result, None, why)

    return decide


def _restart(node: Node, config: dict[str, Json]) -> Decide:
    input = compile_value(config.get("input", {"ref": "input"}))
    return lambda state: Ending(
        Status.COMPLETED, node.id, _within_limits(input(state), "The input"), restart=True
    )


def _set(node: Node, around: Surroundings) -> Decide:
    values = {name: compile_value(raw) for name, raw in node.config.items()}

    def decide(state: State) -> tuple[str, Json]:
        new = {name: _within_limits(value(state), f"vars.{name}") for name, value in values.items()}
        # A new dict, because an earlier reference to `vars` as a whole may still hold the old one.
        state.vars = state.vars | new
        return "next", new

    return decide


def _condition(node: Node, around: Surroundings) -> Decide:
    holds = compile_condition(node.config["when"], around.zone)
    return lambda state: ("true" if holds(state) else "false", None)


def _branch(node: Node, around: Surroundings) -> Decide:
    cases = [
        (case["outcome"], compile_condition(case["when"], around.zone))
        for case in node.config["cases"]
    ]
    default = node.config.get("default") or "default"
    return lambda state: (next((name for name, holds in cases if holds(state)), default), None)


def _loop(node: Node, around: Surroundings) -> Decide:
    most = LoopConfig.model_validate(node.config).max
    inner = around.inner_loops[node.id]

    def decide(state: State) -> tuple[str, Json]:
        done = state.iterations.pop(node.id, 0)
        if done >= most:
            return "exhausted", {"iteration": done}
        state.iterations[node.id] = done + 1
        for loop in inner:
            state.iterations.pop(loop, None)
        return "continue", {"iteration": done + 1}

    return decide


def _within_limits(value: Json, what: str) -> Json:
    try:
        return payloads.to_payload(value, what)
    except LimitExceeded as error:
        raise EvaluationError(FailureCode.PAYLOAD_TOO_LARGE, str(error)) from None


PURE_STEPS: Mapping[str, Callable[[Node, Surroundings], Decide]] = {
    "trigger": _trigger,
    "end": _end,
    "set": _set,
    "condition": _condition,
    "branch": _branch,
    "loop": _loop,
}
