"""Turning a handler's `Wait` into what the history records: checked, with its times computed."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, datetime, timedelta

from durable import limits, payloads
from durable.errors import InvalidInput, did_you_mean
from durable.graph.calendars import Almanac
from durable.graph.conditions import compile_condition, compile_filter
from durable.graph.durations import parse_duration, to_seconds
from durable.graph.instants import parse_instant
from durable.machine.program import Program
from durable.machine.records import Listener, Parking
from durable.machine.state import State
from durable.steps.results import Listen, Wait

_SHORTEST_POLL = 0.1


def park(wait: Wait, program: Program, almanac: Almanac, state: State, now: datetime) -> Parking:
    """Raises `ValueError`, with the cause, if the wait makes no sense."""
    listeners = tuple(_listener(key, on, program, state, now) for key, on in _listens(wait))
    parking = Parking(
        opened_at=now,
        listeners=listeners,
        until=_deadline(wait.until, almanac, now),
        timeout=_deadline(wait.timeout, almanac, now),
        probe=bool(wait.probe),
        state=payloads.to_payload(wait.state, "Wait's state"),
    )
    if wait.condition is not None:
        condition = payloads.to_payload(wait.condition, "Wait's condition")
        compile_condition(condition, program.zone)
        poll = max(to_seconds(wait.poll, "poll"), _SHORTEST_POLL)
        return replace(parking, condition=condition, poll=poll)
    if not (listeners or parking.until or parking.timeout or parking.probe):
        raise InvalidInput(
            "This Wait would never end. Give it an event, a condition, `until` or `timeout`."
        )
    return parking


def _listens(wait: Wait) -> Iterable[tuple[str, Listen]]:
    if wait.event is not None:
        yield wait.event, Listen(wait.event, wait.correlation)
    elif wait.correlation is not None and not wait.events:
        raise InvalidInput("This Wait has a correlation but no event.")
    if isinstance(wait.events, str):
        raise InvalidInput("Wait's `events` is a list or a dict. For one event, use `event`.")
    named = wait.events if isinstance(wait.events, Mapping) else {n: n for n in wait.events or ()}
    for key, given in named.items():
        if isinstance(given, Listen):
            listen = given
        else:
            try:
                listen = Listen(given) if isinstance(given, str) else Listen(**given)
            except TypeError as error:
                raise InvalidInput(f'Wait\'s events["{key}"] is not understood: {error}.') from None
        if listen.correlation is None:
            listen = replace(listen, correlation=wait.correlation)
        yield key, listen


def _listener(key: str, listen: Listen, program: Program, state: State, now: datetime) -> Listener:
    where = payloads.to_payload(listen.where, "where")
    if where is not None:
        compile_filter(where, program.zone)
    correlation = payloads.check_id(listen.correlation, "correlation")
    by_subject = state.subject if correlation is None and listen.match != "any" else None
    return Listener(
        key=payloads.check_name(key, "The key of an event"),
        event=payloads.check_name(listen.event, "The event's name"),
        since=_since(listen.since, program, state, now),
        correlation=correlation,
        subject=by_subject.key if by_subject else None,
        where=where,
    )


def _since(since: object, program: Program, state: State, now: datetime) -> datetime:
    match since:
        case None:
            return state.hears_since
        case "wait":
            return state.entered[state.node] if not state.undoing else now
        case {"node": str(node)}:
            if node not in program.steps:
                raise InvalidInput(
                    f'since names no node "{node}".{did_you_mean(node, program.steps)}'
                )
            return state.entered.get(node, state.hears_since)
    return now - min(timedelta(seconds=to_seconds(since, "since")), limits.EVENT_RETENTION)


def _deadline(given: object, almanac: Almanac, now: datetime) -> datetime | None:
    if given is None:
        return None
    if isinstance(given, date) or (isinstance(given, str) and given[4:5] == "-"):
        return parse_instant(given, almanac.zone)
    return almanac.after(parse_duration(given), now)
