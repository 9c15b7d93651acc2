"""The shape of the weights' upper tail (Vehtari, Simpson, Gelman, Yao and Gabry, 2024)."""

import math

import numpy as np

from ope.thresholds import FEWEST_LEVELS, HEAVY_TAIL, SHORTEST_TAIL, UNTIED_TAIL
from ope.types import Floats


def tail_length(draws: int) -> int:
    """How many of the largest weights make the tail."""
    return int(min(draws / 5, 3 * math.sqrt(draws)))


def safe_shape(draws: int) -> float:
    """The largest shape at which a mean of so many weights has settled."""
    return min(1 - 1 / math.log10(draws), HEAVY_TAIL)


def fit_tail(largest: Floats) -> tuple[float, float]:
    """Shape k and scale of a generalized Pareto law for the excesses of `largest` (ascending) over its first.

    Weights have finite variance if k < 1/2, and a finite mean if k < 1. The fit is Zhang and Stephens's (2009)
    posterior mean, with k shrunk towards 1/2. It is NaN for a tail that is short or mostly ties, which is what
    discrete policies give: no continuous law describes it.
    """
    excess = largest[1:] - largest[0]
    size = len(excess)
    distinct = np.count_nonzero(largest[1:] - largest[:-1] > 1e-7 * largest[1:])
    if (
        size < SHORTEST_TAIL
        or distinct < UNTIED_TAIL * size
        or not (quartile := excess[int(size / 4 + 0.5) - 1]) > 1e-300
    ):
        return math.nan, math.nan
    points = 30 + int(math.sqrt(size))
    grid = 1 / excess[-1] + (1 - np.sqrt(points / np.arange(0.5, points))) / (3 * quartile)
    shapes = np.log1p(-grid[:, None] * excess).sum(axis=1) / size
    log_likelihood = size * (np.log(-grid / shapes) - shapes - 1)
    posterior = np.exp(log_likelihood - log_likelihood.max())
    theta = float(grid @ posterior / posterior.sum())
    shape = float(np.log1p(-theta * excess).sum()) / size
    return (size * shape + 10 * 0.5) / (size + 10), -shape / theta


def lattice_shape(largest: Floats) -> float:
    """Hill's (1975) estimate of k from ascending log-weights that take few values; NaN for too few.

    It is the mean excess over a threshold. Counting the ties at the threshold makes it too low, and leaving them out
    too high, so it takes the mean of the two. The lowest value is passed over, as only some of its ties are here.
    """
    whole = largest[largest > largest[0] + 1e-7]
    if 1 + np.count_nonzero(whole[1:] - whole[:-1] > 1e-7) < FEWEST_LEVELS:
        return math.nan
    excess = whole - whole[0]
    return float(excess.mean() + excess[excess > 1e-7].mean()) / 2
