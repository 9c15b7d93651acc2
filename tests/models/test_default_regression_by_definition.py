"""Worlds without noise whose values lie among the default regression's features, so that it must be all but exact."""

import re

import numpy as np
import pytest
from definitions.reports import message
from logs import with_lengths

import ope

GAMMA, STEPS, EPISODES = 0.8, 4, 400


def roll(x, act, pay):
    """The states, actions and rewards, episodes × steps, as x moves to 0.7 x + action − 0.3."""
    rows = []
    for _ in range(STEPS):
        action = act(x)
        rows.append((x, action, pay(x, action)))
        x = 0.7 * x + action - 0.3
    return np.transpose(rows, (1, 2, 0))


def logged(act, pay, **columns):
    x, action, reward = roll(np.random.default_rng(0).normal(1, 1, EPISODES), act, pay)
    return with_lengths([STEPS] * EPISODES, obs=x.ravel(), action=action.ravel(), reward=reward.ravel(), **columns)


def values(logs, act, pay):
    """The return from each logged first state."""
    return roll(logs.obs[logs.step == 0].to_numpy(), act, pay)[2] @ GAMMA ** np.arange(STEPS)


def linear(x, action):
    return 2 * x - 3 * action + 1


def quadratic(x, action):
    return 1 - x**2 + x * action - 0.5 * action**2


def coin_logs():
    rng = np.random.default_rng(1)
    return logged(lambda x: rng.integers(2, size=len(x)), linear, behavior_prob=0.5).astype({"action": int})


def eighty(obs):
    return np.tile([0.2, 0.8], (len(obs), 1))


@pytest.mark.parametrize("weighted", [False, True])
def test_discrete_actions(weighted):
    """All is linear, so the target earns what its mean action would. With no residuals, `dr` has nothing to add."""
    logs = coin_logs()
    count = 1 + 3.0 * weighted * (logs.obs[logs.step == 0].to_numpy() > 1)
    truth = values(logs, lambda x: 0.8 + 0 * x, linear)
    report = ope.evaluate(logs.assign(sample_weight=count[logs.episode]), eighty, model="auto", gamma=GAMMA)
    mean = np.average(truth, weights=count)
    stderr = np.sqrt(np.sum((count * (truth - mean)) ** 2)) / count.sum()
    for name in "dm", "dr", "wdr", "auto":
        assert report[name].value == pytest.approx(mean, abs=0.005), name
        assert report[name].stderr == pytest.approx(stderr, rel=0.01), name
    quoted = [float(figure) for figure in re.findall(r"-?\d+\.\d+", message(report, "fitted_model"))]
    assert quoted[:2] == pytest.approx([mean, mean], abs=0.005)  # the lowest and the highest of the folds' fits


def test_stopping_is_not_ending():
    logs = coin_logs()
    last = logs.episode % STEPS
    logs = logs.assign(truncated=logs.step == last, terminated=False)[logs.step <= last]
    report = ope.evaluate(logs, eighty, model="auto", gamma=GAMMA)
    assert report["dm"].value == pytest.approx(values(logs, lambda x: 0.8 + 0 * x, linear).mean(), abs=0.005)


def test_nothing_follows_an_ending():
    """Action 0 pays 3 and ends the episode; action 1 pays 1 and goes on."""
    logs = coin_logs().assign(reward=lambda log: 3.0 - 2 * log.action)
    logs = logs[logs.groupby("episode").action.shift(fill_value=1).groupby(logs.episode).cummin() == 1]
    truth = sum((0.8 * GAMMA) ** t * (0.2 * 3 + 0.8 * 1) for t in range(STEPS))
    report = ope.evaluate(logs, eighty, model="auto", gamma=GAMMA)
    assert [report[name].value for name in ("dm", "dr", "wdr")] == pytest.approx([truth] * 3, abs=0.005)


@pytest.mark.parametrize("pay", [linear, quadratic])
def test_a_deterministic_continuous_target(pay):
    rng = np.random.default_rng(1)
    logs = logged(lambda x: rng.normal(size=len(x)), pay)
    report = ope.evaluate(
        logs, ope.Deterministic(lambda x: 0.5 - 0.4 * x), model="auto", gamma=GAMMA, estimators=["dm"]
    )
    assert report["dm"].value == pytest.approx(values(logs, lambda x: 0.5 - 0.4 * x, pay).mean(), abs=0.005)


def test_a_random_continuous_target_is_averaged_over():
    """Noise of variance σ² in the action costs σ² / 2 at once, and spreads the later states."""
    rng = np.random.default_rng(1)
    logs, sigma = logged(lambda x: rng.normal(size=len(x)), quadratic), 0.6
    variance, cost = 0.0, 0.0
    for t in range(STEPS):
        cost += GAMMA**t * ((1 + 0.4 + 0.5 * 0.4**2) * variance + sigma**2 / 2)
        variance = (0.7 - 0.4) ** 2 * variance + sigma**2
    truth = values(logs, lambda x: 0.5 - 0.4 * x, quadratic).mean() - cost
    target = ope.Gaussian(lambda x: 0.5 - 0.4 * x, sigma)
    report = ope.evaluate(logs, target, model="auto", gamma=GAMMA, estimators=["dm"])
    assert report["dm"].value == pytest.approx(truth, abs=cost / 15)


def test_a_sharp_edge_is_followed():
    """The reward is a step in x, which no line fits, and the target's second states lie on its other side."""

    def pay(x, action):
        return 1.0 * (x > 1.2)

    rng = np.random.default_rng(1)
    logs = logged(lambda x: rng.normal(size=len(x)), pay)
    report = ope.evaluate(
        logs, ope.Deterministic(lambda x: 0.5 - 0.7 * x), model="auto", gamma=GAMMA, estimators=["dm"]
    )
    assert report["dm"].value == pytest.approx(values(logs, lambda x: 0.5 - 0.7 * x, pay).mean(), abs=0.1)
