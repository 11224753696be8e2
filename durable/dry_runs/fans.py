"""The steps that start children, in a dry run."""

from collections.abc import Callable, Sequence
from functools import partial

from durable.dry_runs.families import Family, Launch
from durable.dry_runs.library import Sheet
from durable.dry_runs.origins import EACH
from durable.dry_runs.player import Player
from durable.dry_runs.records import Position, Start
from durable.dry_runs.scenes import Scene
from durable.dry_runs.stand_ins import StandIn, config_of
from durable.graph.builtins import StartWorkflowConfig
from durable.graph.failures import EvaluationError
from durable.graph.paths import MISSING, child
from durable.machine import child_steps, events
from durable.machine.child_steps import Brood
from durable.machine.compensating import UNDO_CHILDREN
from durable.machine.fans import Fan, Word, has_winner
from durable.machine.records import Ending, Status
from durable.payloads import Json
from durable.runtime import children
from durable.runtime.calls import Call
from durable.steps.builtin.awaiting import UNTIL_SETTLED, not_undone
from durable.steps.results import Done, Fail, Wait
from durable.store.fans import SETTLED


def abandon(player: Player) -> Wait | None:
    """The cancel hook of a visit that has children. It lasts until they have cleaned up."""
    if (family := _family(player)) is None:
        return None
    if not family.fan.abandoned:
        family.tell(Word.ABANDON)
    return None if _has_settled(player, family) else UNTIL_SETTLED


async def _fan_out(scene: Scene, call: Call) -> Json:
    if scene.assume.output is not None:
        return scene.done("next", None)
    node = scene.step.node
    names = list(node.config["branches"]) if node.type == "parallel" else []
    try:
        if (family := _family(scene.player)) is None:
            plan = child_steps.of_parallel if names else child_steps.of_map
            fan, all_broods = plan(node.id, config_of(call))
            if not fan.size:
                return child_steps.map_output(fan, [])
            return await _open(scene, fan, all_broods, names)
        if not _has_settled(scene.player, family):
            return UNTIL_SETTLED
        fan = family.fan
        if (culprit := child_steps.culprit(fan)) is not None:
            failure = child_steps.failure_from(
                family.ended(culprit), names[culprit] if names else None
            )
            cause = Fail(failure.code, failure.message, failure.details)
            raise scene.failing(_not_undone(scene, family, cause) or cause)
        if has_winner(fan) and (stuck := _not_undone(scene, family, None)):
            raise scene.failing(stuck)
        ended = [family.ended(position) for position in range(fan.size)]
        return (
            child_steps.parallel_output(fan, names, ended)
            if names
            else child_steps.map_output(fan, ended)
        )
    except EvaluationError as error:
        cause = Fail(error.code, error.message)
        if family and family.fan.overflowed:
            cause = _not_undone(scene, family, cause) or cause
        raise cause from None


def _not_undone(scene: Scene, family: Family, cause: Fail | None) -> Fail | None:
    if cause is None or child_steps.may_hide(scene.step, cause.code):
        for position in sorted(family.undoable()):
            if family.ended(position).ending.status is not Status.COMPLETED:
                return not_undone(family.walked[position].id, cause)
    return None


async def _start_workflow(scene: Scene, call: Call) -> Done | Wait:
    player, assume = scene.player, scene.assume
    if scene.work.signal is None:
        config: StartWorkflowConfig = config_of(call)
        fan, (brood,) = child_steps.of_start(config)
        sheet = _sheet(scene, brood)
        if sheet and config.wait and not (assume.decides or assume.after or scene.state.undoing):
            return await _open(scene, fan, [brood], [])
        if sheet:
            await _admit(scene, brood, sheet, config.input)
        if not config.wait:
            return scene.done("started", {"instance": "<instance>", "output": None})
        if assume.after:
            scene.arrive(SETTLED)
            return UNTIL_SETTLED
    if scene.state.undoing or (family := _family(player)) is None:
        outcome = scene.outcome(["completed", "failed", "cancelled"])
        return scene.done(
            outcome, {"instance": "<instance>", "output": _at(scene.sample(), "output")}
        )
    if not _has_settled(player, family):
        return UNTIL_SETTLED
    _, id, ending = family.ended(0)
    return Done(ending.status, {"instance": id, "output": ending.output})


