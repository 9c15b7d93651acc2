import gymnasium as gym
import pandas as pd
import pytest

import ope

LOG = pd.DataFrame(
    [("B", 1, 2, 0.5, 1.0), ("A", 0, 1, 0.5, 0.8), ("B", 0, 3, 0.5, 0.2)],
    columns=["episode", "step", "reward", "behavior_prob", "target_prob"],
)


def test_episodes_are_copied_whole_in_proportion_to_their_weights():
    before = LOG.copy()
    with pytest.warns(ope.ReliabilityWarning):
        found = ope.resample_episodes(LOG, episodes=300)
    rewards = found.logs.groupby("episode")["reward"].agg(tuple)
    assert rewards.value_counts().to_dict() == {(1,): 200, (3, 2): 100}
    assert found.distinct == 2 and set(found.logs["source_episode"]) == {"A", "B"}
    pd.testing.assert_frame_equal(LOG, before)


def test_the_copies_are_the_targets_log_and_claim_no_more_than_the_original():
    env = gym.make("ope/Graph-v0", horizon=6)
    logs, target = ope.collect(env, env.unwrapped.behavior, 1000), env.unwrapped.target
    copies = ope.resample_episodes(logs, target, 10_000, horizon=4).logs
    original, again = (ope.evaluate(each, target, horizon=4, estimators="wis") for each in (logs, copies))
    assert (copies["action"] == 0).mean() == pytest.approx(0.8, abs=0.02)
    assert again["wis"].value == pytest.approx(again.behavior.value)
    assert again["wis"].value == pytest.approx(original["wis"].value, abs=0.02)
    assert again["wis"].stderr == pytest.approx(original["wis"].stderr, rel=0.1)


def test_a_bandit_log_with_its_own_names_and_sample_weights():
    logs = pd.DataFrame({"click": [0, 1], "reward": "unused", "p": 0.5, "obs_0": [4, 5], "sample_weight": [1, 3]})
    columns = {"episode": None, "reward": "click", "behavior_prob": "p"}
    copies = ope.resample_episodes(logs, 0.5, 100, columns=columns).logs
    assert ope.evaluate(copies, 0.5).behavior.value == pytest.approx(0.75)
    assert (copies["obs_0"] == copies["reward"] + 4).all()
