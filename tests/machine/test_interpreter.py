from datetime import timedelta

import pytest

from durable import NotRetryable, ReplayMismatch, SignalKind
from durable.machine import events
from durable.machine.events import Interruption
from durable.machine.waking import Match, wake
from tests.support.driving import T0, Driver
from tests.support.graphs import START, chain, graph, node, ref

TWO = chain(node("a", "t.a"), node("b", "t.b"))
HOUR = timedelta(hours=1)


def attempts(driver):
    return [f"{s.node} {s.phase} {s.attempt} {s.status}" for s in driver.steps()[1:]]


def test_a_step_that_fails_for_good_is_cleaned_up_and_then_follows_its_error_edge():
    end = node("done", "end", {"output": ref("steps.a.error")})
    driver = Driver(graph([START, node("a", "t.a"), end], ["start a", "a done", "a error done"]))
    assert driver.fail().state.work.phase == "cancel"
    output = driver.clean_up().end().output
    assert output == {"code": "broken", "message": "It broke.", "details": {"n": 1}}


def test_only_counted_failures_spend_attempts():
    driver = Driver(TWO)
    for counts in (True, False, False, False):
        assert driver.stumble(counts=counts, max_attempts=2).state.status == "waiting"
        driver.wake()
    assert driver.stumble(max_attempts=2).clean_up().end().failure.code == "flaky"


@pytest.mark.parametrize("counts", [True, False])
def test_give_up_after_refuses_a_retry_that_would_fall_past_it(counts):
    driver, terms = Driver(TWO), {"after": 30, "counts": counts, "give_up_after": 60}
    driver.stumble(**terms).wake().stumble(**terms).wake().stumble(**terms)
    assert driver.clean_up().end().status == "failed"


def test_interruptions_spend_no_attempt():
    driver = Driver(TWO)
    for cause in (Interruption.SHUTDOWN, Interruption.LEASE_LOST):
        driver.report(events.StepInterrupted, cause)
    assert driver.stumble(max_attempts=2).state.status == "waiting"


def test_a_result_that_arrives_after_a_cancel_is_kept_and_no_later_step_runs():
    driver = Driver(TWO).feed(events.CancelRequested, "stop", True).complete(output=7)
    assert (driver.end().status, driver.state.outputs["a"]) == ("cancelled", 7)
    assert attempts(driver) == ["a run 1 completed"]


def test_a_cancel_wins_until_the_end_is_committed():
    driver = Driver(TWO).complete().complete().feed(events.CancelRequested, None)
    assert driver.end().status == "cancelled"


@pytest.mark.parametrize(
    ("sent", "now", "kind"),
    [(None, 0.5, None), (None, 1, "timeout"), (1, 9, "event"), (1.5, 9, "timeout")],
)
def test_whatever_came_first_ends_a_wait_however_late_it_is_asked(sent, now, kind):
    sleep = Driver(TWO).park(timeout=T0 + HOUR).interpreter.command()
    event = wake(sleep, "a", T0 + now * HOUR, sent and Match("k", 1, T0 + sent * HOUR, None))
    assert (event and event.kind) == kind


def test_the_instance_timeout_ignores_error_edges_and_starts_again_on_a_retry():
    nodes = [START, node("a", "t.a"), node("done", "end")]
    driver = Driver(graph(nodes, ["start a", "a done", "a error done"], timeout="1h"))
    sleep = driver.park(until=T0 + 2 * HOUR).interpreter.command()
    driver.now += 3 * HOUR
    assert wake(sleep, "a", driver.now, None) == events.TimedOut(driver.now)
    assert driver.feed(events.TimedOut).clean_up().end().failure.code == "instance_timeout"
    assert driver.feed(events.Retried).state.deadline == T0 + 4 * HOUR


@pytest.mark.parametrize(
    "misfit",
    [
        lambda d: d.complete().feed(events.StepCompleted, "a", T0, "next", None),
        lambda d: d.wake(SignalKind.EVENT),
        lambda d: d.park(probe=True).wake(SignalKind.PROBE).wake(SignalKind.TIMEOUT),
        lambda d: d.park(probe=True).complete(),
        lambda d: d.stumble().wake(SignalKind.EVENT),
        lambda d: d.feed(events.Started, "id-1", None, {}),
        lambda d: d.feed(events.Terminated).complete(),
        lambda d: d.feed(events.Terminated).feed(events.CancelRequested, None),
        lambda d: d.end(),
        lambda d: d.clean_up(),
        lambda d: d.fail().complete(),
    ],
)
def test_a_late_or_duplicate_event_is_refused(misfit):
    with pytest.raises(ReplayMismatch, match="but on this graph"):
        misfit(Driver(TWO))


def test_an_end_that_the_graph_chose_cannot_be_retried():
    driver = Driver(graph([START, node("no", "end", {"status": "failed"})], ["start no"]))
    driver.end()
    with pytest.raises(NotRetryable, match="Start a new instance"):
        driver.feed(events.Retried)


@pytest.mark.parametrize(
    "failing", [lambda d: d.complete("unheard_of"), lambda d: d.fail("ended_by_graph")]
)
def test_a_manual_retry_is_the_next_attempt_of_the_same_visit(failing):
    driver = failing(Driver(TWO)).clean_up()
    driver.end()
    driver.feed(events.Retried)
    assert attempts(driver) == ["a run 1 failed", "a cancel 1 completed", "a run 2 running"]


def test_a_visit_remembers_its_wait_through_a_manual_retry():
    driver = Driver(TWO).park(probe=True, state="job").wake(SignalKind.PROBE).fail().clean_up()
    driver.end()
    assert driver.feed(events.Retried).fail().state.abandoned.parking.state == "job"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (lambda d: d, ["a run 1 running"]),
        (lambda d: d.park(probe=True), ["a run 1 waiting"]),
        (
            lambda d: d.park(probe=True).wake(SignalKind.PROBE).complete(),
            ["a run 1 completed", "b run 1 running"],
        ),
        (lambda d: d.stumble().wake().stumble(), ["a run 1 failed", "a run 2 failed"]),
        (
            lambda d: d.report(events.StepInterrupted, Interruption.LEASE_LOST),
            ["a run 1 interrupted", "a run 2 running"],
        ),
        (
            lambda d: (
                d.park(probe=True).feed(events.CancelRequested, None).stumble().wake().clean_up()
            ),
            ["a run 1 cancelled", "a cancel 1 failed", "a cancel 2 completed"],
        ),
        (lambda d: d.feed(events.Terminated), ["a run 1 cancelled"]),
        (lambda d: d.park(probe=True).feed(events.Terminated), ["a run 1 cancelled"]),
    ],
)
def test_steps_list_every_kind_of_attempt(script, expected):
    assert attempts(script(Driver(TWO))) == expected


def test_a_retry_does_not_repeat_a_step_that_completed_as_the_instance_timed_out():
    driver = Driver(TWO).feed(events.TimedOut, True).complete()
    assert driver.end().failure.code == "instance_timeout"
    assert attempts(driver.feed(events.Retried)) == ["a run 1 completed", "b run 1 running"]
