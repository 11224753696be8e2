"""Feeding the interpreter by hand, with no database."""

from datetime import UTC, datetime, timedelta

from durable.graph.parsing import parse_graph
from durable.graph.retries import Policy
from durable.machine import events
from durable.machine.commands import DEADLINE, Read
from durable.machine.program import compile_graph
from durable.machine.records import Failure, Parking, SignalKind
from durable.machine.replay import fold
from durable.machine.step_runs import step_runs
from durable.runtime.facts import FactSource
from durable.steps.registry import Registry

T0 = datetime(2030, 1, 31, tzinfo=UTC)


class Driver:
    """Keeps the history that it feeds, and answers reads as a worker does."""

    def __init__(self, graph, input=None):
        self.program = compile_graph(parse_graph(graph))
        self.interpreter = fold(self.program, [])
        self.state = self.interpreter.state
        self.history = []
        self.now = T0
        self.feed(events.Started, "id-1", input, {})

    def feed(self, kind, *fields):
        event = kind(self.now, *fields)
        while event:
            self.interpreter.apply(event)
            self.history.append(event)
            command = self.state.stage != "ended" and self.interpreter.command()
            event = isinstance(command, Read) and self._answer(command.fact)
        return self

    def _answer(self, fact):
        source = FactSource(Registry(), self.program, None, self.now, None, None)
        if fact == DEADLINE:
            value = source.after(self.program.timeout, self.state.timed_from)
        else:
            value = source.read_time(fact, self.state)
        return events.FactRead(self.now, fact, value)

    def report(self, kind, *fields):
        return self.feed(kind, self.state.node, self.now, *fields)

    def complete(self, outcome="next", output=None):
        return self.report(events.StepCompleted, outcome, output)

    def fail(self, code="broken"):
        return self.report(events.StepFailed, Failure(code, "It broke.", {"n": 1}))

    def stumble(self, after=1, counts=True, **policy):
        backoff = events.Backoff(Policy(**policy), self.now + timedelta(seconds=after), counts)
        return self.report(events.StepFailed, Failure("flaky"), backoff)

    def park(self, **parts):
        return self.report(events.StepParked, Parking(self.now, **parts))

    def wake(self, kind=SignalKind.RETRY, *fields):
        self.now = self.state.work.retry_at or self.now
        return self.feed(events.Signalled, self.state.node, kind, *fields)

    def clean_up(self):
        return self.report(events.CleanedUp, False)

    def end(self):
        return self.feed(events.Ended).state

    def steps(self):
        return step_runs(self.program, self.history)
