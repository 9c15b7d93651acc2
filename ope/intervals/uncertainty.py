"""Intervals that allow for the episodes that the log lacks.

When weights are uneven, the episodes that matter most to the target are the ones least likely to have been logged,
and a standard error computed from the rest is small and wrong. So each interval adds an estimate of the target's
*unseen share*, and lets that share earn the least, then the most, that an episode could.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ope.kernel.arrays import Floats, dot
from ope.kernel.sums import Extremes, landmarks
from ope.results import Verdict

ENOUGH_ESS = 30.0  # below this, a mean is too far from normal for its standard error to be trusted
SOME_ESS = 10.0


class Shift(NamedTuple):
    """How far the truth could lie below and above an estimate."""

    down: float = 0.0
    up: float = 0.0

    def plus(self, other: Shift) -> Shift:
        return Shift(self.down + other.down, self.up + other.up)

    def either(self, other: Shift) -> Shift:
        return Shift(max(self.down, other.down), max(self.up, other.up))

    def flipped(self) -> Shift:
        return Shift(self.up, self.down)


class Uncertainty(NamedTuple):
    """Everything that an estimate's interval and verdict rest on."""

    stderr: float
    ess: float
    skewness: float = 0.0
    unlucky: Shift = Shift()  # from episodes that a log of this size misses by chance
    missing: Shift = Shift()  # from mass that this log is known to lack
    bounded: bool = True  # whether the log says anything of how far an unseen return could lie
    vouched: bool = False  # whether the verdict is left to others, as a difference leaves it to its two sides
    unpaired: float = 0.0  # the part of `stderr` that no episode's influence accounts for

    def margins(self, confidence_level: float) -> Shift:
        """The distance to each end: the known shift, plus the sampling margin and the chance shift in quadrature."""
        if not (self.bounded and math.isfinite(self.stderr + sum(self.unlucky) + sum(self.missing))):
            return Shift(math.inf, math.inf)
        quantile = student_quantile(confidence_level, max(self.ess - 1, 4))
        # The variance grows as the truth moves towards the long tail. For a count of rare events this is Wilson's
        # (1927) interval; the short side keeps its margin, as a skewness measured on few episodes is itself noisy.
        lean = quantile * self.skewness / 2
        stretch = math.hypot(1, lean) + abs(lean)
        sampling = quantile * self.stderr
        sides = (sampling * stretch, sampling) if lean < 0 else (sampling, sampling * stretch)
        # With no spread at all, an outcome unseen in n draws may still have probability log(2 / α) / n.
        luck = math.log(2 / (1 - confidence_level)) if sampling <= 1e-9 * max(self.unlucky) else 1.0
        parts = zip(sides, self.unlucky, self.missing, strict=True)
        return Shift(*(missing + math.hypot(side, luck * unlucky) for side, unlucky, missing in parts))

    def verdict(self) -> Verdict:
        """`reliable` needs enough effective episodes, and an interval that does not rest mostly on the unseen."""
        if self.vouched:
            return "reliable"
        margin, ess = 1.96 * self.stderr, self.ess * (1 + 1e-9)
        if not (self.bounded and math.isfinite(margin) and ess >= SOME_ESS and max(self.missing) <= 3 * margin):
            return "unreliable"
        # A chance shift is a worst case that is seldom near the truth, so it counts half.
        settled = all(
            missing + unlucky / 2 <= margin for missing, unlucky in zip(self.missing, self.unlucky, strict=True)
        )
        shortcomings = (not settled) + (ess < ENOUGH_ESS)
        return "reliable" if shortcomings == 0 else "doubtful" if shortcomings == 1 else "unreliable"


def student_quantile(confidence_level: float, degrees: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, (1 + confidence_level) / 2))


class Unseen(NamedTuple):
    """The share of the target's probability that the log does not represent, by step. It never falls."""

    share: Floats
    missing: Floats | None  # the part that is known to be absent, if any

    @classmethod
    def of(cls, top_share: Floats, missing: Floats) -> Unseen:
        """It is at least m / (1 + m): what one more episode as heavy as the heaviest, of share m, would hold."""
        share = np.maximum.accumulate(np.maximum(top_share / (1 + top_share), missing))
        return cls(share, np.maximum.accumulate(missing) if missing.any() else None)

    def final(self) -> Unseen:
        return Unseen(self.share[-1:], None if self.missing is None else self.missing[-1:])

    def shifts(self, mean: Floats, extremes: Extremes) -> tuple[Shift, Shift]:
        """The `unlucky` and the `missing` shift of the estimate Σ `mean`."""
        # The more of the target is unseen, the less the logged returns say of its own: it may string together the
        # best, or the worst, of every step.
        reach, possible = float(self.share[-1]) ** 2, extremes.strung_together()
        low = extremes.low_to_go + reach * (possible.low_to_go - extremes.low_to_go)
        high = extremes.high_to_go + reach * (possible.high_to_go - extremes.high_to_go)
        whole = _shift(self.share, mean, low, high)
        if self.missing is None:
            return whole, Shift()
        missing = _shift(self.missing, mean, low, high)
        return Shift(max(whole.down - missing.down, 0.0), max(whole.up - missing.up, 0.0)), missing


def _shift(share: Floats, mean: Floats, low_to_go: Floats, high_to_go: Floats) -> Shift:
    """From the landmark before it, each rise in the unseen share earns an extreme return, not the estimated one."""
    starts = landmarks(len(mean))
    share = np.maximum.reduceat(share, starts)
    assumed = dot(share, np.add.reduceat(mean, starts))
    rises = share.copy()
    rises[1:] -= share[:-1]
    return Shift(max(assumed - dot(rises, low_to_go), 0.0), max(dot(rises, high_to_go) - assumed, 0.0))
