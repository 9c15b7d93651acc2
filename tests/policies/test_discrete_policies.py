import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ope.policies import EpsilonGreedy, Mixture, Policy, Softmax, TabularPolicy

TABLE = np.array([[0.1, 0.0, 0.9], [0.5, 0.25, 0.25]])
POLICIES = {
    "table": TabularPolicy(TABLE),
    "function": TabularPolicy(lambda obs: TABLE[obs]),
    "shifted": TabularPolicy(TABLE, action_start=-1),
    "greedy": EpsilonGreedy(TABLE, 0.3),
    "softmax": Softmax(lambda obs: TABLE[obs], 0.5),
    "mixture": Mixture([TABLE, Softmax(-TABLE)], [0.8, 0.2]),
}


@pytest.mark.parametrize("policy", POLICIES.values(), ids=POLICIES)
@pytest.mark.parametrize("state", [0, 1])
def test_sample_agrees_with_log_prob_and_probs(policy, state):
    draws, actions = 20_000, np.arange(3) + policy.action_start
    probs = np.exp(policy.log_prob(np.full(3, state), actions))
    shares = (policy.sample(np.full(draws, state), np.random.default_rng(0))[:, None] == actions).mean(axis=0)
    assert isinstance(policy, Policy)
    assert probs == pytest.approx(policy.probs(np.array([state]))[0])
    assert (np.abs(shares - probs) <= 4 * np.sqrt(probs * (1 - probs) / draws)).all()


def test_action_values_by_hand():
    assert EpsilonGreedy([[1, 2]]).probs([0])[0] == pytest.approx([0, 1])
    assert EpsilonGreedy([[1, 2]], 0.1).probs([0])[0] == pytest.approx([0.05, 0.95])
    assert EpsilonGreedy([[2, 2, 0]], 0.3).probs([0])[0] == pytest.approx([0.45, 0.45, 0.1])
    assert Softmax([[0, np.log(9), -np.inf]], 2).probs([0])[0] == pytest.approx([0.25, 0.75, 0])
    assert Softmax([[0, 5000]]).log_prob([0], [0]) == pytest.approx(-5000)


@given(arrays(float, (3, 4), elements=st.floats(-1e6, 1e6)), st.floats(0.001, 1))
def test_any_action_values_give_distributions(q, setting):
    for policy in (EpsilonGreedy(q, setting), Softmax(q, setting)):
        probs = policy.probs(np.arange(3))
        assert probs.sum(axis=1) == pytest.approx(1)
        assert (probs[np.arange(3), q.argmax(axis=1)] == probs.max(axis=1)).all()


def test_tables_by_tuple_by_label_by_start_and_of_one_row():
    assert TabularPolicy([TABLE, TABLE[::-1]]).probs([[1, 0], [0, 0]]) == pytest.approx(TABLE[::-1])
    assert TabularPolicy(pd.DataFrame(TABLE, ["b", "a"])).probs(["a", "b"]) == pytest.approx(TABLE[::-1])
    assert np.exp(TabularPolicy(pd.DataFrame(TABLE, [1, 0], [3, 2, 1])).log_prob([1], [1])) == pytest.approx(0.9)
    assert TabularPolicy(TABLE, obs_start=-1).probs([0.0, -1.0]) == pytest.approx(TABLE[::-1])
    assert np.exp(TabularPolicy([0.2, 0.8]).log_prob(np.ones((2, 5)), [1, 0])) == pytest.approx([0.8, 0.2])


@pytest.mark.parametrize("value", [-1, 3, 0.5, np.nan, "left"])
def test_values_outside_the_table_are_named(value):
    with pytest.raises(ValueError, match=f"observation '?{value}'? is outside"):
        POLICIES["table"].log_prob([0, value], [0, 0])
    with pytest.raises(ValueError, match=f"action '?{value}'? is outside"):
        POLICIES["function"].log_prob([0, 0], [0, value])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: TabularPolicy([[0.5, 0.5], [1, 2]]), "Row 1 .* EpsilonGreedy"),
        (lambda: TabularPolicy([[-0.5, 1.5]]), "at least 0"),
        (lambda: TabularPolicy([[np.nan, 1]]), "Row 0"),
        (lambda: TabularPolicy([[1], [0.5, 0.5]]), "rows of one length"),
        (lambda: TabularPolicy(lambda obs: [0.5, 0.5]).probs([0, 1]), "whole batch"),
        (lambda: TabularPolicy(TABLE).probs([[0, 1]]), "2 part"),
        (lambda: TabularPolicy(pd.DataFrame(TABLE, ["b", "a"])).probs(["c"]), "'c'"),
        (lambda: EpsilonGreedy([[np.nan, 1]]), "NaN"),
        (lambda: EpsilonGreedy(TABLE, 1.5), "epsilon"),
        (lambda: Softmax(TABLE, 0), "temperature"),
        (lambda: Mixture([TABLE, TABLE], [0.5, 0.6]), "summing to 1"),
        (lambda: Mixture([TABLE, POLICIES["shifted"]]), "start at"),
    ],
)
def test_bad_policies_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_policy_keeps_its_own_copy_of_the_table():
    table = TABLE.copy()
    policy = TabularPolicy(table)
    table[:] = 0
    assert policy.probs([0, 1]) == pytest.approx(TABLE)
