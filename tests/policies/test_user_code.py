"""A user's policy cannot spoil our state, and one that is no policy is refused."""

import numpy as np
import pandas as pd
import pytest

import ope

BANDIT = {"columns": {"episode": None}}


def logs():
    action = np.arange(200) % 2
    return pd.DataFrame({"obs": 100.5, "action": action, "reward": action * 1.0, "behavior_prob": 0.5})


def pure(obs):
    return np.where(obs[:, None] > 60, [0.1, 0.9], [0.9, 0.1])


def impure(obs):
    obs -= 50
    return pure(obs + 50)


class Impure:
    """Changes all that it is given, and returns one buffer again and again."""

    buffer = np.empty((1 << 14, 2))

    def probs(self, obs):
        self.buffer[: len(obs)] = impure(obs)
        return self.buffer[: len(obs)]

    def log_prob(self, obs, action):
        found = np.log(self.probs(obs)[np.arange(len(obs)), action])
        action[:] = 0
        return found


@pytest.mark.parametrize("policy", [impure, Impure(), ope.Mixture([Impure(), impure])])
def test_a_policy_that_changes_its_batch_acts_as_a_pure_one(policy):
    frame, expected = logs(), ope.evaluate(logs(), pure, **BANDIT).best.value
    assert expected == pytest.approx(0.9, abs=0.01)
    assert ope.rank(frame, {"a": policy, "b": policy}, **BANDIT)["value"].tolist() == pytest.approx([expected] * 2)
    monitor = ope.Monitor(frame, **BANDIT)
    assert [monitor.update(policy)["ope/value"] for _ in range(3)] == pytest.approx([0.9] * 3, abs=0.01)
    options = BANDIT | {"return_range": (0, 1)}
    assert ope.bound(frame, policy, **options) == pytest.approx(ope.bound(frame, pure, **options))
    pd.testing.assert_frame_equal(frame, logs())


def test_collecting_logs_what_the_environment_showed():
    def mean(obs):
        obs *= 0
        return obs[:, :1]

    def probs(obs):
        return np.tile([0.5, 0.5], (len(mean(obs)), 1))

    for env, policy in [("Pendulum-v1", ope.Gaussian(mean)), ("CartPole-v1", probs)]:
        assert ope.collect(env, policy, 2, horizon=3)["obs_0"].ne(0).all()


class Object:
    def __init__(self, probs, logged):
        self.probs = lambda obs: np.tile(probs, (len(obs), 1))
        self.log_prob = lambda obs, action: np.log(logged)[action]


@pytest.mark.parametrize("estimators", [None, ["wis"], ["dm"]])
def test_an_objects_probs_must_sum_to_one(estimators):
    with pytest.raises(ValueError, match="sum to 1"):
        ope.evaluate(logs(), Object([0.2, 0.9], [0.2, 0.9]), estimators=estimators, **BANDIT)


def test_an_objects_probs_must_be_those_of_its_log_prob():
    policy = Object([0.9, 0.1], [0.1, 0.9])
    with pytest.raises(ValueError, match="action_labels"):
        ope.evaluate(logs(), policy, **BANDIT)
    policy.action_labels = [1, 0]
    assert ope.evaluate(logs().assign(obs=0), policy, **BANDIT)["dm"].value == pytest.approx(0.9, abs=0.01)


def test_epsilon_greedy_reads_a_mask():
    assert ope.EpsilonGreedy([[-np.inf, 1, 1]], 0.1).probs([0]).tolist() == [[0, 0.5, 0.5]]
    assert ope.EpsilonGreedy([[-np.inf, 1, 2]], 0.1).probs([0]) == pytest.approx(np.array([[0, 0.05, 0.95]]))


def test_a_deterministic_policy_collects_a_log_without_probabilities():
    collected = ope.collect("Pendulum-v1", ope.Deterministic(lambda obs: obs[:, :1] / 2), 5, horizon=4)
    assert not [name for name in collected if "prob" in name] and len(collected) == 20
    assert collected["action_0"].tolist() == pytest.approx((collected["obs_0"] / 2).tolist())


@pytest.mark.parametrize("in_a_file", [False, True])
def test_a_monitor_scores_a_column_as_it_is_now(in_a_file, tmp_path):
    frame, file = logs().assign(target_prob=0.5), tmp_path / "log.csv"
    ope.write_logs(frame, file)
    monitor, new = ope.Monitor(file if in_a_file else frame, **BANDIT), np.where(frame["action"], 0.9, 0.1)
    assert monitor.update("target_prob")["ope/value"] == pytest.approx(0.5)
    frame["target_prob"] = new
    ope.write_logs(frame, file)
    forms = "target_prob", None, new, new.tolist(), pd.Series(new)[::-1]
    assert [monitor.update(form)["ope/value"] for form in forms] == pytest.approx([0.9] * 5)
    with pytest.raises(ValueError, match=r"199 numbers.*200 rows"):
        monitor.update(new[1:])
