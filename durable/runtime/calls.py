"""Which of a step type's functions an attempt calls, with what, and whether it may."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from durable import payloads
from durable.graph.builtins import ReassignConfig
from durable.graph.failures import FailureCode
from durable.machine import escalating
from durable.machine.program import Program
from durable.machine.records import Phase
from durable.machine.state import State
from durable.payloads import Json
from durable.steps import parties
from durable.steps.annotations import explain
from durable.steps.context import Context, Host, host_of
from durable.steps.results import Fail, Retry
from durable.steps.step_types import Function, StepType


@dataclass(slots=True)
class Call:
    """A call that is ready to make."""

    ctx: Context
    function: Function
    arguments: tuple[object, ...]
    ability: str | None
    """What to ask the authorizer first, if anything."""
    reassign_to: Json
    """The config of a `reassign`, whose users have yet to be put in the arguments."""


def prepare(
    host: Host, step_type: StepType[..., Any], program: Program, state: State
) -> Call | None:
    """Return None if there is no cancel hook to run. Raises `Fail` for a config that is refused."""
    work, options = state.work, step_type.options
    assert work is not None
    function: Function | None = step_type.handler
    config, ability = state.config, options.ability or step_type.key
    extra = reassign_to = None
    if work.phase is Phase.CANCEL:
        function = step_type.on_cancel
        if function is None or work.skips_hook:
            return None
        if state.abandoned and state.abandoned.parking:
            extra = payloads.copy(state.abandoned.parking.state)
    elif signal := work.signal:
        function = step_type.on_resume
        payload, kept = payloads.copy(signal.payload), payloads.copy(signal.state)
        extra = replace(signal, payload=payload, state=kept)
    elif action := work.action:
        if escalating.action_type(program.steps[state.node], action) == "reassign":
            function, reassign_to, ability = step_type.on_reassign, action.config, "reassign"
        else:
            config = action.config
    if function is None:
        hook = "resume" if work.signal else "reassign"
        raise Fail(FailureCode.INVALID_CONFIG, f"{step_type.key} has lost its {hook} function.")

    ctx = Context(host, program, state)
    if function.takes < 2 or function.skips_config:
        arguments: tuple[object, ...] = (ctx, extra)
    else:
        try:
            adapter = function.config
            config = (adapter.validate_json if adapter else payloads.decode)(to_json(config))
        except Exception as error:
            if work.phase is Phase.CANCEL:
                return None  # The handler was refused this config too, so it took nothing.
            raise _refused(error) from None
        arguments = (ctx, config, extra)
    # Clean-up must run whatever has become of the actor's permissions.
    asks = options.guarded and work.phase is not Phase.CANCEL and needs_authority(host, program)
    return Call(ctx, function, arguments[: function.takes], ability if asks else None, reassign_to)


def needs_authority(host: Host, program: Program) -> bool:
    """Say whether an instance's steps are subject to the authorizer."""
    return program.on_behalf or host.app.registry.authorizer is not None


async def authorize(ctx: Context, ability: str) -> None:
    """Fail the attempt for good unless the authorizer allows it."""
    authorizer = ctx.app.registry.authorizer
    if authorizer is None:
        message = "The graph runs on behalf of a user, which needs app.authorizer()."
        raise Retry(FailureCode.ADAPTER_MISSING, message)
    allowed = await host_of(ctx).ask(
        authorizer,
        actor=ctx.actor,
        owner=ctx.owner,
        ability=ability,
        subject=ctx.subject,
        node=ctx.node,
        instance_id=ctx.instance_id,
    )
    if not isinstance(allowed, bool | None):  # Such as a query's rows, which might read as true.
        raise TypeError(f"The authorizer must return a bool, not {type(allowed).__name__}.")
    if not allowed:
        who = "The system" if ctx.actor is None else f'The user "{ctx.actor}"'
        raise Fail(FailureCode.AUTHORIZATION_DENIED, f'{who} lacks the ability "{ability}".')


async def with_users(call: Call) -> tuple[object, ...]:
    """Return a reassign hook's arguments, with the users that it is to hand over to."""
    try:
        to = ReassignConfig.model_validate_json(to_json(call.reassign_to)).to
    except ValidationError as error:
        raise _refused(error) from None
    users = parties.Users(await parties.resolve(call.ctx, to))
    if not users:
        raise Fail(FailureCode.NO_APPROVERS, "There is no one to reassign to.")
    takes_users = call.function.skips_config or call.function.takes == 3
    return (*call.arguments[:-1], users) if takes_users else call.arguments


def _refused(error: Exception) -> Fail:
    cause = explain(error, "config") if isinstance(error, ValidationError) else repr(error)
    return Fail(FailureCode.INVALID_CONFIG, cause)
