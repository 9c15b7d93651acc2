"""The weights step by step: how many episodes they leave, and whether they add up."""

from __future__ import annotations

import numpy as np

from ope.intervals.uncertainty import Unseen
from ope.kernel.arrays import Floats, dot, extended, reciprocal
from ope.kernel.passes import LOGGED, Key, Statistics

CLEARLY_SHORT, CLEARLY_OVER = 3.0, 4.0  # standard errors, for a finding


class Profile:
    """By-step facts about the weights of the term `key`. `unsupported` is the mass proved absent by each step.

    What `clipped` weights lack is no evidence of missing mass: the unclipped ones answer for that.
    """

    def __init__(self, stats: Statistics, key: Key, unsupported: Floats | None = None, clipped: bool = False) -> None:
        sums, logged = stats.totals[key].sums, stats.totals[LOGGED].sums
        self.top_share, self.alive = sums.top_share, sums.top_share > 0
        self.mean_weight = np.exp(sums.log_total - stats.log_episodes)

        even = float(logged.concentration[0])
        overlap = even if sums.mean_sample_weight is None else sums.mean_sample_weight / np.exp(stats.log_episodes)
        variance = np.maximum(sums.concentration - 2 * overlap + even, 0.0)
        if stats.by_cluster and variance[-1] > 1e-15:
            variance *= max(stats.by_cluster[key][1] / variance[-1], 1.0)
        self.relative_error = np.sqrt(variance)
        # A shortfall starts to count at 2.5 standard errors and counts in full at 3.75, so a false alarm costs little.
        lacking = 1 - self.mean_weight
        ramp = 3 * (lacking - 2.5 * self.mean_weight * self.relative_error)
        self.shortfall = np.where((ramp > 1e-9) & (not clipped), np.minimum(ramp, lacking), 0.0)
        missing = self.shortfall
        if unsupported is not None:
            missing = np.maximum(missing, extended(unsupported, len(missing), unsupported[-1]))
        self.unseen = Unseen.of(self.top_share, missing)
        self.lacks_mass = (unsupported is not None and unsupported[-1] > 0) or self.deficit() is not None

        # By cluster, the concentration is exact at the last step. Before it, clusters add what they are expected to.
        self.concentration = sums.concentration
        self.logged_ess = stats.logged_ess
        if stats.by_cluster:
            self.concentration = np.minimum(sums.concentration + (1 / self.logged_ess - even), 1.0) * self.alive
            self.concentration[-1] = stats.by_cluster[key][0]
        self.ess = reciprocal(self.concentration)

    def effective_ess(self, stakes: Floats) -> float:
        """The harmonic mean of the steps' ESS, each counted by how much is at stake there."""
        total = float(stakes.sum())
        if not total > 0 or not self.alive[0]:
            return float(self.ess[-1])
        return total / dot(stakes, self.concentration if self.alive[-1] else self.concentration + ~self.alive)

    def deficit(self, explained: float = 0.0) -> float | None:
        """The lowest mean weight that is clearly under 1 − `explained`, and by more than rounding would make it."""
        under = self.mean_weight * (1 + CLEARLY_SHORT * self.relative_error) < 0.99 - explained
        return float(self.mean_weight[under].min()) if under.any() else None

    def excess(self) -> float | None:
        """The highest mean weight that is clearly over 1, and by more than rounded probabilities would make it."""
        over = self.mean_weight * (1 - CLEARLY_OVER * self.relative_error) > 1.01
        over &= self.mean_weight > np.exp(3 / self.logged_ess)  # n weights may all be c by a chance of up to 1 / cⁿ
        return float(self.mean_weight[over].max()) if over.any() else None
