"""The distribution of the return, the band around it, and the bands that follow from that one."""

import numpy as np
import pytest
from definitions.episodes import Episodes
from definitions.reports import close
from definitions.weighted import unsupported_by_step
from definitions.worlds import BEHAVIOR, NARROW, SHAPES, TARGET, walk
from logs import with_lengths
from scipy import stats

import ope

LOW, HIGH = -6.0, 14.0


def point_risk(log, level):
    """Of each side at each point. The points of n draws count as log² n chances to miss, and 8 at least."""
    return (1 - level) / 2 / min(len(set(log.returns)) + 1, max(np.log(log.n) ** 2, 8))


def band(log, level):
    """A return below all, then each logged one; and at each, the CDF and its two limits."""
    w = log.count * log.ratio.prod(axis=1)
    points, whole, risk = np.append(LOW, np.unique(log.returns)), log.by_unit(w), point_risk(log, level)

    def limit(x, added, chance):
        """One more unit as heavy as the heaviest lies below x, or above. A beta law is matched to the result."""
        below = np.append(log.by_unit(w * (log.returns <= x)), added * whole.max())
        every = np.append(whole, whole.max())
        p = below.sum() / every.sum()
        if not 1e-12 < p < 1 - 1e-12:
            return p
        draws = p * (1 - p) / (np.sum((below - p * every) ** 2) / every.sum() ** 2)
        return stats.beta.ppf(chance, draws * p, draws * (1 - p))

    low, high = (np.array([limit(x, *side) for x in points]) for side in ((0, risk), (1, 1 - risk)))
    cdf = np.array([np.average(log.returns <= x, weights=w) for x in points])
    return points, cdf, np.maximum.accumulate(low), np.minimum.accumulate(high[::-1])[::-1]


def distribution(logs, level=0.95, target=TARGET, behavior=BEHAVIOR):
    options = {"gamma": 0.9, "confidence_level": level, "return_range": (LOW, HIGH)}
    return ope.return_distribution(logs, target, behavior=behavior, **options)


@pytest.mark.parametrize("episodes", [10, 60])
def test_equal_weights_give_clopper_and_pearsons_limits(episodes):
    logs = walk(episodes)
    log = Episodes(logs, 0.9)
    exact = [stats.binomtest(k, episodes).proportion_ci(1 - 2 * point_risk(log, 0.9)) for k in range(episodes + 1)]
    found, returns = distribution(logs, 0.9, BEHAVIOR), np.sort(log.returns)
    assert np.transpose(found.cdf_band(np.append(LOW, returns))) == close(np.array(exact))
    assert found.quantile(np.arange(1, episodes + 1) / episodes) == close(returns)


@pytest.mark.parametrize("shape", ["ragged", "weighted", "clustered"])
@pytest.mark.parametrize("ties", [False, True])
def test_the_cdf_and_its_band(shape, ties):
    logs = walk(60, 1 if ties else 3, noise=0 if ties else 0.5, **SHAPES[shape])
    points, cdf, low, high = band(Episodes(logs, 0.9), 0.9)
    found = distribution(logs, 0.9)
    for x in points, points + 1e-6:
        assert np.array([found.cdf(x), *found.cdf_band(x)]) == close(np.array([cdf, low, high]))


@pytest.mark.parametrize("proved", [False, True])
def test_what_the_log_may_lack_could_lie_anywhere(proved):
    """That is the upper limit of 1 − mean weight or, if it is more, of the mass that is proved to be unsupported."""
    logs = walk(60, 3, behavior=NARROW if proved else BEHAVIOR, clustered=True, seed=1)
    log = Episodes(logs, 0.9)
    w = log.ratio.prod(axis=1)
    ess = w.sum() ** 2 / np.sum(log.by_unit(w) ** 2)
    t = stats.t.ppf(0.975, ess - 1)
    lacking = 1 - w.mean() + t * np.sqrt(np.sum(log.by_unit(w - w.mean()) ** 2)) / log.n
    if proved:
        mass = unsupported_by_step(log, TARGET, NARROW)[-1]
        assert mass + t * np.sqrt(mass / ess) > lacking
        lacking = mass + t * np.sqrt(mass / ess)
    points, _, low, high = band(log, 0.95)
    found = distribution(logs, behavior=NARROW) if proved else distribution(logs, target=None, behavior=None)
    assert 0 < lacking < 1
    assert np.array(found.cdf_band(points)) == close(np.array([low, high]) * (1 - lacking) + [[0], [lacking]])


def test_quantiles_tail_means_and_variance_are_read_off_the_band():
    logs = walk(120, 3)
    points, cdf, low, high = band(Episodes(logs, 0.9), 0.8)
    x, found = np.append(points, HIGH), distribution(logs, 0.8)
    estimate, worst, best = laws = [np.append(each, 1) for each in (cdf, high, low)]

    def expectation(law, values):
        return np.diff(law, prepend=0) @ values

    for level in 0.03, 0.3, 0.97:
        quantiles = [x[law >= level][0] for law in laws]
        assert [found.quantile(level), *found.quantile_band(level)] == close(quantiles)
        tails = [q - expectation(law, np.maximum(q - x, 0)) / level for law, q in zip(laws, quantiles, strict=True)]
        assert [found.cvar(level), *found.cvar_band(level)] == close(tails)

    mean = expectation(estimate, x)
    assert [found.mean, found.variance] == close([mean, expectation(estimate, (x - mean) ** 2)])
    under, above = np.minimum(x - mean, 0) ** 2, np.maximum(x - mean, 0) ** 2
    error = max(mean - expectation(worst, x), expectation(best, x) - mean)
    least = max(expectation(best, under) + expectation(worst, above) - error**2, 0)
    assert found.variance_band == close((least, expectation(worst, under) + expectation(best, above)))


@pytest.mark.parametrize(("sign", "expected"), [(1, 1.0), (-1, 0.5)])
def test_returns_that_differ_only_by_rounding_are_tied(sign, expected):
    logs = with_lengths([1] * 4, reward=sign * np.array([0, 1e-9, 0.3, 0.1 + 0.2]), behavior_prob=1.0, target_prob=1.0)
    assert list(ope.return_distribution(logs).cdf(sign * np.array([0.3, 0.1 + 0.2]))) == close([expected] * 2)
