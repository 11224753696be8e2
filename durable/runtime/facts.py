"""Answering the interpreter's `Read`: the values that a replay could not work out again."""

from datetime import datetime

from durable.graph.durations import parse_duration
from durable.graph.failures import FailureCode
from durable.graph.scope import Scope
from durable.machine import events
from durable.machine.commands import DEADLINE
from durable.machine.program import Program
from durable.machine.records import Failure
from durable.machine.state import State


def answer(fact: str, program: Program, state: State, now: datetime) -> events.Event:
    """Return the event that records a fact, or fails the step if it cannot be had."""
    try:
        if fact == DEADLINE and program.timeout:
            value = program.timeout.after(state.timed_from, program.zone).isoformat()
        else:
            value = read_time(fact, program, state, now)
    except ValueError as error:
        failure = Failure(FailureCode.INVALID_CONFIG, str(error))
        return events.StepFailed(now, state.node, now, failure)
    return events.FactRead(now, fact, value)


def read_time(fact: str, program: Program, scope: Scope, now: datetime) -> str:
    """Work out `now`, or a time relative to it."""
    if fact == "now":
        return now.isoformat()
    if "now" in scope.facts:
        now = datetime.fromisoformat(scope.facts["now"])
    return parse_duration(fact.removeprefix("relative:")).after(now, program.zone).isoformat()
