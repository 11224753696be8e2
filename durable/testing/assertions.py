"""Checks on an instance's path and status, which say what happened instead."""

from collections.abc import Sequence
from itertools import pairwise
from types import EllipsisType

from durable.client.description import Description
from durable.client.instance import Instance
from durable.client.searching import check_status
from durable.errors import InvalidInput
from durable.machine.records import Phase
from durable.machine.step_runs import StepRun

__tracebackhide__ = True

_MOST_SHOWN = 40


def path_of(runs: Sequence[StepRun]) -> list[str]:
    """List the node of each visit, and "undo <node>" for each compensation, in order."""
    names = {Phase.RUN: "{}", Phase.COMPENSATE: "undo {}"}
    visits = dict.fromkeys((run.node, run.visit, run.phase) for run in runs if run.phase in names)
    return [names[phase].format(node) for node, _, phase in visits]


async def assert_path(instance: Instance, expected: Sequence[str | EllipsisType]) -> None:
    """Raise `AssertionError` unless the path is this, with `...` for any stretch of it."""
    for name in expected:
        if not isinstance(name, str | EllipsisType):
            raise InvalidInput(f"A path is node ids and `...`, each an argument; not {name!r:.60}.")
    path = path_of(await instance.steps())
    if difference := _difference(path, expected):
        raise AssertionError(
            f"{difference}\nExpected: {_route(expected)}\n    Took: {_route(path)}\n"
            + await account(instance)
        )


async def assert_status(
    instance: Instance, status: str, node: str | None, code: str | None
) -> None:
    """Raise `AssertionError` unless the instance has this status, and any node or code given."""
    check_status(status)
    found = await instance.describe()
    found_code = found.failure.code if found.failure else None
    if found.status != status or node not in (None, found.node) or code not in (None, found_code):
        expected = _standing(status, node, code)
        raise AssertionError(f"Expected the instance to be {expected}.\n{await account(instance)}")


async def account(instance: Instance) -> str:
    """Tell where an instance stands, and its latest attempts."""
    found, runs = await instance.describe(), await instance.steps()
    failure = found.failure
    standing = _standing(found.status, found.node, failure.code if failure else None)
    why = failure.message if failure else found.why or found.reason or ""
    earlier = [f"  ({len(runs) - _MOST_SHOWN} earlier attempts)"] if len(runs) > _MOST_SHOWN else []
    lines = [_line(run, found) for run in runs[-_MOST_SHOWN:]]
    return "\n".join([f"It is {standing}. {why}".strip(), *earlier, *lines])


def _difference(path: list[str], expected: Sequence[str | EllipsisType]) -> str | None:
    def after(place: int) -> str:
        return f'After "{path[place - 1]}"' if place else "At the start"

    def instead(place: int, wanted: str) -> str:
        came = f'"{path[place]}"' if place < len(path) else "nothing"
        return f"{after(place)} came {came}, where {wanted} was expected."

    reached = [0]  # Each length of the path that fits what has been expected so far.
    for before, name in pairwise([None, *expected]):
        if name is ...:
            reached = list(range(reached[0], len(path) + 1))
        elif onward := [place + 1 for place in reached if path[place : place + 1] == [name]]:
            reached = onward
        elif before is ...:
            return f'{after(reached[0])} there is no "{name}".'
        else:
            return instead(reached[-1], f'"{name}"')
    return None if reached[-1] == len(path) else instead(reached[-1], "nothing more")


def _route(path: Sequence[object]) -> str:
    names = ["..." if name is ... else str(name) for name in path]
    half = _MOST_SHOWN // 2
    if len(names) > _MOST_SHOWN:
        names[half:-half] = [f"({len(names) - _MOST_SHOWN} more)"]
    return " > ".join(names)


def _standing(status: str, node: str | None, code: str | None) -> str:
    return status + (f' at "{node}"' if node else "") + (f" with the code {code}" if code else "")


def _line(run: StepRun, instance: Description) -> str:
    since = str(run.started_at - instance.started_at).partition(".")[0]
    phase = "" if run.phase is Phase.RUN else f" ({run.phase}: {run.type})"
    attempt = f", attempt {run.attempt}" if run.attempt > 1 else ""
    result = f"{run.error.code}: {run.error.message}".rstrip(": ") if run.error else run.outcome
    return f"  {since:>18}  {run.node}{phase}{attempt}: {run.status}" + (
        f", {result}" if result else ""
    )
