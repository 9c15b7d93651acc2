"""Importance sampling of any expectation: E_target[f(x)] = E_proposal[w(x) f(x)], where w = target / proposal."""

from ope.sampling.adaptive import cross_entropy
from ope.sampling.estimation import SampleEstimate, estimate
from ope.sampling.proposals import Blend, defensive, shift_mean
from ope.sampling.resampling import Resampled, resample
from ope.sampling.samples import Sample, draw

__all__ = [
    "Blend",
    "Resampled",
    "Sample",
    "SampleEstimate",
    "cross_entropy",
    "defensive",
    "draw",
    "estimate",
    "resample",
    "shift_mean",
]
