import numpy as np
from definitions.clipping import smoothed
from definitions.reports import close

from ope.estimators.clipping import Smoothing
from ope.kernel import Weights


def test_a_weight_that_rounds_above_the_fitted_tail_is_smoothed_as_its_largest():
    """The tail is found in one pass over the log, and replaced in another."""
    weights = np.sort(np.random.default_rng(0).lognormal(size=100))
    smoothing, again = Smoothing.of(np.log(weights[-21:])), weights * np.where(weights == weights[-1], 1 + 1e-9, 1)
    found = smoothing.apply(Weights.from_values(again[:, None]))
    assert np.ravel(found) == close(smoothed(weights))
