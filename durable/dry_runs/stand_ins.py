"""The built-in steps in a dry run. Those with no effects run their real handlers."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, replace
from decimal import Decimal
from typing import Any, TypeAlias

from durable import payloads
from durable.dry_runs.scenes import Scene
from durable.errors import InvalidInput
from durable.graph.builtins import ApprovalConfig, ListenConfig, WaitConfig
from durable.graph.conditions import compile_condition, compile_filter
from durable.graph.failures import EvaluationError, FailureCode
from durable.graph.parties import Party
from durable.graph.tally import ApprovalStage
from durable.machine.records import SignalKind
from durable.payloads import Json
from durable.runtime.calls import Call
from durable.steps import approving, parties
from durable.steps.builtin.transition import lifecycle_for, wrong_state
from durable.steps.results import Done, Fail, Wait
from durable.store.approval_requests import Decision

StandIn: TypeAlias = Callable[[Scene, Call], Awaitable[object]]

_DECISION = "decision"


def config_of(call: Call) -> Any:
    """Return the checked config that the real handler would have got."""
    return call.arguments[1]


async def _delay(scene: Scene, call: Call) -> object:
    return await call.function.call(*call.arguments)


async def _wait(scene: Scene, call: Call) -> object:
    result = await call.function.call(*call.arguments)
    if scene.work.signal is None:
        config: WaitConfig = config_of(call)
        if config.condition is None:
            _send(scene, config.listeners())
        else:
            await _meet(scene, config.condition)
    return result


def _send(scene: Scene, listeners: dict[str, ListenConfig]) -> None:
    """Have the event come that gives the outcome. One that the caller wrote must pass `where`."""
    outcome = scene.outcome([*listeners, "timed_out"])
    scene.note("outcome", outcome, made_up=scene.assume.outcome is None)
    if listener := listeners.get(outcome):
        sample = scene.sample()
        payload = scene.output(sample, made_up=sample["payload"] is not None)["payload"]
        where = {"all": []} if scene.assume.output is None else listener.where or {"all": []}
        if compile_filter(where, scene.ctx.timezone)(replace(scene.state, trigger=payload)):
            scene.arrive(outcome, payload)


async def _meet(scene: Scene, condition: Json) -> None:
    """A condition that does not hold of the samples is assumed to come true, or to time out."""
    source = scene.trial.facts(scene.player.sheet, scene.player.subject, scene.now())
    scope = replace(scene.state, facts={})
    try:
        holds = await source.evaluate(compile_condition(condition, scene.ctx.timezone), scope)
    except EvaluationError as error:
        raise Fail(error.code, error.message) from None
    if holds and not scene.assume.outcome:
        scene.arrive(None, scope.facts)
    elif scene.outcome(["met", "timed_out"]) == "met":
        scene.note("outcome", "met", made_up=scene.assume.outcome is None)
        scene.arrive(None, {})


async def _approval(scene: Scene, call: Call) -> Done | Wait:
    if (signal := scene.work.signal) is None:
        return await _ask(scene, config_of(call))
    outcome = "expired" if signal.kind is SignalKind.TIMEOUT else signal.payload
    askees = {"approved": signal.state, "rejected": signal.state[:1]}.get(outcome, [])
    decisions = [
        asdict(Decision(user, outcome == "approved", None, scene.now(), stage))
        for stage, user in enumerate(askees, 1)
    ]
    output = {"request_id": "<request>", "decisions": payloads.to_payload(decisions, "decisions")}
    return scene.done(outcome, output)


async def _ask(scene: Scene, config: ApprovalConfig) -> Wait:
    """The wait's state has one approver of each stage, who is taken to decide it."""
    excluded, _ = await _users(scene, config.exclude)
    deciders = []
    for stage in config.all_stages():
        users, complete = await _users(scene, stage.approvers)
        approvers = approving.eligible(users, excluded)
        if complete:
            approving.check_enough(ApprovalStage(stage.name, stage.rule, stage.quorum, approvers))
        deciders.append(approvers[0].user if approvers else "<approver>")
    expires = ["expired"] if config.expires_in else []
    if (outcome := scene.outcome(["approved", "rejected", *expires, "cancelled"])) != "expired":
        scene.arrive(_DECISION, outcome)
    return Wait(event=_DECISION, timeout=config.expires_in, state=deciders)


async def _users(scene: Scene, named: Sequence[Party]) -> tuple[dict[str, Decimal], bool]:
    """Resolve the parties that need no directory, and say whether that was all of them."""
    unknown = ("role",) if scene.state.by else ("role", "triggered_by")
    known = [party for party in named if party.kind not in unknown]
    users = await parties.resolve(scene.ctx, known, members_only=False)
    return users, len(known) == len(named)


async def _notify(scene: Scene, call: Call) -> Done:
    users, complete = await _users(scene, config_of(call).recipients)
    return scene.done("next", {"recipients": len(users) + (not complete)}, made_up=not complete)


async def _webhook(scene: Scene, call: Call) -> Done:
    return scene.done("queued", {"delivery": "<delivery>"})


async def _set_field(scene: Scene, call: Call) -> Json:
    config, subject, value = config_of(call), scene.player.subject, config_of(call).value
    assert subject is not None
    if kind := scene.app.registry.subjects.get(subject.type):
        name = next(name for name in kind.writable if kind.written_as(name) == config.name)
        try:
            value = payloads.to_payload(kind.typed(name, value), "value")
        except InvalidInput as error:
            raise Fail(FailureCode.TYPE_MISMATCH, str(error)) from None
    scene.trial.write(subject, config.name, value)
    output = {"field": config.field, "value": config.value}
    return output if scene.assume.output is None else scene.done("next", output)


async def _transition(scene: Scene, call: Call) -> Done:
    config, subject, trial = config_of(call), scene.player.subject, scene.trial
    assert subject is not None
    moved = None
    if scene.app.registry.lifecycles:
        lifecycle = lifecycle_for(scene.ctx, subject.type, config)
        field = lifecycle.subject_type.written_as(lifecycle.field)
        move = lifecycle.transitions[config.transition]
        state, moved = trial.record(subject).get(field), (field, move.target)
        certain = trial.is_real(subject, field) and not scene.assume.outcome
        if certain and state not in move.sources:
            message = wrong_state(config.transition, state)
            return Done("denied", {"code": "invalid_state", "message": message})
    if (outcome := scene.outcome(["transitioned", "denied"])) == "denied":
        return scene.done(outcome, {"code": "guard_refused", "message": "<message>"})
    if moved:
        trial.write(subject, *moved)
    return scene.done(outcome, {"transition": config.transition}, made_up=False)


BY_TYPE: dict[str, StandIn] = {
    "delay": _delay,
    "wait": _wait,
    "approval": _approval,
    "notify": _notify,
    "webhook": _webhook,
    "set_field": _set_field,
    "transition": _transition,
}
