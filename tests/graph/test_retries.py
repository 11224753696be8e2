from datetime import timedelta

import pytest
from pydantic import ValidationError

from durable.graph.retries import Policy, RetryPolicy, policy_in_force


def test_each_key_comes_from_the_first_layer_that_sets_it():
    node = RetryPolicy(max_attempts=None)
    step_type = RetryPolicy(max_attempts=3, backoff=[1, "1m"])
    graph = RetryPolicy(backoff=[9], give_up_after=timedelta(hours=1))
    assert policy_in_force(node, None, step_type, graph) == Policy(None, 3_600, (1, 60))
    assert policy_in_force(None) == Policy(20, None, None)


def test_the_default_doubles_up_to_an_hour_and_jitter_only_shortens_it():
    policy = policy_in_force()
    assert [policy.delay(n, 0) for n in (1, 2, 3, 13, 10**9)] == [1, 2, 4, 3_600, 3_600]
    assert 3.4 < policy.delay(3, 0.999) < 4


def test_a_list_is_exact_and_its_last_entry_repeats():
    policy = policy_in_force(RetryPolicy(backoff=[0, 10]))
    assert [policy.delay(n, 0.9) for n in (1, 2, 3)] == [0, 10, 10]


@pytest.mark.parametrize(
    "raw",
    [{"max_attempts": 0}, {"max_attempts": True}, {"backoff": []}, {"backoff": [-1]}, {"tries": 1}],
)
def test_a_senseless_policy_is_refused(raw):
    with pytest.raises(ValidationError):
        RetryPolicy.model_validate(raw)
