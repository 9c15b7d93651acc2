import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ope.sampling import Blend, cross_entropy, defensive, draw, resample, shift_mean

NORMAL = stats.norm()


def test_a_draw_is_weighed_by_the_ratio_of_densities_and_repeats_with_its_seed():
    sample = draw(NORMAL, stats.norm(2), 50, rng=3)
    assert sample.log_weights == pytest.approx(2 - 2 * sample.points)
    assert (sample.points == draw(NORMAL, stats.norm(2), 50, rng=3).points).all()


def test_a_target_without_its_constant_is_self_normalized():
    found = draw(lambda x: 7 - (x - 1) ** 2 / 2, stats.t(4, 0, 2), 5000).estimate(lambda x: x)
    assert (found.name, found.verdict) == ("wis", "reliable") and found.value == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(
    ("target", "mean"),
    [
        (stats.norm(1, 2), 5),
        (stats.expon(1, scale=2), 9),
        (stats.gamma(3, scale=2), 20),
        (stats.poisson(3), 10),
        (stats.bernoulli(p=0.1), 0.5),
        (stats.binom(20, 0.2), 15),
    ],
)
def test_a_tilt_has_the_mean_and_log_weights_linear_in_the_point(target, mean):
    tilted = shift_mean(target, mean)
    sample = draw(target, tilted, 200)
    assert tilted.mean() == pytest.approx(mean) and sample.unsupported_mass == 0
    assert np.corrcoef(sample.points, sample.log_weights)[0, 1] == pytest.approx(-1)


def test_other_families_move_and_a_multivariate_normal_keeps_its_covariance():
    assert shift_mean(stats.t(3, 1, 2), 4).logpdf(5) == pytest.approx(stats.t(3, 4, 2).logpdf(5))
    tilted = shift_mean(stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]]), [1, 2])
    assert tilted.mean.tolist() == [1, 2] and tilted.cov[0, 1] == 0.5
    assert draw(tilted, tilted, 1).points.shape == (1, 2)


@pytest.mark.parametrize(
    ("target", "proposal"), [(stats.t(3), stats.uniform(2, 1)), (stats.poisson(2), stats.bernoulli(0.5))]
)
def test_a_defensive_mixture_bounds_the_weights_and_keeps_support(target, proposal):
    sample = draw(target, defensive(target, proposal, 0.2), 20_000)
    weights = np.exp(sample.log_weights)
    assert weights.max() == pytest.approx(5) and weights.mean() == pytest.approx(1, abs=0.05)
    assert sample.unsupported_mass == 0


@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_six_sigma_within_five_percent_and_its_budget(seed):
    searched = []

    def score(points):
        searched.extend(points)
        return points

    sample = cross_entropy(NORMAL, score, 6, 50_000, rng=seed)
    found = sample.estimate(lambda x: x > 6, covered=True)
    assert found.value / NORMAL.sf(6) == pytest.approx(1, abs=0.05) and found.verdict == "reliable"
    assert len(searched) + len(sample.points) == 50_000 and not np.isin(sample.points, searched).any()


@pytest.mark.parametrize(
    ("target", "score", "threshold", "truth"),
    [
        (NORMAL, abs, 6, 2 * NORMAL.sf(6)),
        (stats.multivariate_normal(np.zeros(3)), lambda x: x.max(axis=1), 5, 3 * NORMAL.sf(5)),
        (stats.expon(scale=np.ones(5)), lambda x: x.sum(axis=1), 30, stats.gamma(5).sf(30)),
        (stats.bernoulli(np.full(12, 0.1)), lambda x: x.sum(axis=1), 10, stats.binom(12, 0.1).sf(9)),
    ],
)
def test_the_search_finds_every_side_of_an_event(target, score, threshold, truth):
    found = cross_entropy(target, score, threshold).estimate(lambda x: score(x) >= threshold, covered=True)
    assert found.value / truth == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cross_entropy(NORMAL, lambda x: x > 6, 1, 4000), "rose only to 0"),
        (lambda: cross_entropy(NORMAL, abs, 6, 100), "at least 4,000"),
        (lambda: draw(NORMAL, stats.poisson(1), 10), "all discrete"),
        (lambda: draw(NORMAL, 3, 10), "needs `rvs`"),
        (lambda: draw(NORMAL, NORMAL, 0), "`draws`"),
        (lambda: draw(NORMAL, stats.norm(np.zeros(3)), 10), "shape"),
        (lambda: shift_mean(stats.beta(2, 2), 0.9), "lose support"),
        (lambda: shift_mean(stats.expon(), -1), "strictly between"),
        (lambda: defensive(NORMAL, NORMAL, 0), "`share`"),
        (lambda: Blend([NORMAL], [0.5]), "summing to 1"),
        (lambda: resample([-np.inf]), "Every weight is 0"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@given(st.lists(st.integers(0, 50), min_size=1).filter(any), st.integers(1, 500), st.integers(0, 99))
def test_each_draw_is_copied_its_share_rounded_up_or_down(weights, size, seed):
    with np.errstate(divide="ignore"):
        indices, distinct = resample(np.log(weights) + 900, size, rng=seed)
    copies = np.bincount(indices, minlength=len(weights))
    assert len(indices) == size and distinct == len(set(indices))
    assert (np.abs(copies - size * np.divide(weights, sum(weights))) < 1).all()


def test_resampled_points_look_like_the_target():
    sample = draw(NORMAL, stats.norm(1, 2), 20_000)
    assert stats.kstest(sample.points[resample(sample.log_weights).indices[:1000]], NORMAL.cdf).pvalue > 0.01
