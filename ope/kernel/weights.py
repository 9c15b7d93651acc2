"""Importance weights that no horizon can overflow."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ope.kernel.arrays import LOG_ZERO, Floats, accumulate, log, reciprocal


class Weights(NamedTuple):
    """w[i, t] = scaled[i, t] × exp(log_peak[t]), where the heaviest episode at each step is scaled to 1."""

    scaled: Floats
    log_peak: Floats

    @classmethod
    def equal(cls, episodes: int) -> Weights:
        return cls(np.broadcast_to(1.0, (episodes, 1)), np.zeros(1))

    @classmethod
    def from_ratios(cls, ratios: Floats) -> Weights:
        """The running product of `ratios`, which it overwrites."""
        return cls.from_values(accumulate(np.multiply, ratios))

    @classmethod
    def from_log_ratios(cls, log_ratios: Floats) -> Weights:
        """The running product of exp(`log_ratios`), which it overwrites."""
        return cls.from_logs(accumulate(np.add, log_ratios))

    @classmethod
    def from_values(cls, weights: Floats, log_scale: Floats | float = 0.0) -> Weights:
        """`weights` × exp(`log_scale`). Overwrites `weights`."""
        peak = weights.max(axis=0)
        weights *= reciprocal(peak)
        return cls(weights, np.maximum(log(peak) + log_scale, LOG_ZERO))

    @classmethod
    def from_logs(cls, log_weights: Floats) -> Weights:
        """exp(`log_weights`), which it overwrites."""
        log_peak = log_weights.max(axis=0, initial=LOG_ZERO)
        log_weights -= log_peak
        return cls(np.exp(log_weights, out=log_weights), log_peak)

    @property
    def are_equal(self) -> bool:
        """Whether these came from `equal`, and so need working out only once."""
        return self.scaled.strides[0] == 0 and self.scaled.shape[1] == 1 < len(self.scaled)

    @property
    def final(self) -> Weights:
        """Each episode's last weight, as a single step."""
        return Weights(np.ascontiguousarray(self.scaled[:, -1:]), self.log_peak[-1:])

    def logs(self) -> Floats:
        with np.errstate(divide="ignore"):
            logs: Floats = np.log(self.scaled)
        logs += self.log_peak
        return logs

    def times(self, factors: Floats) -> Weights:
        return Weights.from_values(self.scaled * factors, self.log_peak)

    def clipped(self, log_cap: Floats | float) -> Weights:
        """min(w, cap) at each step. A capped weight is not carried forward, so the cap does not compound."""
        return Weights.from_logs(np.minimum(self.logs(), log_cap))
