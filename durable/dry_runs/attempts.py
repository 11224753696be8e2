"""Attempts in a dry run. A config is checked as on a worker, and then a stand-in answers."""

import inspect
from copy import copy
from datetime import timedelta
from typing import Any

from durable import payloads
from durable.dry_runs import fans, stand_ins
from durable.dry_runs.assumptions import ASSUMED_FAILURE, ASSUMED_MESSAGE
from durable.dry_runs.player import Player
from durable.dry_runs.results import Basis
from durable.dry_runs.scenes import Scene
from durable.graph.failures import FailureCode
from durable.machine import events
from durable.machine.compensating import task_in_hand
from durable.machine.records import Parking
from durable.runtime import calls, reports
from durable.steps.builtin import BUILT_IN
from durable.steps.results import Done, Fail, Retry, Wait
from durable.steps.step_types import StepOptions, StepType

_ANSWER = "answer"
_STAND_INS = stand_ins.BY_TYPE | fans.BY_TYPE


async def attempt(player: Player) -> events.Event:
    """Return the report of the attempt that a player's state describes. It may lie ahead."""
    state, program, began = player.state, player.program, player.trial.now
    step_type = _step_type(player)
    if state.cleaning_up:
        player.arrival = None  # It was for the wait that has been abandoned.
        if wait := fans.abandon(player):
            registry = player.trial.library.app.registry
            return reports.of_result(wait, step_type, program, registry, state, began, began)
        return events.CleanedUp(began, state.node, began if step_type.on_cancel else None, False)
    scene = Scene(player)
    try:
        result = await _play(scene, step_type)
        registry = scene.app.registry
        report = reports.of_result(
            result, step_type, program, registry, state, began, scene.ends_at
        )
    except Exception as error:
        retry = step_type.options.retry
        failed = reports.of_error(error, retry, program, state, began, scene.ends_at)
        if not scene.expected:
            player.fault(failed.failure)
        return failed
    if isinstance(report, events.StepParked):
        scene.remarks.deadline = report.parking.timeout
        if scene.remarks.basis is Basis.SIMULATED:
            _end_wait(scene, report.parking)
    return report


def _end_wait(scene: Scene, parking: Parking) -> None:
    """A wait that `simulate` asked for gets its first event, with no payload, or its condition."""
    if parking.listeners:
        scene.arrive(parking.listeners[0].key)
    elif parking.condition is not None:
        scene.arrive(None, {})
    scene.remarks.basis = Basis.SIMULATED


def _step_type(player: Player) -> StepType[..., Any]:
    key = player.reader.interpreter.handler_type() or ""
    if known := BUILT_IN.get(key) or player.trial.library.app.step_types.get(key):
        return known
    # With no app, all that shows of a type is whether its node expects it to wait.
    unknown = StepType(key, _nothing, StepOptions(outcomes=lambda config: ()))
    if player.program.steps[player.state.node].escalations:
        unknown.resume(_nothing)
        unknown.reassign(_nothing)
    return unknown


def _nothing() -> None:
    """The functions of a step type that is not registered. They are never called."""


async def _play(scene: Scene, step_type: StepType[..., Any]) -> object:
    assume, work = scene.assume, scene.work
    call = calls.prepare(scene, step_type, scene.player.program, scene.state)
    assert call is not None
    if call.reassign_to is not None:
        scene.remarks.basis = Basis.ASSUMED
        return None
    stand_in = _STAND_INS.get(step_type.key)
    if work.signal is None:
        if assume.after and step_type.on_resume is None:
            _take_time(scene, step_type)
        if work.attempt <= assume.failures:
            scene.note("failures", assume.failures, made_up=False)
            raise scene.failing(Retry(ASSUMED_FAILURE, ASSUMED_MESSAGE))
    if stand_in:
        scene.fail_if_assumed()
        return await stand_in(scene, call)
    if step_type.on_simulate and not assume.decides:
        return await _simulate(scene, step_type)
    if assume.after and step_type.on_resume and work.signal is None:
        scene.arrive(_ANSWER)
        return Wait(event=_ANSWER)
    return _assumed(scene, step_type)


def _take_time(scene: Scene, step_type: StepType[..., Any]) -> None:
    timeout = task_in_hand(scene.player.program, scene.state).timeout
    limit = scene.now() + timedelta(
        seconds=timeout.seconds if timeout else step_type.options.timeout
    )
    due = scene.later()
    scene.ends_at = min(due, limit)
    if due > limit:
        message = "The attempt is assumed to outlast its timeout."
        raise scene.failing(Retry(FailureCode.STEP_TIMEOUT, message))


def _assumed(scene: Scene, step_type: StepType[..., Any]) -> Done:
    scene.fail_if_assumed()
    declared = step_type.options.outcomes
    if callable(declared):  # The edges show which of them are expected.
        declared = [
            name for name in scene.step.edges if name != "error" and not scene.state.undoing
        ]
    return scene.done(scene.outcome(declared or ["next"]), scene.sample())


async def _simulate(scene: Scene, step_type: StepType[..., Any]) -> object:
    hook, simulated = step_type.on_simulate, copy(step_type)
    assert hook is not None
    hears = hook.takes == 3 or hook.skips_config
    if scene.work.signal and not hears:
        return _assumed(scene, step_type)
    simulated.handler = simulated.on_resume = hook
    call = calls.prepare(scene, simulated, scene.player.program, scene.state)
    assert call is not None
    try:
        result = hook.call(*call.arguments)
        result = await result if inspect.isawaitable(result) else result
    except (Fail, Retry) as error:
        scene.expected = error.code != FailureCode.INVALID_CONFIG
        raise
    finally:
        scene.remarks.basis = Basis.SIMULATED
    if isinstance(result, Wait) or scene.state.undoing or not scene.is_varied:
        return result
    done = result if isinstance(result, Done) else Done("next", result)
    return scene.done(done.outcome, scene.varied(payloads.to_payload(done.output, "output")))
