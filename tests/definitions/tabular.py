"""The tabular model: one table of rewards and one of moves, with the end as one more state, worth 0."""

import numpy as np

from definitions.episodes import following
from definitions.shrinkage import Pooled, Rewards


class Table:
    """Fitted to the episodes that are `kept`. If it `remembers`, a state is an observation and the previous action."""

    def __init__(self, log, target, remembers=False, kept=True):
        self.log, self.s, self.a = log, log.dense(log.rows.obs), log.dense(log.rows.action)
        if remembers:
            previous = np.column_stack([np.zeros(log.n, int), self.a[:, :-1] + 1])
            self.s, target = self.s + len(target) * previous, np.tile(target, (target.shape[1] + 1, 1))
        self.target, end = target, len(target)
        self.next = np.where(log.continues, following(self.s), end)
        self.w = np.broadcast_to((log.count / log.count.mean())[:, None], self.s.shape)

        rows, moved = (each & np.reshape(kept, (-1, 1)) for each in (log.live, log.moved))
        self.rewards = Rewards(self.s[rows], self.a[rows], log.reward[rows], self.w[rows], target)
        self.moves = Pooled(self.s[moved], self.a[moved], np.eye(end + 1)[self.next[moved]], self.w[moved], target)

    def values(self, horizon):
        """Q[t, s, a] and V[t, s], back from V[horizon] = 0."""
        q, v = np.zeros((horizon, *self.target.shape)), np.zeros((horizon + 1, len(self.target) + 1))
        for t in reversed(range(horizon)):
            q[t] = self.rewards.mean + self.log.gamma * (self.moves.mean @ v[t + 1])
            v[t, :-1] = (self.target * q[t]).sum(axis=1)
        return q, v

    def visits(self, steps):
        """The target's chance of being in each state at each step."""
        chain = np.einsum("sa,saz->sz", self.target, self.moves.mean)[:, :-1]
        visits = [np.bincount(self.s[:, 0], self.log.logged_share, len(chain))]
        while len(visits) < steps:
            visits.append(visits[-1] @ chain)
        return np.array(visits)

    def horizon(self):
        """The log's time limit; or else the given horizon; or else until all but 0.1% of the episodes have ended."""
        log = self.log
        if log.time_limited or log.truncated.any():
            return log.steps
        if log.horizon:
            return log.horizon
        running = self.visits(20 * log.steps).sum(axis=1)
        return next((t for t in range(log.steps, len(running)) if running[t] < 1e-3), log.steps)

    def discounted_visits(self):
        return self.log.gamma ** np.arange(self.horizon())[:, None] * self.visits(self.horizon())


def held_out_values(log, target, remembers, horizon, rng=0):
    """Each row's Q and V, by the table fitted to the other half of the episodes."""
    q, v, half, t = np.zeros(log.live.shape), np.zeros(log.live.shape), log.folds(2, rng), np.arange(log.steps)
    for ours in half == 0, half == 1:
        table = Table(log, target, remembers, kept=~ours)
        all_q, all_v = table.values(horizon)
        q[ours], v[ours] = all_q[t, table.s, table.a][ours], all_v[t, table.s][ours]
    return q * log.live, v * log.live
