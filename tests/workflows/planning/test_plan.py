import json
import math

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ope
from ope.cli import main
from ope.evaluation.evaluator import Evaluator
from ope.evaluation.settings import Settings
from ope.workflows.planning.projection import project


def toy(name, episodes, rng=0, behavior=None, **settings):
    env = gym.make(f"ope/{name}-v0", **settings)
    behavior = env.unwrapped.behavior if behavior is None else behavior
    return ope.collect(env, behavior, episodes, rng=rng), env.unwrapped.target


def on_policy(rewards):
    steps = {"episode": np.arange(len(rewards)), "step": 0, "reward": rewards}
    return pd.DataFrame(steps).assign(behavior_prob=0.5, target_prob=0.5)


NOISE = on_policy(np.random.default_rng(0).normal(0, 3, 2000))


@pytest.mark.parametrize(("level", "quantile"), [(0.95, 1.96), (0.99, 2.576)])
def test_on_policy_it_is_the_textbook_sample_size(level, quantile):
    found = ope.plan(NOISE, margin=0.02, confidence_level=level)
    assert found.episodes == pytest.approx((quantile * NOISE["reward"].std() / 0.02) ** 2, rel=0.01)
    assert found.allowance == pytest.approx(1) and isinstance(found.episodes, int)


def test_a_loose_margin_still_needs_thirty_effective_episodes():
    assert ope.plan(NOISE, margin=1000).episodes == 30


def test_clusters_count_once():
    doubled = pd.concat([NOISE, NOISE.assign(episode=NOISE["episode"] + 2000)]).assign(cluster=[*range(2000)] * 2)
    assert ope.plan(doubled, margin=0.05).episodes == pytest.approx(2 * ope.plan(NOISE, margin=0.05).episodes, rel=0.02)


@pytest.mark.parametrize(
    ("name", "settings", "margin", "estimator"),
    [
        ("Graph", {"horizon": 4, "noise": 1.0}, 0.06, None),
        ("Graph", {"horizon": 6, "slip": 0.2}, 0.1, "pdis"),
        ("RareOutcome", {"q": 0.05}, 0.08, "wis"),
    ],
)
def test_the_planned_log_gives_the_margin(name, settings, margin, estimator):
    misses = []
    for seed in range(5):
        pilot, target = toy(name, 1500, seed, **settings)
        episodes = ope.plan(pilot, target, margin=margin, estimators=estimator).episodes
        report = ope.evaluate(toy(name, episodes, 10 + seed, **settings)[0], target, estimators=estimator)
        found = report[estimator or "best"]
        misses.append(abs((found.high - found.low) / 2 / margin - 1) > 0.25)
    assert sum(misses) <= 1


def projected(logs, target):
    return np.exp(project(Evaluator(logs, Settings(), [target]).weighed(target)).log_second_moment)


def test_the_projection_sees_weights_that_the_pilot_lacks():
    pilot, target = toy("Graph", 1000, behavior=[0.3, 0.7])
    exact = (0.8**2 / 0.3 + 0.2**2 / 0.7) ** 16
    assert exact / 2 < projected(pilot, target)[-1] < exact * 2
    found = ope.plan(pilot, target, margin=1, estimators="wpdis")
    assert found.allowance > 100 and exact < found.episodes < math.inf and "rough" in found.reason


def test_the_projection_keeps_ended_episodes():
    lengths = np.repeat([1, 40], 10_000)
    episode = np.arange(len(lengths)).repeat(lengths)
    chances = np.random.default_rng(0).choice([0.45, 0.55], len(episode))
    logs = pd.DataFrame({"episode": episode, "reward": 1.0, "behavior_prob": 0.5, "target_prob": chances})
    logs["step"] = logs.groupby("episode").cumcount()
    assert projected(logs, None)[[0, -1]] == pytest.approx([1.01, (1.01 + 1.01**40) / 2], rel=0.03)


def test_no_practical_number():
    found = ope.plan(*toy("Graph", 300, behavior=[0.2, 0.8], horizon=40), margin=0.1, estimators="wpdis")
    assert (found.episodes, found.practical) == (math.inf, False) and "No practical number" in repr(found)


def test_missing_support_is_told_from_a_pilot_that_is_too_small():
    never, target = toy("RareOutcome", 500, q=0, noise=1.0)
    rarely, _ = toy("RareOutcome", 500, q=1e-6, noise=1.0)
    proved, unsure = (ope.plan(logs, target, margin=0.1) for logs in (never, rarely))
    assert proved.episodes == unsure.episodes == math.inf
    assert "never takes" in proved.reason and "too small" in unsure.reason


@pytest.mark.parametrize("pilot", [on_policy([1.0]), on_policy(np.ones(50)), NOISE.assign(target_prob=0.0)])
def test_a_pilot_that_shows_nothing_names_no_number(pilot):
    assert ope.plan(pilot, margin=0.1).to_dict()["episodes"] is None


@pytest.mark.parametrize("options", [{"margin": 0}, {"margin": math.nan}, {"margin": "1"}, {"margin": 1, "clip": 5}])
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=r"`margin`|Clipping"):
        ope.plan(NOISE, **options)


def test_the_command_agrees_with_the_function(tmp_path):
    NOISE.to_csv(path := tmp_path / "pilot.csv", index=False)
    episodes = ope.plan(NOISE, margin=0.05).episodes

    def run(*arguments):
        return CliRunner().invoke(main, ["plan", str(path), "--margin", *arguments])

    assert f"{episodes:,} episodes" in run("0.05").stdout
    assert json.loads(run("0.05", "--json", "-e", "wis").stdout)["episodes"] == episodes
    assert run("-1").exit_code == 2
