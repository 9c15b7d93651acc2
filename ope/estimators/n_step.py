"""A model's value, corrected by as few importance ratios as the log shows to be needed.

With ρ a step's ratio and δ its residual, the correction with a memory of m steps is

    Σ_t γᵗ (Σ_i u[t] ρ[t] δ[t] / Σ_i u[t]),    u[t] = ρ[t − m] ··· ρ[t − 1].

A longer memory forgives the model a longer hidden one, and is noisier. With every ratio it is `wdr`, which is right
whatever the model. The choice among them is Lepski's method, as in Su, Srinath and Krishnamurthy (2020); softening it
by James and Stein's (1961) shrinkage is ours.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from ope.estimators.declaration import Mean
from ope.estimators.terms import Term
from ope.intervals.pairing import Result
from ope.kernel import Statistics
from ope.thresholds import AGREEING, MEMORIES
from ope.types import Floats


def memories(steps: int) -> tuple[int, ...]:
    """Those that a log with episodes of up to so many steps can tell apart."""
    return MEMORIES[: 1 + sum(memory < steps - 1 for memory in MEMORIES)]


@cache
def correction(memory: int) -> Mean:
    return Mean(Term(lambda batch: (batch.recent_weights(memory), batch.corrections), "recent_weights", "corrections"))


def lepski(values: Floats, covariance: Floats, inflations: list[float], threshold: float) -> Floats:
    """The share of each of `values`, which run from the steadiest estimate to the soundest.

    From the first, move towards each of the others by 1 − (threshold / z)² if that is positive, z being their distance
    in paired standard errors. The variance of each move is multiplied by its one of the `inflations`.
    """
    mix, *others = np.eye(len(values))
    for other, inflation in zip(others, inflations, strict=True):
        step = other - mix
        variance = max(float(step @ covariance @ step), 0.0) * inflation
        if (gap := (step @ values) ** 2) > threshold**2 * variance:
            mix = mix + step * (1 - threshold**2 * variance / gap)
    return np.asarray(mix)


def steadied(blend: Result, other: Result, stats: Statistics) -> Result:
    """The mix of least variance with an estimate from the weights, if the two agree."""
    gap, step, unpaired = other.value - blend.value, other.influence - blend.influence, blend.uncertainty.unpaired
    variance, covariance = stats.covariance(np.array([step, blend.influence]))[0].tolist()
    variance += unpaired**2
    share = min((unpaired**2 - covariance) / variance, 1.0) if gap * gap < AGREEING**2 * variance < math.inf else 0.0
    if not share > 0:
        return blend
    reason = f"{blend.reason}, and mixed with {share:.0%} of {other.name} to steady it"
    mixed = blend._replace(value=blend.value + share * gap, reason=reason)
    return with_influence(mixed, blend.influence + share * step, (1 - share) * unpaired, stats)


def with_influence(blend: Result, influence: Floats, unpaired: float, stats: Statistics) -> Result:
    stderr = math.hypot(stats.stderr(influence), unpaired)
    return blend._replace(influence=influence).doubting(stderr=stderr, unpaired=unpaired)
