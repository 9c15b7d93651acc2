"""A test of whether outcomes depend on earlier actions, given the observation.

If the state is all seen, a model's residual at step t is uncorrelated with Σ (ratio − 1) over the steps before it. The
mean of their product is the model's bias to first order, and no product of ratios adds noise to it.
"""

from __future__ import annotations

import numpy as np

from ope.kernel import Facts, accumulate
from ope.thresholds import LAGS
from ope.types import Floats


def products(ratios: Floats, residuals: Floats, negligible: float) -> Floats:
    """For each of the `LAGS`: the sum of those products in one block, and the sum of their squares.

    Residuals count as at least `negligible`, or the slight shrinkage of each cell could pass for hidden state.
    """
    before = np.roll(ratios - 1, 1, axis=1)
    before[:, 0] = 0.0
    before, sums = accumulate(np.add, before), np.empty((2, len(LAGS)))
    squares = residuals * residuals + negligible**2 * (residuals != 0)
    for index, lag in enumerate(LAGS):
        recent = before.copy("K")
        recent[:, lag:] -= before[:, :-lag]
        sums[0, index] = np.einsum("it,it", recent, residuals)
        sums[1, index] = np.einsum("it,it", np.square(recent, out=recent), squares)
    return sums


def score(sums: Floats, facts: Facts) -> float:
    """How many standard errors the whole log's `products` are from 0, at the worst lag."""
    rounding = (1e-6 * (facts.highest_reward - facts.lowest_reward)) ** 2 * facts.rows + 1e-300
    return float((np.abs(sums[0]) / np.sqrt(sums[1] + rounding)).max())
