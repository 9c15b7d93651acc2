import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ope import sampling

VALUES = pd.Series([1.0, 2.0, 4.0], list("abc"))
LOG_WEIGHTS = np.log(pd.Series([2.0, 0.75, 0.25], list("abc")))  # so the estimate is 1.5


def test_series_are_matched_by_index():
    backwards = VALUES[::-1]
    assert sampling.estimate(backwards, LOG_WEIGHTS).value == pytest.approx(1.5)
    for several in backwards.to_frame("x"), {"x": backwards, "y": VALUES}:
        assert sampling.estimate(several, LOG_WEIGHTS)["x"].value == pytest.approx(1.5)
    repeated = [each.set_axis([0, 0, 1]) for each in (VALUES, LOG_WEIGHTS)]
    assert sampling.estimate(*repeated).value == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("values", "log_weights", "message"),
    [
        (VALUES.reset_index(drop=True), LOG_WEIGHTS, "same labels"),
        (VALUES.set_axis(list("aab")), LOG_WEIGHTS.set_axis(list("aba")), "same labels"),
        (VALUES, LOG_WEIGHTS.set_axis(list("aab")), "same labels"),
        ({"x": VALUES, "y": VALUES[::-1]}, LOG_WEIGHTS.to_numpy(), "Make it a Series"),
        (pd.concat([VALUES, 2 * VALUES], axis=1, keys=["x", "x"]), LOG_WEIGHTS, "two columns of one name"),
    ],
)
def test_what_cannot_be_matched_is_refused(values, log_weights, message):
    with pytest.raises(ValueError, match=message):
        sampling.estimate(values, log_weights)


def test_a_blends_shares_are_matched_by_index():
    blend = sampling.Blend(pd.Series({"a": stats.norm(), "b": stats.norm(100)}), pd.Series({"b": 0.1, "a": 0.9}))
    assert blend.logpdf([0.0]) == pytest.approx(np.log(0.9 * stats.norm.pdf(0)))


def spoiling(function):
    def spoiler(points):
        answer = np.array(function(points))
        points -= 50
        return answer

    return spoiler


def test_functions_may_change_their_points():
    def run(wrap):
        sample = sampling.draw(wrap(stats.norm().logpdf), stats.norm(0, 2), 500)
        found = sample.estimate({"mean": wrap(lambda x: x), "square": wrap(np.square)})
        rare = sampling.cross_entropy(stats.norm(), wrap(abs), 3, 4000)
        return found["square"].value, sample.estimate(wrap(abs)).value, rare.points.sum()

    assert run(spoiling) == run(lambda function: function)


def test_functions_may_reuse_their_output():
    buffer, sample = np.empty(500), sampling.draw(stats.norm(), stats.norm(), 500)
    found = sample.estimate({"abs": lambda x: np.abs(x, out=buffer), "square": lambda x: np.square(x, out=buffer)})
    assert found["abs"].value == pytest.approx(np.abs(sample.points).mean())


def test_no_view_of_the_callers_arrays_is_kept():
    pool, mean, shares = np.linspace(-1, 1, 10), np.ones(2), np.array([0.5, 0.5])

    class Replay:
        logpdf = staticmethod(stats.uniform(-1, 2).logpdf)

        def rvs(self, size, random_state):
            return pool[:size]

    sample = sampling.draw(stats.norm().logpdf, Replay(), 10)
    shifted = sampling.shift_mean(stats.multivariate_normal(np.zeros(2)), mean)
    blend = sampling.Blend([stats.norm(), stats.norm(1)], shares)
    pool[:] = mean[:] = shares[:] = 7
    assert (sample.points[0], shifted.mean[0], blend.shares[0]) == (-1, 1, 0.5)


@pytest.mark.parametrize(
    ("target", "proposal", "mass"),
    [
        (stats.norm(), stats.uniform(-4.2, 8.4), 2 * stats.norm.sf(4.2)),
        (stats.binom(16, 0.5), stats.randint(1, 16), 2 * 0.5**16),
    ],
)
def test_a_far_tail_that_the_proposal_lacks_is_noticed(target, proposal, mass):
    sample = sampling.draw(target, proposal, 2000)
    assert sample.unsupported_mass == pytest.approx(mass)
    assert "missing_support" in [finding.code for finding in sample.estimate(lambda x: x).findings]
