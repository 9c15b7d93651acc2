"""The score of the test for hidden state, where there is little or nothing to divide by."""

from types import SimpleNamespace

import numpy as np
import pytest
from definitions.reports import close

from ope.diagnostics.hidden_state import products, score


def facts(lowest, highest):
    return SimpleNamespace(lowest_reward=lowest, highest_reward=highest, rows=400)


def test_no_residuals_score_nothing():
    assert score(products(np.full((200, 2), 1.5), np.zeros((200, 2)), 0.0), facts(3, 3)) == 0


@pytest.mark.parametrize("lowest", [-1, 0, 50])
def test_each_row_may_be_off_by_a_millionth_of_the_rewards_range(lowest):
    """Each of 200 episodes has one product, of 1e-6. Without that allowance they would score √200."""
    sums = products(np.full((200, 2), 2.0), np.full((200, 2), 1e-6), 0.0)
    assert score(sums, facts(lowest, lowest + 2)) == close(200 / np.sqrt(200 + 400 * 2**2))


def test_a_residual_counts_as_at_least_the_negligible_one():
    """Each of 200 episodes has one product, of 0.3, whose square counts as 0.3² + 0.4²."""
    sums = products(np.full((200, 2), 2.0), np.full((200, 2), 0.3), 0.4)
    assert score(sums, facts(0, 1)) == close(200 * 0.3 / np.sqrt(200 * 0.5**2))
