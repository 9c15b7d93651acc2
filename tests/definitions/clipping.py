"""The automatic cap on the weights, and Pareto smoothing."""

import numpy as np
from scipy import optimize, special, stats


def automatic_cap(log):
    """The c ≥ 1 at which Σ (w − c)₊ = c, over the episodes' peak weights."""
    peaks = log.ratio.cumprod(axis=1).max(axis=1)
    return max(optimize.brentq(lambda c: np.maximum(peaks - c, 0).sum() - c, 0, peaks.max(), xtol=1e-14), 1)


def pareto_tail(weights):
    """Where the tail's weights are, ascending, and the law fitted to them (Zhang and Stephens, 2009)."""
    size = int(min(len(weights) / 5, 3 * len(weights) ** 0.5))
    order = np.argsort(weights)
    tail, foot = order[-size:], weights[order[-size - 1]]
    excess = weights[tail] - foot

    def likeliest(theta):
        """The shape and the scale, given θ = −shape / scale."""
        shape = np.mean(np.log(1 - theta * excess))
        return shape, -shape / theta

    m, quartile = 30 + int(size**0.5), excess[int(size / 4 + 0.5) - 1]
    thetas = [1 / excess.max() + (1 - (m / (j - 0.5)) ** 0.5) / (3 * quartile) for j in range(1, m + 1)]
    likelihoods = [stats.genpareto.logpdf(excess, k, 0, scale).sum() for k, scale in map(likeliest, thetas)]
    shape, scale = likeliest(special.softmax(likelihoods) @ thetas)
    return tail, stats.genpareto(np.average([shape, 0.5], weights=[size, 10]), foot, scale)


def smoothed(weights):
    """The tail's weights become the law's quantiles, up to the largest seen. Tied ones share their lowest rank."""
    tail, law = pareto_tail(weights)
    result, foot = weights.copy(), law.support()[0]
    for i in tail[weights[tail] > foot * (1 + 1e-12)]:
        rank = np.sum(weights[tail] < weights[i] * (1 - 1e-12))
        result[i] = min(law.ppf((rank + 0.5) / len(tail)), weights.max())
    return result
