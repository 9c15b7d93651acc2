import numpy as np
import pandas as pd
import pytest
from logs import by_definition, coin_log, dense, small_log, with_lengths

import ope
from ope.kernel import blocks


@pytest.mark.parametrize("estimator", ["is", "pdis", "wis", "wpdis"])
def test_it_is_the_plain_loop_over_resamples(estimator, monkeypatch):
    monkeypatch.setattr(blocks, "_FREE_CELLS", 16)  # so that ended episodes lie in blocks of their own
    logs, rng = coin_log(np.arange(60) % 7 + 1, seed=1), np.random.default_rng(3)
    w, r = dense(logs, 0.9)
    values = [by_definition(w[drawn], r[drawn])[estimator] for drawn in (rng.integers(60, size=60) for _ in range(200))]
    found = ope.bootstrap(logs.sample(frac=1, random_state=0), estimator=estimator, resamples=200, gamma=0.9, rng=3)
    assert found.value == pytest.approx(by_definition(w, r)[estimator])
    assert found.stderr == pytest.approx(np.std(values, ddof=1))
    assert (found.low, found.high) == pytest.approx(np.sort(values)[[4, -5]])


def test_on_policy_it_gives_the_error_of_a_mean():
    logs = coin_log([1] * 500, target=0.5)
    found = ope.bootstrap(logs)
    assert found.value == pytest.approx(logs.reward.mean())
    assert found.stderr == pytest.approx(logs.reward.sem(), rel=0.05)


def test_coverage_on_healthy_logs():
    found = [ope.bootstrap(coin_log([3] * 200, seed=seed), resamples=200) for seed in range(50)]
    assert sum(each.low < 1.8 < each.high for each in found) >= 44


def test_clusters_are_drawn_whole():
    logs = coin_log([2] * 100)
    copies = pd.concat(logs.assign(cluster=logs.episode, episode=logs.episode + 100 * copy) for copy in range(4))
    weighted = logs.assign(sample_weight=4.0)
    errors = [ope.bootstrap(each, estimator="pdis", resamples=200).stderr for each in (logs, copies, weighted)]
    assert errors == pytest.approx([errors[0]] * 3)


def test_missing_mass_widens_it():
    logs = with_lengths([1] * 2000, reward=[0.0, 1.0] * 1000, behavior_prob=0.5, target_prob=0.25)
    with pytest.warns(ope.ReliabilityWarning):
        found = ope.bootstrap(logs, resamples=200)
    assert found.low < 0.25 and found.high > 0.75


def test_resamples_that_agree_do_not_give_a_zero_width():
    found = ope.bootstrap(coin_log([1] * 200, target=1.0, noise=0), resamples=100)
    assert found.low < 0.99 and found.value == 1


def test_too_little_gives_an_infinite_interval():
    assert ope.bootstrap(small_log().iloc[:1]).high == np.inf
    assert ope.bootstrap(small_log(target_prob=[0.0, 1.0, 1.0]), estimator="wis").low == -np.inf


@pytest.mark.parametrize("options", [{"estimator": "dr"}, {"resamples": 5}, {"resamples": 1e3}, {"clip": 3}])
def test_refusals(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ope.bootstrap(small_log(), **options)
