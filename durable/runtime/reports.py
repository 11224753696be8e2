"""What a handler returned or raised, as an event of the history."""

import logging
import traceback
from datetime import datetime, timedelta
from enum import Enum
from typing import Any

from durable import payloads
from durable.errors import InvalidInput
from durable.graph.calendars import UnknownCalendar
from durable.graph.failures import FailureCode
from durable.graph.retries import RetryPolicy, policy_in_force
from durable.machine import events
from durable.machine.compensating import task_in_hand
from durable.machine.program import Program
from durable.machine.records import Failure
from durable.machine.state import State
from durable.runtime.jitter import jitter
from durable.runtime.parking import park
from durable.runtime.telemetry.logs import Private
from durable.steps.context import unstorable
from durable.steps.registry import Registry
from durable.steps.results import Done, Fail, Retry, Wait
from durable.steps.step_types import StepType

log = logging.getLogger("durable.worker")

_LONGEST_BACKOFF = timedelta(days=36_500).total_seconds()


def of_result(
    result: object,
    step_type: StepType[..., Any],
    program: Program,
    registry: Registry,
    state: State,
    began: datetime,
    now: datetime,
) -> events.StepCompleted | events.StepParked:
    """Raises `Fail` if the result cannot be recorded, or `Retry` if another worker could do it."""
    if isinstance(result, Wait):
        if step_type.on_resume is None and not state.cleaning_up:
            name = getattr(step_type, "__name__", "handler")
            message = f"{step_type.key} returned Wait, but has no @{name}.resume function."
            raise Fail(FailureCode.INVALID_OUTPUT, message)
        try:
            parking = park(result, program, registry.almanac(program), state, now)
            return events.StepParked(now, state.node, began, parking)
        except UnknownCalendar as error:
            raise Retry(FailureCode.ADAPTER_MISSING, str(error)) from None
        except ValueError as error:
            code = (
                FailureCode.INVALID_OUTPUT
                if step_type.options.effects
                else FailureCode.INVALID_CONFIG
            )
            raise Fail(code, str(error)) from None
    if isinstance(result, Fail | Retry):
        message = f"{step_type.key} returned {type(result).__name__}. Raise it instead."
        raise Fail(FailureCode.INVALID_OUTPUT, message)
    try:
        outcome, output = "next", result
        if isinstance(result, Done):
            outcome = payloads.check_name(payloads.to_payload(result.outcome, "outcome"), "outcome")
            output = result.output
        # A built-in only wraps values that were checked on the way in, and may be at the limit.
        if not step_type.options.built_in:
            output = payloads.to_payload(output, "output")
    except InvalidInput as error:
        raise unstorable(error) from None
    return events.StepCompleted(now, state.node, began, outcome, output)


def of_error(
    error: BaseException,
    retry: RetryPolicy | None,
    program: Program,
    state: State,
    began: datetime,
    now: datetime,
) -> events.StepFailed:
    """This always succeeds, whatever the error holds."""
    error = _verdict(error)
    if isinstance(error, Fail):
        return events.StepFailed(now, state.node, began, _failure(error, _details(error.details)))

    policy = policy_in_force(task_in_hand(program, state).retry, retry, program.retry)
    if isinstance(error, Retry):
        failure, after, counts, stack = _failure(error, None), error.after, bool(error.counts), None
    else:
        message = "".join(traceback.format_exception_only(error)).strip()
        failure = Failure(FailureCode.EXCEPTION, payloads.storable(message))
        after, counts = None, True
        stack = payloads.storable("".join(traceback.format_exception(error)))
    if after is None:
        after = policy.delay(state.work.failures + 1 if state.work else 1, jitter())
    backoff = events.Backoff(policy, now + timedelta(seconds=min(after, _LONGEST_BACKOFF)), counts)
    return events.StepFailed(now, state.node, began, failure, backoff, stack)


def log_failure(
    what: str, report: events.StepFailed, error: BaseException, fields: dict[str, object]
) -> None:
    """Log a failure, with the traceback of an exception that nobody meant."""
    failure, unexpected = report.failure, error if report.traceback else None
    log.warning(
        "%s failed with %s: %s",
        what,
        failure.code,
        Private(failure.message),
        exc_info=unexpected,
        extra=fields,
    )


def _verdict(error: BaseException) -> BaseException:
    """Return the `Fail` or `Retry` that a task group wrapped, if nothing else went wrong in it."""
    if not isinstance(error, BaseExceptionGroup) or error.split((Fail, Retry))[1]:
        return error
    return _verdict((error.subgroup(Fail) or error).exceptions[0])


def _text(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def failure_code(error: Fail | Retry) -> str:
    """Return the code that an error is recorded under, whatever it was given."""
    # The code is also kept in a text column of its own, which cannot hold NUL.
    code = error.code.value if isinstance(error.code, Enum) else error.code
    return payloads.storable(_text(code), 200).replace("\0", "\\0") or FailureCode.EXCEPTION


def _failure(error: Fail | Retry, details: payloads.Json) -> Failure:
    return Failure(failure_code(error), payloads.storable(_text(error.message)), details)


def _details(details: object) -> payloads.Json:
    try:
        return payloads.to_payload(details, "details")
    except Exception as error:
        return {"unrecorded": payloads.storable(_text(error))}
