import math

import numpy as np
import pandas as pd
import pytest
from logs import by_definition, codes, coin_log, dense, small_log, with_lengths

import ope

FOUR = ["is", "pdis", "wis", "wpdis"]


def outcomes(make, truth, names, repeats=200, **options):
    """For each estimator, how often it covers, is called reliable, and is both reliable and wrong."""
    reports = [ope.evaluate(make(seed), **options) for seed in range(repeats)]
    covers = pd.DataFrame([{name: r[name].low <= truth <= r[name].high for name in names} for r in reports])
    reliable = pd.DataFrame([{name: r[name].verdict == "reliable" for name in names} for r in reports])
    return covers.mean(), reliable.mean(), (reliable & ~covers).mean()


@pytest.mark.parametrize(("lengths", "tolerance"), [([4] * 40, 1e-9), (np.arange(200) % 5 + 1, 0.01)])
def test_standard_errors_are_the_jackknifes(lengths, tolerance):
    logs = coin_log(lengths)
    w, r = dense(logs, 0.9)
    report, whole = ope.evaluate(logs, gamma=0.9), by_definition(w, r)
    without = pd.DataFrame(by_definition(np.delete(w, i, 0), np.delete(r, i, 0)) for i in range(len(w)))
    for name in FOUR:
        expected = math.sqrt(((without[name] - whole[name]) ** 2).sum() * (1 - 1 / len(w)))
        assert report[name].stderr == pytest.approx(expected, rel=tolerance)
    assert report["pdis"].stderr == pytest.approx((w * r).sum(axis=1).std(ddof=1) / math.sqrt(len(w)))


def test_healthy_logs_are_covered_and_called_reliable():
    covers, reliable, _ = outcomes(lambda seed: coin_log([5] * 400, seed=seed), 3.0, FOUR)
    assert covers.between(0.92, 0.99).all()
    assert (reliable > 0.9).all()


@pytest.mark.parametrize("options", [{}, {"clip": 3}, {"clip_ratio": 1.2}, {"clip": "auto"}])
def test_exploding_weights_never_give_a_confident_wrong_answer(options):
    covers, _, misleads = outcomes(
        lambda seed: coin_log([25] * 200, 0.3, 0.8, seed=seed), 20.0, [*FOUR, "best"], 60, **options
    )
    assert (covers > 0.9).all()
    assert (misleads == 0).all()


def test_rare_rewards_are_covered():
    def clicks(seed):
        return coin_log([1] * 1000, seed=seed).assign(reward=np.random.default_rng(~seed % 999).random(1000) < 0.004)

    assert outcomes(clicks, 0.004, ["best"], 300, reward_range=(0, 1))[0]["best"] > 0.94


def test_clusters():
    def users(seed):
        logs = coin_log([2] * 2000, noise=0.2, seed=seed).assign(cluster=lambda log: log.episode // 40)
        return logs.assign(reward=logs.reward + np.random.default_rng([seed, 1]).standard_normal(50)[logs.cluster])

    assert (outcomes(users, 1.2, FOUR)[0] >= 0.92).all()
    assert outcomes(lambda seed: users(seed).drop(columns="cluster"), 1.2, ["best"], 40)[0]["best"] < 0.6
    by_user = dense(users(0))[0][:, -1].reshape(50, 40).sum(axis=1)
    assert ope.evaluate(users(0)).diagnostics.ess == pytest.approx(by_user.sum() ** 2 / (by_user**2).sum())


def test_down_sampled_logs_are_covered():
    def kept(seed):
        logs = coin_log([1] * 2000, seed=seed).assign(sample_weight=lambda log: np.where(log.reward < 0.8, 5.0, 1.0))
        return logs[np.random.default_rng([seed, 1]).random(2000) < 1 / logs.sample_weight]

    covers, reliable, _ = outcomes(kept, 0.6, ["is", "wis"])
    assert covers.between(0.92, 0.99).all()
    assert (reliable > 0.9).all()


@pytest.mark.parametrize("logs", [small_log()[1:], coin_log([3] * 100).assign(reward=0.1)])
def test_a_log_that_cannot_bound_the_value_gives_an_infinite_interval(logs):
    best = ope.evaluate(logs).best
    assert math.isfinite(best.value)
    assert (best.low, best.high, best.verdict) == (-math.inf, math.inf, "unreliable")


def test_reward_range_bounds_a_log_with_no_spread():
    logs = coin_log([1] * 1000, target=0.5).assign(reward=0.0)
    best = ope.evaluate(logs, reward_range=(0, 1)).best
    assert (best.low, best.high) == pytest.approx((0, 1 - 0.025 ** (1 / 1000)), rel=0.01)
    with pytest.raises(ope.LogError, match="reward_range"):
        ope.evaluate(logs, reward_range=(1, 2))


@pytest.mark.parametrize("target", [0.6, 0.95])
def test_a_constant_added_to_rewards_only_shifts_the_interval(target):
    logs = coin_log([12] * 300, target=target)
    before, after = ope.evaluate(logs), ope.evaluate(logs.assign(reward=logs.reward + 100))
    for name in "wis", "wpdis":
        assert (after[name].low - 1200, after[name].high - 1200) == pytest.approx((before[name].low, before[name].high))
        assert after[name].verdict == before[name].verdict


def test_a_higher_level_widens_the_interval():
    usual, wide = (ope.evaluate(coin_log([3] * 2000), confidence_level=level).best for level in (0.95, 0.999))
    assert (wide.high - wide.low) / (usual.high - usual.low) == pytest.approx(3.291 / 1.960, rel=0.02)


def test_clipping_is_flagged_everywhere():
    logs = with_lengths([1] * 3, reward=[1, 0, 0], behavior_prob=0.1, target_prob=[1, 0.1, 0.1])
    report = ope.evaluate(logs, clip=2)
    assert (report["is"].value, report.unclipped["is"].value) == pytest.approx((2 / 3, 10 / 3))
    figures = report.diagnostics
    assert (figures.ess, figures.clipped_share, figures.weight_removed) == pytest.approx((144 / 102, 1 / 3, 2 / 3))
    assert {report.best.bias, report.gain.bias, *report.to_frame()["bias"]} == {"biased"}
    assert report.to_dict()["estimates"]["is"]["bias"] == "biased"
    assert "clipped" in codes(report)
    assert "(biased)" in str(report)
    assert report["is"].high >= report.unclipped["is"].high


def test_the_cap_does_not_compound_and_the_ratio_cap_does():
    logs = with_lengths([2], reward=[0, 1], behavior_prob=[0.1, 0.5], target_prob=[1.0, 0.05])
    assert ope.evaluate(logs, clip=2)["pdis"].value == pytest.approx(1.0)
    assert ope.evaluate(logs, clip_ratio=2)["pdis"].value == pytest.approx(0.2)


def test_the_automatic_cap_removes_its_own_worth_of_weight():
    logs = with_lengths([1] * 50, reward=1.0, behavior_prob=0.01, target_prob=[0.9, 0.6] + [0.01] * 48)
    assert ope.evaluate(logs, clip="auto")["is"].value == pytest.approx((50 + 50 + 48) / 50)  # 40 + 10 = 50
