import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import coin_log, small_log, with_lengths
from scipy import stats

import ope


def test_by_hand():
    found = ope.return_distribution(small_log())  # 1 with chance 2/3, and 5 with 1/3
    assert found.cdf([0.9, 1, 4.9, 5]) == pytest.approx([0, 2 / 3, 2 / 3, 1])
    assert list(found.quantile([0.1, 2 / 3, 0.7, 1])) == [1, 1, 5, 5]
    assert (found.cvar(0.5), found.cvar(0.8)) == pytest.approx((1, 5 / 3))
    assert (found.mean, found.variance) == pytest.approx((7 / 3, 32 / 9))


def test_on_policy_it_is_the_logged_distribution_with_binomial_limits():
    logs = coin_log([1] * 200, target=0.5)
    found, levels = ope.return_distribution(logs), [0.05, 0.5, 0.9]
    assert found.quantile(levels) == pytest.approx(np.quantile(logs.reward, levels, method="inverted_cdf"))
    assert found.variance == pytest.approx(logs.reward.var(ddof=0))
    exact = stats.binomtest(int((logs.reward <= 0).sum()), 200).proportion_ci(1 - 0.05 / np.log(200) ** 2)
    assert found.cdf_band(0) == pytest.approx(tuple(exact))


def test_the_bands_hold_the_exact_values_of_a_toy_environment():
    logs = ope.collect("ope/Graph-v0", [0.6, 0.4], 4000)
    found = ope.return_distribution(logs, [0.7, 0.3], behavior=[0.6, 0.4])
    # Each of 15 choices pays ±1, and the last of them is paid again at the end.
    wins, last = np.arange(15)[:, None], np.array([-2, 2])
    returns, chances = (2 * wins - 14 + last).ravel(), (stats.binom.pmf(wins, 14, 0.7) * [0.3, 0.7]).ravel()
    order = np.argsort(returns)
    returns, cumulative = returns[order], chances[order].cumsum()
    assert found.verdict == "reliable"
    for x in range(-16, 16, 2):
        assert found.cdf_band(x)[0] <= cumulative[returns <= x][-1] <= found.cdf_band(x)[1] < found.cdf(x) + 0.08
    for level in 0.05, 0.25, 0.5, 0.9:
        assert found.quantile_band(level)[0] <= returns[cumulative >= level][0] <= found.quantile_band(level)[1]
        cvar = np.diff(np.minimum(cumulative, level), prepend=0) @ returns / level
        assert found.cvar_band(level)[0] < cvar < found.cvar_band(level)[1]
        assert found.cvar(level) == pytest.approx(cvar, abs=0.3)
    assert found.variance_band[0] < 4 * 0.21 * (14 + 4) < found.variance_band[1]


@pytest.mark.parametrize(("episodes", "steps", "target"), [(500, 2, 0.7), (200, 12, 0.9)])
def test_the_band_holds_a_continuous_cdf_everywhere(episodes, steps, target):
    x, wins, held = np.linspace(-3, steps + 5, 400), np.arange(steps + 1), 0
    truth = stats.norm.cdf(x[:, None], wins, 0.5 * steps**0.5) @ stats.binom.pmf(wins, steps, target)
    for seed in range(50):
        low, high = ope.return_distribution(coin_log([steps] * episodes, target=target, seed=seed)).cdf_band(x)
        held += ((low <= truth) & (truth <= high)).all()
    assert held >= 45


@given(st.lists(st.tuples(st.floats(-1e6, 1e6), st.floats(0.01, 1)), min_size=1, max_size=20), st.floats(1e-3, 1))
def test_every_estimate_lies_in_its_band(rows, level):
    reward, target = zip(*rows, strict=True)
    found = ope.return_distribution(with_lengths([1] * len(rows), reward=reward, behavior_prob=0.5, target_prob=target))
    table = found.to_frame()
    table.loc["at the level"] = found.cvar(level), *found.cvar_band(level)
    rounding = 1e-9 * (1 + table.value.abs())
    assert ((table.low <= table.value + rounding) & (table.value <= table.high + rounding)).all()


def test_copies_in_a_cluster_add_nothing():
    logs = coin_log([1] * 300, noise=0, seed=1)
    copies = pd.concat(logs.assign(cluster=logs.episode, episode=logs.episode + 300 * copy) for copy in range(5))
    assert ope.return_distribution(copies).cdf_band(0) == pytest.approx(ope.return_distribution(logs).cdf_band(0))


def test_sample_weights_count():
    assert ope.return_distribution(small_log(sample_weight=[1, 6, 6])).cdf(1) == pytest.approx(0.25)


def test_missing_support_opens_the_bands():
    logs, policies = coin_log([1] * 5000, noise=0).assign(obs=0), {"target": [0.4, 0.4, 0.2], "behavior": [0.5, 0.5, 0]}
    for found in ope.return_distribution(logs, **policies), ope.return_distribution(logs, 0.4):
        assert found.cdf_band(-100)[1] >= 0.2 and found.cdf_band(100)[0] <= 0.8
        assert found.cvar_band(0.5)[0] == -np.inf and found.variance_band[1] == np.inf
    assert ope.return_distribution(logs, return_range=(-10, 1), **policies).cvar_band(0.1)[0] == pytest.approx(-10)


def test_missing_support_too_small_to_notice_is_allowed_for():
    logs = (coin_log([1] * 2000, target=0.7, seed=seed) for seed in range(20))
    found = (ope.return_distribution(each.assign(target_prob=0.98 * each.target_prob)) for each in logs)
    assert sum(each.cdf_band(-100)[1] >= 0.02 for each in found) >= 19


def test_a_tail_that_the_log_is_too_small_to_reach_has_no_low_end():
    found = ope.return_distribution(coin_log([1] * 100))
    assert found.quantile_band(0.01)[0] == found.cvar_band(0.01)[0] == -np.inf
    assert np.isfinite(found.cvar_band(0.5)).all()


def test_no_weight_gives_no_estimate():
    with pytest.warns(ope.ReliabilityWarning):
        found = ope.return_distribution(small_log(target_prob=0.0))
    assert np.isnan([found.cdf(1), found.quantile(0.5), found.cvar(), found.variance]).all()
    assert found.cdf_band(1) == (0, 1) and "UNRELIABLE" in repr(found)


def test_rounding_does_not_split_a_return():
    logs = small_log(reward=[0.3, 0.1, 0.2])
    assert ope.return_distribution(logs).cdf(0.3) == 1
    thirds = ope.return_distribution(small_log(reward=[2 / 3, 1, 1]))
    assert thirds.cdf(2 / 3) == pytest.approx(2 / 3) and thirds.quantile(0.5) == 2 / 3


def test_refusals():
    with pytest.raises(ValueError, match=r"such as 0\.05"):
        ope.return_distribution(small_log()).cvar(5)
    with pytest.raises(ope.LogError, match="outside return_range"):
        ope.return_distribution(small_log(), return_range=(0, 2))


def test_the_plot_draws_the_cdf():
    figures = pytest.importorskip("matplotlib.figure")
    found = ope.return_distribution(coin_log([1] * 5000))
    x, y = found.plot(figures.Figure().subplots()).lines[0].get_data()
    assert y == pytest.approx(found.cdf(x)) and (y[0], y[-1]) == (0, 1)
