"""`dm` and `mdr`. D(s) is the target's discounted visits to s in the table, and N(s) the logged rows there."""

import numpy as np

from definitions.episodes import over
from definitions.intervals import Estimate
from definitions.jackknife import mean, total


class Marginal:
    def __init__(self, table):
        self.table, self.log = table, table.log
        log, s, a, rewards, moves = table.log, table.s, table.a, table.rewards, table.moves
        self.visits = table.discounted_visits()
        self.d, self.v = self.visits.sum(axis=0), table.values(table.horizon())[1]
        self.start = mean(log, "value", self.v[0, s[:, 0]])
        self.chosen = self.d[:, None] * table.target
        self.unlogged = self.chosen[rewards.n == 0].sum()

        def left_out(fit):
            return np.maximum(1 - table.w * fit.leverage[s, a], 0.05)

        # Leave-one-out residuals. That of a move depends on the step u at which the target would make it.
        self.reward_error = log.live * (log.reward - rewards.mean[s, a]) / left_out(rewards)
        surprise = np.eye(len(table.target) + 1)[table.next] - moves.mean[s, a]
        at_step = (log.moved / left_out(moves))[..., None] * log.gamma * (surprise @ self.v[1:].T)
        self.move_error = np.einsum("itt->it", at_step[..., : log.steps])
        # The same, summed over the target's discounted visits to the row's state.
        self.visited_reward_error = self.d[s] * self.reward_error
        self.visited_move_error = np.einsum("itu,uit->it", at_step, self.visits[:, s])

    def dm(self):
        """The table's value, with the first-order effect of shrinking the logged cells undone."""
        log, table, value = self.log, self.table, self.start.value
        rewards, moves, cell = table.rewards, table.moves, (table.s, table.a)
        for t, visits in enumerate(self.visits):
            by_reward = (rewards.n > 0) * (rewards.raw - rewards.mean)
            by_move = (moves.n > 0) * log.gamma * ((moves.raw - moves.mean) @ self.v[t + 1])
            value += visits @ (table.target * (by_reward + by_move)).sum(axis=1)
        errors = total(log, "rewards", over(table.target, rewards.n)[cell] * self.visited_reward_error)
        errors += total(log, "moves", over(table.target, moves.n)[cell] * self.visited_move_error)
        return self._estimate((self.start + errors).at(value))

    def marginal_weights(self, ratio):
        """D(s) / N(s) × ratio."""
        return self.log.live * over(self.d, self.table.rewards.n.sum(axis=1))[self.table.s] * ratio

    def _uncounted(self, ratio):
        """V(s) has already counted each row by its pull. What is left of its ratio, for its reward and its move."""
        table = self.table
        return (ratio - table.w * fit.pull[table.s, table.a] for fit in (table.rewards, table.moves))

    def mdr(self, ratio):
        """The table's value, plus the residuals under marginal weights that are scaled to add up to Σ D."""
        table, (of_reward, of_move) = self.table, self._uncounted(ratio)
        rows, moves = (fit.n.sum(axis=1)[table.s] for fit in (table.rewards, table.moves))
        cells = over(of_reward * self.visited_reward_error, rows) + over(of_move * self.visited_move_error, moves)
        scale = float(self.d.sum() / np.sum(table.w * self.marginal_weights(ratio)))
        return self._estimate(self.start + scale * total(self.log, "correction", cells))

    def weighted_residuals(self, ratio):
        of_reward, of_move = self._uncounted(ratio)
        return self.log.discount * (of_reward * self.reward_error + of_move * self.move_error)

    def hidden_state_score(self):
        """The largest z of the residuals' covariance with Σ (ratio − 1) over the last 1, 4 or 16 steps."""
        log, w, ratio = self.log, self.table.w, self.log.ratio
        residual = w * (self.reward_error + self.move_error)
        least_variance = np.cov(log.reward[log.live], aweights=w[log.live], ddof=0) / 50**2
        scores = []
        for lag in 1, 4, 16:
            recent = np.column_stack([(ratio[:, max(t - lag, 0) : t] - 1).sum(axis=1) for t in range(log.steps)])
            variance = np.sum(log.live * recent**2 * (residual**2 + least_variance))
            scores.append(over(abs(np.sum(recent * residual)), variance**0.5))
        return max(scores)

    def _estimate(self, statistic):
        """One more row in the cell where it counts most could pay an extreme reward; an unlogged action, any return."""
        log, n, value = self.log, self.table.rewards.n, statistic.value
        typical, rewards = self.start.value / self.d.sum(), log.reward[log.live]
        chance = (self.chosen / (n + 1))[n > 0].max() * np.abs([rewards.min() - typical, rewards.max() - typical])
        missing = min(self.unlogged, 1) * np.maximum([value - log.returns.min(), log.returns.max() - value], 0)
        guessed = log.units < 30 or self.unlogged > 0.05 * self.d.sum()
        return Estimate(statistic, log.units, chance, missing, given="unreliable" if guessed else "doubtful")
