"""Which children a step's config calls for, and the step's result from how they ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from durable import limits, payloads
from durable.graph.builtins import MapConfig, ParallelConfig, StartWorkflowConfig
from durable.graph.failures import EvaluationError, FailureCode
from durable.machine.fans import Fan, Join
from durable.machine.program import Step, branch_name
from durable.machine.records import Ending, Failure, Status
from durable.payloads import Json

_MESSAGE_CHARACTERS = 500  # For each of up to 100,000 errors. The child keeps its whole message.


@dataclass(frozen=True, slots=True)
class Brood:
    """Children that run one graph: a `definition`, or else the node's `inline` graph."""

    inputs: Sequence[Json]
    definition: str | None
    inline: str = ""
    started_by: StartWorkflowConfig | None = None
    """Set for the child of a `start_workflow`, which is not a branch of its parent."""


class Ended(NamedTuple):
    """A child that has ended."""

    position: int
    id: str | None
    ending: Ending


def of_map(node: str, config: MapConfig) -> tuple[Fan, list[Brood]]:
    """Plan a map's children. Raises `EvaluationError` if their inputs are too large together."""
    items, shared = config.items, config.input or {}
    if size := config.batch:
        items = [items[start : start + size] for start in range(0, len(items), size)]
    if (copies := len(payloads.encode(shared)) * len(items)) > limits.BULK_BYTES:
        raise EvaluationError(
            FailureCode.PAYLOAD_TOO_LARGE,
            f'A copy of "input" for each of {len(items):,} children is {copies:,} bytes; the limit '
            f'is {limits.BULK_BYTES:,}. Pass less, or raise "batch".',
        )
    inputs = [shared | {"item": item, "index": index} for index, item in enumerate(items)]
    join = Join.ALL if config.on_error == "fail" else Join.EACH
    fan = Fan(len(inputs), config.concurrency, join, config.results)
    return fan, [Brood(inputs, config.definition, branch_name(node, ""))]


def of_parallel(node: str, config: ParallelConfig) -> tuple[Fan, list[Brood]]:
    """Plan a child for each branch, in the order that they are written."""
    broods = [
        Brood([branch.input], branch.definition, branch_name(node, name))
        for name, branch in config.branches.items()
    ]
    return Fan(len(broods), len(broods), Join(config.join), collects=True), broods


def of_start(config: StartWorkflowConfig) -> tuple[Fan, list[Brood]]:
    """A `start_workflow` that waits has a fan of one."""
    brood = Brood([config.input], config.definition, started_by=config)
    return Fan(1, 1, Join.EACH, collects=False), [brood]


def map_output(fan: Fan, children: Sequence[Ended]) -> Json:
    """Return a map's output, or raise `EvaluationError` if it is too large.

    If it collects no results, `children` need only hold those that did not complete.
    """
    errors = []
    for position, _, ending in children:
        if ending.status is not Status.COMPLETED:
            failure = _failure_of(ending)
            message = failure.message[:_MESSAGE_CHARACTERS]
            errors.append({"index": position, "code": failure.code, "message": message})
    results = [_result(child.ending) for child in children] if fan.collects else []
    return _within_the_limit({"results": results, "errors": errors})


def parallel_output(fan: Fan, names: Sequence[str], children: Sequence[Ended]) -> Json:
    """The same for a parallel. If a branch has won, only that has a result."""
    results: dict[str, Json] = dict.fromkeys(names)
    for position, _, ending in children:
        if fan.decider in (None, position):
            results[names[position]] = _result(ending)
    winner = {} if fan.decider is None else {"winner": names[fan.decider]}
    return _within_the_limit({"results": results, **winner})


def culprit(fan: Fan) -> int | None:
    """Return the position of the child whose failure fails a settled fan's step, if one does."""
    if fan.overflowed:
        raise _too_large(fan.result_bytes)
    if fan.join is Join.ANY:
        return 0 if fan.decider is None else None
    return fan.decider


def may_hide(step: Step, code: str) -> bool:
    """Say whether a step that fails with this code could hide a child's failed compensation.

    It cannot if its instance goes straight on to undoing the children, which finds that child.
    """
    undone_instead = step.compensation is not None and "error" in step.compensation.on
    return code != FailureCode.COMPENSATION_FAILED and ("error" in step.edges or undone_instead)


def failure_from(child: Ended, branch: str | None = None) -> Failure:
    """Return a step's failure, which keeps the code of its child's."""
    failure = _failure_of(child.ending)
    which: Json = {"index": child.position} if branch is None else {"branch": branch}
    name = f"Item {child.position}" if branch is None else f'Branch "{branch}"'
    message = f'{name} stopped at "{child.ending.node}": {failure.message}'.rstrip(": ")
    details = which | {"instance": child.id, "details": failure.details}
    return Failure(failure.code, message, details)


def _failure_of(ending: Ending) -> Failure:
    cancelled = Failure(FailureCode.CHILD_CANCELLED, ending.reason or "It was cancelled.")
    return ending.failure or cancelled


def _result(ending: Ending) -> Json:
    return ending.output if ending.status is Status.COMPLETED else None


def _within_the_limit(output: Json) -> Json:
    if (size := len(payloads.encode(output).encode())) > limits.MAP_RESULT_BYTES:
        raise _too_large(size)
    return output


def _too_large(size: int) -> EvaluationError:
    return EvaluationError(
        FailureCode.PAYLOAD_TOO_LARGE,
        f"The children's results are at least {size:,} bytes; the limit is "
        f'{limits.MAP_RESULT_BYTES:,}. Have them store what they make, and set "results": false.',
    )
