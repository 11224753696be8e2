"""Answering the interpreter's reads, and checking a wait's condition, for a run."""

from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from durable.graph.conditions import compile_condition
from durable.graph.failures import EvaluationError, FailureCode
from durable.machine import events
from durable.machine.commands import DEADLINE, SUBJECT_OWNER
from durable.machine.records import Parking
from durable.payloads import Json
from durable.runtime import reports
from durable.runtime.facts import FactSource
from durable.runtime.outages import excuse, persist
from durable.steps.results import Fail, Retry
from durable.store import queue

if TYPE_CHECKING:
    from durable.runtime.run import Run


def fact_source(run: "Run") -> FactSource:
    """Return a fresh view of the world for a run."""
    engine, state = run.engine, run.state
    lend, now = engine.once_db.lend, engine.clock.now()
    return FactSource(engine.app.registry, run.program, lend, now, state.owner, state.subject)


async def answer(run: "Run", source: FactSource) -> events.Event:
    """Return the event that records the fact that the run needs, or why it cannot be had."""
    state, fact = run.state, run.state.unread
    try:
        if fact == DEADLINE:
            value = source.after(run.program.timeout, state.timed_from)
        else:
            value = await source.read(fact, state)
    except Exception as error:
        return _failed(run, error, source.now)
    if fact == SUBJECT_OWNER and value != state.owner:
        # Its starter could not load the subject, so it learns only now whose it is.
        await persist(partial(queue.adopt, run.engine.db, run.id, run.epoch, value))
    return events.FactRead(run.engine.clock.now(), fact, value)


async def check_condition(
    run: "Run", parking: Parking
) -> dict[str, Json] | events.StepFailed | None:
    """Return the values that meet a wait's condition, None if they do not, or a failure."""
    source, scope = fact_source(run), replace(run.state, facts={})
    try:
        holds = await source.evaluate(compile_condition(parking.condition, run.program.zone), scope)
    except EvaluationError as error:
        return _failed(run, Fail(error.code, error.message), source.now)
    except Fail as error:
        return _failed(run, error, source.now)
    except Exception as error:
        # A wait may last for months, so a loader's bad moments must not add up to a failure.
        attempt = run.state.work.attempt if run.state.work else 1
        pause = min(2.0 ** min(attempt - 1, 20), parking.poll or 1)
        retry = Retry(FailureCode.EXCEPTION, repr(error), pause, counts=False)
        return _failed(run, retry, source.now)
    return scope.facts if holds else None


def _failed(run: "Run", error: BaseException, began: datetime) -> events.StepFailed:
    error = excuse(error, run.engine.db)
    report = reports.of_error(error, None, run.program, run.state, began, run.engine.clock.now())
    reports.log_failure("A read", report, error, run.log_fields())
    if run.observer:
        run.observer.raised = error
    return report
