"""Lifecycle listeners: which history events they hear of, and calling them."""

from collections.abc import Callable, Container, Sequence
from typing import Any

from durable import payloads
from durable.machine import events
from durable.machine.records import Phase, Subject
from durable.machine.state import State
from durable.payloads import Json
from durable.steps.callbacks import call_host
from durable.steps.listeners import LifecycleEvent, Occasion
from durable.store.outbox import Message, Notice, lifecycle_notice


def notices(event: events.Event, state: State, heard: Container[str]) -> list[Notice]:
    """Return what the `heard` listeners are told of an event that is about to be applied."""
    work, data = state.work, dict[str, Json]()
    own = work is None or work.phase is Phase.RUN
    match event:
        case events.StepCompleted() if own:
            name, data = Occasion.STEP_COMPLETED, {"outcome": event.outcome, "output": event.output}
        case events.StepParked():
            name = Occasion.STEP_WAITING
        case events.StepFailed() if own:
            attempt = work.attempt if work else 1
            name, data = Occasion.STEP_FAILED, {"attempt": attempt, "failure": event.failure}
        case events.Escalated():
            name, data = Occasion.ESCALATION_FIRED, {"level": event.level}
        case events.Terminated():
            name, data = Occasion.INSTANCE_CANCELLED, {"reason": "terminated"}
        case events.Ended() if ending := state.ending:
            name = Occasion(f"instance.{ending.status}")
            data = {"output": ending.output, "failure": ending.failure, "reason": ending.reason}
        case _:
            return []
    return [lifecycle_notice(name, state.node, data)] if name in heard else []


def around(
    recorded: list[Notice],
    first: bool,
    ended: events.Event | None,
    state: State,
    heard: Container[str],
) -> list[Notice]:
    """Add the instance's start to its first commit's notices, and its end to its last's."""
    started = first and Occasion.INSTANCE_STARTED in heard
    return [
        *([lifecycle_notice(Occasion.INSTANCE_STARTED, None, {})] if started else []),
        *recorded,
        *(notices(ended, state, heard) if ended else []),
    ]


async def tell(listeners: Sequence[Callable[..., Any]], message: Message) -> None:
    """Call each listener. If one raises, the others still hear, and all will hear again."""
    errors = []
    for listener in listeners:
        body = payloads.decode(message.payload)
        event = LifecycleEvent(
            id=message.id,
            name=Occasion(message.topic),
            at=message.created_at,
            instance_id=message.instance_id,
            definition=message.definition,
            owner=message.owner or None,
            subject=Subject.from_key(message.subject),
            node=body["node"],
            data=body["data"],
        )
        try:
            await call_host(listener, event)
        except Exception as error:
            errors.append(error)
    if errors:
        raise errors[0]
