"""What the caller assumes of steps, and which assumption holds for a visit."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypeAlias

from durable import payloads
from durable.dry_runs.library import Library, Sheet
from durable.errors import InvalidInput, did_you_mean
from durable.graph.builtins.catalogue import BUILT_INS
from durable.graph.durations import parse_duration
from durable.graph.paths import as_index
from durable.graph.wording import listed, show
from durable.machine.program import Step
from durable.steps.results import DurationLike

ASSUMED_FAILURE = "assumed_failure"
ASSUMED_MESSAGE = "This failure was assumed."
COMPENSATION = ":compensate"
"""Follows a node's name, to name the step that undoes it."""


@dataclass(frozen=True, slots=True)
class Assume:
    """What a visit does in a dry run. Whatever is left out is simulated or made up.

    `failures` attempts fail first, and are retried by the policy. Then the step takes `after`, and
    gives `outcome` and `output`, or fails for good with the code `error`. The outcome "error" is
    a failure with any code.
    """

    outcome: str | None = None
    output: object = None
    error: str | None = None
    failures: int = 0
    after: DurationLike | None = None

    @property
    def code(self) -> str | None:
        """The code that the visit fails with, if it fails."""
        return self.error or (ASSUMED_FAILURE if self.outcome == "error" else None)

    @property
    def decides(self) -> bool:
        """Whether it says anything about the result."""
        return (self.outcome, self.output, self.error) != (None, None, None)


AssumeLike: TypeAlias = Assume | str | Mapping[str, Any]
"""Text is an outcome, and a mapping has the fields of `Assume`."""

Cues: TypeAlias = Mapping[str, Sequence[Assume]]
"""By a node's name, the assumption for each visit. The last one repeats."""

NOTHING = Assume()
_FIELDS = [field.name for field in fields(Assume)]


class Script:
    """Assumptions, found by the names that lead to an instance. The caller's are `given`."""

    def __init__(self, cues: Cues, given: Collection[str]) -> None:
        self.given = given
        self._under: dict[str, dict[str, Sequence[Assume]]] = {}
        for name, visits in cues.items():
            *way, node = name.split(".")
            prefixes = ["".join(f"{part}." for part in way[:n]) for n in range(len(way) + 1)]
            for prefix in prefixes:
                self._under.setdefault(prefix, {})
            self._under[prefixes[-1]][node] = visits

    def narrow(self, prefixes: Sequence[str], ways: Sequence[str]) -> list[str]:
        """Return those of a child's prefixes that anything is assumed under, exact ones first."""
        longer = (f"{prefix}{way}." for prefix in prefixes for way in ways)
        return [prefix for prefix in longer if prefix in self._under]

    def cues(self, prefixes: Sequence[str]) -> dict[str, tuple[str, Sequence[Assume]]]:
        """Map an instance's nodes to the names and the assumptions that hold for them."""
        return {
            node: (prefix + node, visits)
            for prefix in reversed(prefixes)
            for node, visits in self._under.get(prefix, {}).items()
        }


def at_visit(visits: Sequence[Assume], visit: int) -> Assume:
    """Return the assumption for a visit, counted from 1."""
    return visits[min(visit, len(visits)) - 1]


def read_cues(raw: object, library: Library) -> Cues:
    """Check `assume` against the graph. Raises `InvalidInput`."""
    if not isinstance(raw, Mapping):
        raise InvalidInput(f'assume maps nodes to outcomes, as in {{"a": "b"}}, not {show(raw)}.')
    cues = {}
    for name, given in raw.items():
        try:
            step = _find(str(name).removesuffix(COMPENSATION).split("."), library.root, library)
            cues[name] = [_read(v) for v in (given if isinstance(given, list | tuple) else [given])]
            if not cues[name]:
                raise InvalidInput("the list is empty. It has an entry for each visit.")
            for assume in cues[name]:
                _check(assume, step, undoing=name.endswith(COMPENSATION))
        except InvalidInput as error:
            raise InvalidInput(f"Cannot assume {show(name)}: {error}") from None
    return cues


def _read(raw: object) -> Assume:
    if isinstance(raw, Mapping):
        for key in raw.keys() - _FIELDS:
            hint = did_you_mean(str(key), _FIELDS) or f" It has {listed(_FIELDS)}."
            raise InvalidInput(f"an assumption has no key {show(key)}.{hint}")
        raw = Assume(**raw)
    elif isinstance(raw, bool | str):
        raw = Assume(raw if isinstance(raw, str) else show(raw))
    elif not isinstance(raw, Assume):
        raise InvalidInput(f"give an outcome, an Assume or a list of those, not {show(raw)}.")
    if type(raw.failures) is not int or raw.failures < 0:
        raise InvalidInput(f"failures is a count of attempts, not {show(raw.failures)}.")
    after = None if raw.after is None else parse_duration(raw.after)
    if after and after.negative:
        raise InvalidInput(f"after must not be negative, but is {after}.")
    if raw.code and (raw.outcome not in (None, "error") or raw.output is not None):
        raise InvalidInput("a step that fails has no outcome and no output.")
    outcome = payloads.check_id(raw.outcome, "outcome")
    error = payloads.check_id(raw.error, "error")
    return Assume(outcome, payloads.to_payload(raw.output, "output"), error, raw.failures, after)


def _find(parts: list[str], sheet: Sheet, library: Library) -> Step:
    node, *rest = parts
    if (step := sheet.program.steps.get(node)) is None:
        hint = did_you_mean(node, sheet.program.steps)
        raise InvalidInput(f"there is no node {show(node)}.{hint}")
    if not rest:
        return step
    children, branch = library.children(sheet, step), ""
    if step.node.type == "parallel":
        branch = rest.pop(0)
        if branch not in children or not rest:
            raise InvalidInput(f"name a branch and then its node. There are {listed(children)}.")
    elif step.node.type == "map" and len(rest) > 1 and as_index(rest[0]) is not None:
        del rest[0]
    if branch not in children or (inner := children[branch].sheet) is None:
        raise InvalidInput(f"{show(node)} waits for no child whose graph is known.")
    return _find(rest, inner, library)


def _check(assume: Assume, step: Step, *, undoing: bool) -> None:
    kind = step.node.type
    if undoing:
        if step.compensation is None:
            raise InvalidInput('the node has no "compensate".')
        return
    if step.decide and (assume.output is not None or assume.failures or assume.after):
        raise InvalidInput(f"the engine decides a {show(kind)} at once. Assume only its outcome.")
    if kind == "delay" and (assume.after or assume.output is not None):
        raise InvalidInput("a delay takes as long as its config says, and makes its own output.")
    detached = kind == "start_workflow" and not step.node.config.get("wait")
    if assume.after and (kind in ("map", "parallel") or detached):
        raise InvalidInput("it takes as long as the children that it waits for. Assume of those.")
    payload = isinstance(assume.output, dict) and assume.output.keys() == {"payload"}
    if kind == "wait" and assume.output is not None and not payload:
        raise InvalidInput('the output of a wait is {"payload": ...}.')
    built_in = BUILT_INS[kind].outcomes(step.node.config) if kind in BUILT_INS else None
    outcomes = dict.fromkeys([*(built_in or ()), *step.edges, "error"])
    if assume.outcome is not None and assume.outcome not in outcomes:
        hint = did_you_mean(assume.outcome, outcomes) or f" It has {listed(outcomes)}."
        raise InvalidInput(f"the node has no outcome {show(assume.outcome)}.{hint}")
