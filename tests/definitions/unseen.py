"""What the share of the target that a log lacks could earn."""

import numpy as np

LANDMARKS = [0, 1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45]


def to_go(values):
    """Σ values[..., t:], for each t."""
    return np.stack([values[..., t:].sum(axis=-1) for t in range(values.shape[-1])], axis=-1)


def extreme_episodes(log, reward_range):
    """The episodes whose discounted rewards are taken to span what is possible: the logged ones, or the two ends."""
    if reward_range is None:
        return log.earned
    low, high = (end * log.discount for end in reward_range)
    may_be_over = ~log.live.all(axis=0)
    return np.array([np.where(may_be_over & (low > 0), 0, low), np.where(may_be_over & (high < 0), 0, high)])


def extremes(episodes, unseen):
    """The lowest and the highest return from each step on, when a share `unseen` of the target is unseen.

    They move from the logged ones out to the sums of each step's extremes, unless rewards never add up.
    """
    logged = np.array([to_go(episodes).min(axis=0), to_go(episodes).max(axis=0)])
    strung = np.array([to_go(episodes.min(axis=0)), to_go(episodes.max(axis=0))])
    adds_up = np.ptp(episodes.sum(axis=1)) > np.ptp(episodes, axis=0).max() + 1e-9
    return logged + unseen**2 * (strung - logged) if adds_up else logged


def shift(share, means, low, high):
    """Each rise in `share` earns an extreme from the last landmark on, where the estimate gave it `means`."""
    starts = [t for t in LANDMARKS if t < len(means)]
    down = up = before = 0.0
    for start, stop in zip(starts, [*starts[1:], len(means)], strict=True):
        rise, before = share[stop - 1] - before, share[stop - 1]
        down += rise * (means[start:].sum() - low[start])
        up += rise * (high[start] - means[start:].sum())
    return np.maximum([down, up], 0)


def shifts(unseen, missing, means, episodes):
    """Those of what was missed by chance, and of what is known to be `missing`, which is part of the `unseen`."""
    ends = extremes(episodes, unseen[-1])
    known = shift(missing, means, *ends)
    return np.maximum(shift(unseen, means, *ends) - known, 0), known
