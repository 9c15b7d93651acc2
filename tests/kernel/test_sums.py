"""Summaries of two blocks merge into that of their episodes together."""

import numpy as np
import pytest
from definitions.reports import close

from ope.kernel import Weights
from ope.kernel.sums import ByStep, Extremes, StepSums


@pytest.mark.parametrize("order", [1, -1])
def test_ended_episodes_keep_their_last_weight_and_earn_nothing(order):
    rng = np.random.default_rng(0)
    w, x = rng.uniform(0.1, 9, (2, 5, 6))
    w[:2, 3:], x[:2, 3:], count = w[:2, 2:3], 0, rng.uniform(1, 4, 5)
    short = StepSums.of(Weights.from_values(w[:2, :3].copy()), x[:2, :3], count[:2])
    long = StepSums.of(Weights.from_values(w[2:].copy()), x[2:], count[2:])
    share = w / w.sum(axis=0)
    expected = np.log(w.sum(axis=0)), (share * x).sum(axis=0), (share**2).sum(axis=0), share.max(axis=0), count @ share
    assert np.array(StepSums.merge(*(short, long)[::order])) == close(np.array(expected))


def test_sums_by_step_add_up():
    assert list(ByStep(np.array([1.0, 2])).merge(ByStep(np.array([10.0, 20, 30]))).sums) == [11, 22, 30]


def test_rewards_that_span_no_more_than_one_step_does_are_not_strung_together():
    """Each episode earns once, so none can earn the best of both steps."""
    extremes = Extremes.of(np.array([[1.0, 0], [0, 1], [0, 0]])).strung_together()
    assert (extremes.low_to_go[0], extremes.high_to_go[0]) == (0, 1)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("other", "spread"), [(0.1 + 0.2, False), (0.31, True), (-0.3, True)])
def test_totals_have_a_spread_if_they_differ_by_more_than_rounding(other, spread, sign):
    assert Extremes.of(sign * np.array([[0.3], [other]])).spread == spread
