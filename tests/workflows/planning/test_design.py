import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import ope

ROAD = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "design_a_log.py"))


def bandit(rewards, tries=5000, obs=0):
    actions = np.arange(len(rewards)).repeat(tries)
    columns = {"episode": np.arange(len(actions)), "step": 0, "obs": obs, "action": actions}
    return pd.DataFrame(columns).assign(reward=np.take(rewards, actions))


def pdis(env, behavior, target, **options):
    logs = ope.collect(env, behavior, 10_000, horizon=options.get("horizon"), rng=1)
    return ope.evaluate(logs, target, estimators=["pdis"], **options)["pdis"]


def test_in_one_step_it_is_the_target_times_the_size_of_the_reward():
    designed = ope.design_behavior(bandit([1.0, -9.0]), [[0.9, 0.1]], defensive=0.2)
    assert designed.table[0] == pytest.approx(0.2 * np.array([0.9, 0.1]) + 0.8 * 0.5, abs=0.003)


@pytest.mark.parametrize("gamma", [1.0, 0.5])
def test_the_second_moment_is_of_the_whole_discounted_return(gamma):
    pair = pd.DataFrame({"step": [0, 0, 1], "obs": [0, 0, 1], "action": [0, 1, 0], "reward": [1.0, 1.0, 4.0]})
    logs = pd.concat([pair] * 3000, ignore_index=True).assign(episode=np.tile([1, 2, 2], 3000))
    logs["episode"] += logs.index // 3 * 2
    designed = ope.design_behavior(logs.sample(frac=1, random_state=0), [[0.5, 0.5], [1, 0]], gamma=gamma)
    assert designed.table[0, 0] == pytest.approx(0.05 + 0.9 / (2 + 4 * gamma), abs=0.003)
    assert designed.table[1].tolist() == pytest.approx([1, 0])


def test_a_rare_large_cost_has_under_half_the_variance_of_the_target_itself():
    env, target = ROAD["shortcut_road"](), ROAD["TARGET"]
    designed = ope.design_behavior(ope.collect(env, [0.5, 0.5], 500, horizon=10), target)
    own, ours = (pdis(env, policy, target, horizon=10) for policy in (target, designed))
    assert ours.stderr**2 < own.stderr**2 / 2
    assert abs(ours.value - ope.exact_value(env, target, horizon=10)) < 4 * ours.stderr


@pytest.mark.parametrize("name", ["ModelWin", "ModelFail", "Gridworld"])
def test_it_is_no_worse_than_the_target(name):
    env = gym.make(f"ope/{name}-v0")
    target = env.unwrapped.target
    designed = ope.design_behavior(ope.collect(env, env.unwrapped.behavior, 300), target)
    assert (designed.table >= 0.1 * np.asarray(target) - 1e-12).all()
    assert pdis(env, designed, target).stderr < 1.05 * pdis(env, target, target).stderr


def test_an_untried_action_is_favoured_and_an_unseen_observation_is_left_alone():
    designed = ope.design_behavior(bandit([0.0, 5.0]), [[0.8, 0.1, 0.1]] * 2)
    assert designed.table[0, 0] > 0.08 and designed.table[0, 2] > 0.1
    assert designed.table[1] == pytest.approx([0.8, 0.1, 0.1])


def test_labelled_observations_and_other_column_names():
    target = ope.TabularPolicy(pd.DataFrame([[0.9, 0.1]] * 2, index=["wet", "dry"]))
    logs = bandit([1.0, -9.0], obs="wet").rename(columns={"obs": "road"})
    designed = ope.design_behavior(logs, target, columns={"obs": "road"})
    assert designed.probs(np.array(["wet", "dry"]))[:, 1] == pytest.approx([0.46, 0.1], abs=0.003)


def test_tuple_observations_go_straight_into_collect():
    target = np.full((32, 11, 2, 2), 0.5)
    designed = ope.design_behavior(ope.collect("Blackjack-v1", target, 100), target)
    assert ope.collect("Blackjack-v1", designed, 20)["behavior_prob"].min() >= 0.05


@pytest.mark.parametrize(
    ("logs", "target", "options", "message"),
    [
        (bandit([0, 1], 5, obs=0.5), [0.5, 0.5], {}, "discrete observations"),
        (bandit([0, 1], 5), "target_prob", {}, "every action's probability"),
        (bandit([0, 1, 2], 5), [0.5, 0.5], {}, "action 2 is outside"),
        (bandit([0, 1], 5), [0.5, 0.5], {"defensive": 0}, "`defensive`"),
    ],
)
def test_bad_input_is_named(logs, target, options, message):
    with pytest.raises(ValueError, match=message):
        ope.design_behavior(logs, target, **options)
