"""A log as episodes × steps arrays. After its end an episode has ratio 1 and earns 0."""

import numpy as np
import pandas as pd


class Episodes:
    def __init__(self, logs, gamma=1.0, horizon=None):
        self.gamma, self.horizon = gamma, horizon
        self.rows = rows = logs[logs.step < (horizon or np.inf)].sort_values(["episode", "step"])
        each = rows.groupby("episode").last()
        self.labels, self.lengths = each.index.to_numpy(), each.step.to_numpy() + 1
        self.n, self.steps = len(each), self.lengths.max()
        self.live = np.arange(self.steps) < self.lengths[:, None]
        self.count = each.sample_weight.to_numpy() if "sample_weight" in each else np.ones(self.n)
        self.truncated = each.truncated.to_numpy() if "truncated" in each else np.zeros(self.n, bool)
        self.clustered = "cluster" in each
        self.unit = each.cluster.to_numpy() if self.clustered else self.labels
        self.units = len(set(self.unit))
        self.discount = gamma ** np.arange(self.steps)
        self.reward = self.dense(rows.reward)
        self.earned = self.discount * self.reward
        self.returns = self.earned.sum(axis=1)
        self.logged_share = self.count / self.count.sum()

        self.continues = np.arange(self.steps) < self.lengths[:, None] - 1
        # The last row of an episode that was stopped, or that is as long as any, does not show where it led.
        ended = ~self.truncated & (self.lengths < self.steps)
        self.moved = self.continues | (self.live & ended[:, None])
        self.time_limited = np.sum(self.lengths == self.steps) > min(2, self.n / 20)

    def dense(self, column, after_end=0):
        """One value for each of `rows`, as episodes × steps."""
        column = np.asarray(column)
        cells = np.full((self.n, self.steps, *column.shape[1:]), after_end, column.dtype)
        cells[self.live] = column
        return cells

    @property
    def ratio(self):
        return self.dense(self.rows.target_prob / self.rows.behavior_prob, 1)

    def by_unit(self, values):
        """Sums over each independent unit: a cluster, or else an episode."""
        return np.bincount(np.unique(self.unit, return_inverse=True)[1], values)

    def folds(self, count, rng=0):
        return (hashed(self.unit, rng) % np.uint64(count)).astype(int)


def hashed(labels, rng=0):
    seed = np.random.default_rng(rng).integers(2**31)
    return pd.util.hash_array(pd.util.hash_array(np.asarray(labels, np.int64)) + np.uint64(seed))


def following(cells):
    """Each step's successor, and 0 after the last step."""
    return np.concatenate([cells[:, 1:], np.zeros_like(cells[:, :1])], axis=1)


def over(top, bottom):
    """top / bottom, and 0 where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.inf)
