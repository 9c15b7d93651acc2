"""The one weighted sum behind every estimator, and each episode's influence on it.

A term pairs weights w[i, t] with values x[i, t], and gives two estimates:

    normalized   Σ_t (Σ_i w x / Σ_i w)
    plain        Σ_t  Σ_i w x / n

An episode's influence is how much an estimate falls when the episode is left out: the jackknife (Efron and Stein,
1981), which unlike the delta method does not shrink as one episode comes to hold most of the weight.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ope.arrays import Floats, log
from ope.blocks import Block
from ope.sums import StepSums
from ope.weights import Weights

_LEAST_LEFT = 1e-3  # the share of the weight that is taken to remain when the heaviest episode is left out


class Term(NamedTuple):
    """A block's weights and discounted values: episodes × steps, or episodes × 1 for whole episodes."""

    weights: Weights
    values: Floats


class Totals:
    """A term's sums over the whole log, ready to give each block's influences."""

    def __init__(self, sums: StepSums, log_episodes: float, shortest: int) -> None:
        self.sums, self.episodes = sums, np.exp(log_episodes)
        self.normalized = float(sums.mean.sum())
        self.plain = sums.plain(log_episodes)
        self._lopsided = sums.top_share.max() > 1 - _LEAST_LEFT
        self._later = _log_to_go(sums.mean, sums.log_total) if 1 < len(sums.mean) > shortest else None

    def shares(self, weights: Weights) -> Floats:
        """A block's weights over the whole log's total, at its first steps."""
        steps = len(weights.log_peak)
        return weights.scaled * np.exp(np.minimum(weights.log_peak - self.sums.log_total[:steps], 0.0))

    def influence(self, term: Term, block: Block) -> Floats:
        """Σ_t share / (1 − share) × (x − mean), on the normalized estimate."""
        w, log_peak = term.weights
        steps = len(log_peak)
        total = np.exp(np.minimum(self.sums.log_total[:steps] - log_peak, 700))
        total[self.sums.top_share[:steps] == 0] = 1.0
        odds = total - w
        if self._lopsided:
            np.maximum(odds, _LEAST_LEFT * total, out=odds)
        np.divide(w, odds, out=odds)
        deviations = term.values - self.sums.mean[:steps]
        if self._later is None:
            return np.asarray(np.einsum("it,it->i", odds, deviations))
        # An ended episode's later terms, −w Σ mean / total, come from one suffix sum, so the cost is linear in rows.
        gains, losses = np.exp(np.minimum(log_peak[-1] + self._later[:, block.shortest : steps + 1], 700))
        later = w[:, -1] * (gains - losses)[block.lengths - block.shortest]
        return np.asarray(np.einsum("it,it->i", odds, block.blank(deviations)) - later)

    def plain_influence(self, term: Term, block: Block) -> Floats:
        """(Σ_t w x − estimate) / (n − 1), on the plain estimate."""
        w, log_peak = term.weights
        count = 1.0 if block.sample_weights is None else block.sample_weights
        earned: Floats = np.einsum("it,t->i", w * term.values, np.exp(log_peak))
        earned -= count * self.plain
        earned /= np.maximum(self.episodes - count, _LEAST_LEFT * self.episodes)
        return earned


def _log_to_go(mean: Floats, log_total: Floats) -> Floats:
    """log Σ_{s ≥ t} mean / total, for t up to one past the end: the positive terms, then the negative ones."""
    terms = np.full((2, len(mean) + 1), -np.inf)
    size = log(np.abs(mean)) - log_total
    np.copyto(terms[0, :-1], size, where=mean > 0)
    np.copyto(terms[1, :-1], size, where=mean < 0)
    return np.logaddexp.accumulate(terms[:, ::-1], axis=1)[:, ::-1]
