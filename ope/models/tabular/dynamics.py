"""A target's values and visits in a tabular model: one table of rewards and of moves, pooled over all the steps."""

from __future__ import annotations

import numpy as np

from ope.kernel import Facts, lookup, reciprocal
from ope.models.endings import has_time_limit
from ope.models.tabular.counts import Counts
from ope.models.tabular.shrinkage import Pool, Rewards
from ope.thresholds import FURTHEST, STILL_RUNNING
from ope.types import Floats
from ope_datasets.log.ordering import Index

_MOST_PAIRED = 2000  # states for which a table of all pairs is worth its memory


class Dynamics:
    """`target` is states × actions. The model has one more state, the end, which is worth 0."""

    def __init__(self, counts: Counts, target: Floats, middle_reward: float) -> None:
        self.counts, self.target = counts, target
        self.rows = counts.rows.reshape(target.shape)
        self.rewards = Rewards(counts.rewards.reshape(target.shape), self.rows, counts.squares, target)
        self.reward = self.rewards.table + middle_reward
        self.state_reward = (target * self.reward).sum(axis=1)
        cells, outcomes = counts.moves.shape
        moves = counts.moves.toarray() if cells * outcomes < 16 * counts.moves.nnz + 10_000 else counts.moves
        moved = moves.sum(axis=1).reshape(target.shape)
        self.moves = Pool(moves, moved, float(moved.sum()), target)
        self._own, self._to_grand = self.moves.under_target()

    def values(self, gamma: float, steps: int) -> Floats:
        """V[t] = r + γ P V[t + 1], back from V[steps] = 0: (steps + 1) × (states + 1)."""
        values = np.zeros((steps + 1, len(self.target) + 1))
        for t in reversed(range(steps)):
            onward = self._own @ values[t + 1] + self._to_grand * (self.moves.grand @ values[t + 1])
            values[t, :-1] = self.state_reward + gamma * onward
        return values

    def visits(self, steps: int) -> Floats:
        """The chance that the target is in each state at each step: steps × states."""
        visits, forward = np.empty((steps, len(self.target))), self._own.T
        visits[0] = self.counts.starts / self.counts.starts.sum()
        for t in range(1, steps):
            visits[t] = (forward @ visits[t - 1] + self.moves.grand * (self._to_grand @ visits[t - 1]))[:-1]
        return visits

    def action_values(self, values: Floats, gamma: float) -> Floats:
        """Q[s, a, t] = r(s, a) + γ E V[t + 1]."""
        return self.reward[..., None] + gamma * self.moves.means(np.ascontiguousarray(values[1:].T))[0]


class Rollout:
    """The target, run in the model for `horizon` steps, and the tables that the log is held against.

    That is the log's own length if it shows a time limit, since nothing is known to follow. Otherwise it is the given
    horizon; or, given none, as long as the target's episodes last, if they do end.
    """

    def __init__(self, model: Dynamics, gamma: float, facts: Facts, horizon: int | None) -> None:
        steps = facts.longest
        limited = has_time_limit(facts, model.counts.longest)
        self.horizon, self.outlasting = steps if limited else horizon or steps, 0.0
        visits = model.visits(self.horizon + 1)
        if horizon is None and not limited and (outlasting := float(visits[steps].sum())) > STILL_RUNNING:
            self.outlasting, longer = outlasting, model.visits(FURTHEST * steps)
            if (over := longer.sum(axis=1) < STILL_RUNNING).any():
                visits, self.horizon = longer, int(over.argmax())
        visits = visits[: self.horizon] * gamma ** np.arange(self.horizon)[:, None]
        self.values = model.values(gamma, self.horizon)
        self.value = float(visits[0] @ self.values[0, :-1])
        self.occupancy: Floats = visits.sum(axis=0)
        self.decisions = float(self.occupancy.sum())  # discounted, in an episode

        self._visits, self._onward = np.ascontiguousarray(visits.T), np.ascontiguousarray(self.values[1:].T)
        # Row by row, as one large product would wake the BLAS's threads, which then spin while ours work.
        self._pairs = self._visits[:, None] @ self.values[1:] if len(model.target) <= _MOST_PAIRED else None
        expected, sums = model.moves.means(self._onward)
        self.expected = np.ascontiguousarray(expected[..., :steps])  # E V[t + 1], by state, action and step
        self.pooled_expected: Floats = np.einsum("sat,st->sa", expected, self._visits)

        # What shrinking the logged cells took from the value. `dm` gives it back, so that shrinkage only fills gaps.
        chosen, moved = self.occupancy[:, None] * model.target, model.moves.count
        rewards = model.counts.rewards.reshape(chosen.shape) * reciprocal(model.rows) - model.rewards.table
        moves = np.einsum("sat,st->sa", sums, self._visits) * reciprocal(moved) - self.pooled_expected
        self.shrinkage = float(
            (chosen * rewards)[model.rows > 0].sum() + gamma * (model.target * moves)[moved > 0].sum()
        )
        self.unlogged = float(chosen[model.rows == 0].sum())  # of the `decisions`
        self.top_share = float((chosen / (model.rows + 1))[model.rows > 0].max())  # of one more row

    def pooled(self, state: Index, following: Index) -> Floats:
        """Σ_t γᵗ P(state at t) V[t + 1](following)."""
        if self._pairs is not None:
            return lookup(self._pairs, state * self._pairs.shape[-1] + following)
        total = np.zeros_like(state, float)
        for visits, onward in zip(self._visits.T, self._onward.T, strict=True):
            total += visits[state] * onward[following]
        return total