async def _undo_children(scene: Scene, call: Call) -> Wait | None:
    family = _family(scene.player)
    assert family is not None
    signal, attempt = scene.work.signal, scene.work.attempt
    if signal is None or signal.state != attempt:  # After a failure, they get another try.
        family.tell(Word.UNDO)
    if not family.settled:
        return Wait(event=SETTLED, state=attempt)
    for position in family.undoable():
        raise scene.failing(not_undone(family.walked[position].id))
    return None


def _visit(player: Player) -> tuple[int, str, int]:
    return player.state.origin.restarts, player.state.node, player.state.visit


def _family(player: Player) -> Family | None:
    return player.families.get(_visit(player))


def _has_settled(player: Player, family: Family) -> bool:
    if family.settled and family.undoable():
        player.record(events.ChildrenUndoable(player.trial.now, player.state.node))
    return family.settled


async def _open(scene: Scene, fan: Fan, all_broods: Sequence[Brood], names: Sequence[str]) -> Wait:
    """Every child's start is checked. A map's first items are walked, and those assumed of."""
    player, trial = scene.player, scene.trial
    launches: dict[int, Launch] = {}
    endings: dict[int, Ending] = {}
    models: set[int] = set()
    for first, brood in enumerate(all_broods):
        branch = names[first] if names else None
        if (sheet := _sheet(scene, brood)) is None:
            result = _at(scene.sample(), "results", branch or "0")
            scene.note(f"output.results.{branch or EACH}", result, made_up=True)
            ending = Ending(Status.COMPLETED, "", result)
            endings |= dict.fromkeys(range(first, first + len(brood.inputs)), ending)
            continue
        way = ".".join(filter(None, [scene.state.node, branch]))
        for position, input in enumerate(brood.inputs, first):
            trial.budget.spend()
            start = await _admit(scene, brood, sheet, input)
            own = f"{way}.{position}" if scene.step.node.type == "map" else way
            special = own != way and trial.script.narrow(player.position.scripted, [own])
            if not special and len(models) < trial.scenario.max_items:
                models.add(position)
            if names or special or position in models:
                launches[position] = partial(_launch, player, sheet, start, own, way)
    family = scene.remarks.family = Family(player, fan, launches, endings, models)
    player.families[_visit(player)] = family
    return UNTIL_SETTLED


def _launch(
    parent: Player, sheet: Sheet, start: Start, own: str, way: str, on_end: Callable[[], None]
) -> Player:
    above, trial = parent.position, parent.trial
    position = Position(
        name=f"{above.name}.{own}" if above.name else own,
        prefix=f"{above.prefix}{way}.",
        scripted=trial.script.narrow(above.scripted, list(dict.fromkeys([own, way]))),
        depth=above.depth + 1,
        on_end=on_end,
    )
    return Player(trial, sheet, position, start, parent.attempt)


def _sheet(scene: Scene, brood: Brood) -> Sheet | None:
    library = scene.trial.library
    children.check_depth(scene.player.position.depth)
    if brood.definition is None:
        return library.inline(scene.player.sheet, brood.inline)
    with children.refusals():
        return library.definition(brood.definition)


async def _admit(scene: Scene, brood: Brood, sheet: Sheet, input: Json) -> Start:
    subject, wanted = scene.player.subject, sheet.version.subject_type
    with children.refusals():
        if sheet.bare and wanted is None:
            subject = None  # It may be published with a subject type that it never reads.
        elif brood.definition:
            subject = children.subject_of_child(brood.started_by, subject, wanted)
        return Start(input, await scene.trial.admit(sheet, input, subject), subject)


def _at(value: Json, *keys: str) -> Json:
    for key in keys:
        value = child(value, key)
    return None if value is MISSING else value


BY_TYPE: dict[str, StandIn] = {
    "map": _fan_out,
    "parallel": _fan_out,
    "start_workflow": _start_workflow,
    UNDO_CHILDREN.type: _undo_children,
}
