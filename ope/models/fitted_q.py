"""Fitted Q evaluation (Le, Voloshin and Yue, 2019): regress Q[t] on r + γ V[t + 1], from the last step back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ope.arrays import Floats
from ope.models.labels import FOLDS, check_folds, episode_hashes
from ope.models.learners import fitted, matrix
from ope.targets import batches, whole_distribution
from ope_datasets.checks import Log
from ope_datasets.ordering import Index
from ope_datasets.schema import LogError

_DRAWS = 8  # of a continuous target's action in each state
_LEAST_ROWS = 2000  # in the fit for one step, which borrows those of the nearest steps
_MOST_FEATURES = 400


class Transitions:
    """A log's rows in an order that its frame's does not affect. The row after one that `continues` is its successor.

    Actions are vectors: one-hot if discrete. The target takes `choices[:, j]` with probability `chances[:, j]`.
    """

    def __init__(self, log: Log, target: Any, seed: int) -> None:
        hashes = episode_hashes(log, seed)
        order = np.lexsort((episode_hashes(log, seed, by_cluster=False), hashes))
        lengths = log.lengths[order]
        episode, ends = np.repeat(order, lengths), lengths.cumsum()
        self.step = np.arange(len(episode)) - np.repeat(ends - lengths, lengths)
        self.rows = log.rows(log.starts[episode] + self.step)
        self.fold = (hashes % FOLDS).astype(np.intp)[episode]
        check_folds(self.fold)
        self.weight = np.ones(len(episode)) if log.sample_weights is None else log.sample_weights[episode]
        self.weight /= self.weight.mean()
        self.reward = log.reward.values[self.rows].astype(float)
        self.continues = self.step < log.lengths[episode] - 1
        # Stopping is not ending. And at the log's last step only endings could show, so they would be overcounted.
        stopped = (log.lengths == lengths.max()) | (False if log.truncated is None else log.truncated)
        self.moved = self.continues | ~stopped[episode]

        obs, action = (log.table.batch(role)[self.rows] for role in ("obs", "action"))
        self.obs, self.discrete = _numbers(obs, "obs"), whole_distribution(target, obs[:1]) is not None
        if self.discrete:
            self.chances = np.concatenate([target.probs(obs[rows]) for rows in batches(len(obs))]).astype(float)
            one_hot = np.eye(self.chances.shape[1], dtype=np.float32)
            self.action = one_hot[action.ravel().astype(int) - getattr(target, "action_start", 0)]
            self.choices = np.broadcast_to(one_hot, (len(obs), *one_hot.shape))
        else:
            rng = np.random.default_rng(seed)
            draws = [np.concatenate([target.sample(obs[r], rng) for r in batches(len(obs))]) for _ in range(_DRAWS)]
            draws = draws[:1] if np.array_equal(draws[0], draws[1]) else draws
            self.action, self.choices = _numbers(action, "action"), np.stack([matrix(draw) for draw in draws], axis=1)
            self.chances = np.full((len(obs), len(draws)), 1 / len(draws))

    def following(self, rows: Index) -> Index:
        """Each row's successor, or itself if it has none."""
        return rows + self.continues[rows]


def _numbers(values: NDArray[Any], role: str) -> Floats:
    try:
        return matrix(values).astype(float)
    except (TypeError, ValueError):
        raise LogError(
            f"Fitted Q evaluation needs numbers in {role!r}. Encode its labels, one-hot for instance."
        ) from None


class Fit(NamedTuple):
    """Each row's values by the fit that did not see its episode, and the target's value by each fold's fit."""

    q: Floats
    v: Floats
    values: Floats


def with_regressor(data: Transitions, regressor: Any, gamma: float, horizon: int, seed: int) -> Fit:
    """One fit for each step and fold."""
    fit = Fit(np.zeros(len(data.step)), np.zeros(len(data.step)), np.zeros(FOLDS))
    by_step = np.argsort(data.step, kind="stable")
    bounds = np.searchsorted(data.step[by_step], np.arange(horizon + 1))
    weighted = np.ptp(data.weight) > 0

    def q(model: Any, rows: Index, action: Floats) -> Floats:
        return np.asarray(model.predict(np.hstack([data.obs[rows], action]))).ravel() if len(rows) else np.zeros(0)

    def v(model: Any, rows: Index) -> Floats:
        chances = data.chances[rows]
        each = q(model, np.repeat(rows, chances.shape[1]), data.choices[rows].reshape(-1, data.action.shape[1]))
        return np.asarray((chances * each.reshape(chances.shape)).sum(axis=1))

    for fold in range(FOLDS):
        model, seen = None, by_step[data.fold[by_step] != fold]
        usable = seen[data.moved[seen]] if data.moved[seen].any() else seen
        for t in reversed(range(horizon)):
            rows = _nearest(seen if model is None else usable, data.step, t)
            outcome = data.reward[rows] + (
                0 if model is None else gamma * data.continues[rows] * v(model, data.following(rows))
            )
            inputs = np.hstack([data.obs[rows], data.action[rows]])
            model = fitted(regressor, inputs, outcome, data.weight[rows] if weighted else None, seed)
            here = by_step[bounds[t] : bounds[t + 1]]
            held_out = here[data.fold[here] == fold]
            fit.q[held_out], fit.v[held_out] = q(model, held_out, data.action[held_out]), v(model, held_out)
        fit.values[fold] = np.average(v(model, here), weights=data.weight[here])
    return fit


def _nearest(rows: Index, step: Index, t: int) -> Index:
    """Of `rows`, which are in order of step, those at step t and as many beside them as a fit needs."""
    start, stop = np.searchsorted(step[rows], [t, t + 1])
    count = max(stop - start, _LEAST_ROWS)
    first = max(min((start + stop - count) // 2, len(rows) - count), 0)
    return rows[first : first + count]


def with_features(data: Transitions, gamma: float, horizon: int, seed: int) -> Fit:
    """Ridge regression on fixed features φ, where each step back is a product: θ[t] = θ_r + γ M θ[t + 1]."""
    taken, averaged = _features(data, seed)
    size = taken(np.arange(1)).shape[1]

    def fold_batches(fold: int) -> Iterator[Index]:
        rows = (data.fold == fold).nonzero()[0]
        return (rows[batch] for batch in batches(len(rows)))

    grams, rewards, starts = np.zeros((3, FOLDS, size, size)), np.zeros((FOLDS, size)), np.zeros(size)
    for fold in range(FOLDS):
        for rows in fold_batches(fold):
            phi, stopped, first = taken(rows), ~data.moved[rows], rows[data.step[rows] == 0]
            weighted = phi * data.weight[rows, None]
            onward = averaged(data.following(rows)) * data.continues[rows, None]
            grams[:, fold] += weighted.T @ phi, weighted[stopped].T @ phi[stopped], weighted.T @ onward
            rewards[fold] += data.reward[rows] @ weighted
            starts += data.weight[first] @ averaged(first)

    fit = Fit(np.zeros(len(data.step)), np.zeros(len(data.step)), np.zeros(FOLDS))
    for fold in range(FOLDS):
        whole, stopped, onward = grams.sum(axis=1) - grams[:, fold]
        ridge = RIDGE * np.eye(size)
        theta = np.tile(np.linalg.solve(whole + ridge, rewards.sum(axis=0) - rewards[fold]), (horizon, 1))
        backup = gamma * np.linalg.solve(whole - stopped + ridge, onward)
        for t in reversed(range(horizon - 1)):
            theta[t] = (theta[t] + backup @ theta[t + 1]).clip(-1e100, 1e100)  # a diverging fit is reported later
        for rows in fold_batches(fold):
            at_step = theta[data.step[rows]]
            fit.q[rows], fit.v[rows] = (np.einsum("if,if->i", phi(rows), at_step) for phi in (taken, averaged))
        fit.values[fold] = starts @ theta[0] / data.weight[data.step == 0].sum()
    return fit


RIDGE, WAVES, BAND = 1.0, 100, 1.0


def _features(data: Transitions, seed: int) -> tuple[Callable[[Index], Floats], Callable[[Index], Floats]]:
    """φ of each row's action, and its mean over the target's: a quadratic, and random waves (Rahimi and Recht, 2007).

    Each discrete action has features of its own; a continuous one is an input like the observation.
    """
    inputs = data.obs if data.discrete else np.hstack([data.obs, data.action])
    centre, scale, dimensions = inputs.mean(axis=0), inputs.std(axis=0) + 1e-12, inputs.shape[1]
    room = _MOST_FEATURES // (data.action.shape[1] if data.discrete else 1) - 1 - dimensions
    left, right = np.triu_indices(dimensions if dimensions * (dimensions + 1) <= room else 0)
    rng, waves = np.random.default_rng(seed), max(min(room - len(left), WAVES), 0)
    frequencies, phases = BAND * rng.normal(0, dimensions**-0.5, (dimensions, waves)), rng.uniform(0, 2 * np.pi, waves)

    def expand(inputs: Floats) -> Floats:
        z = (inputs - centre) / scale
        wavy = np.cos(z @ frequencies + phases, dtype=np.float32) / max(waves, 1) ** 0.5
        return np.hstack([np.full((len(z), 1), 10.0), z, z[:, left] * z[:, right], wavy])  # 10 spares the intercept

    def of(rows: Index, action: Floats) -> Floats:
        if not data.discrete:
            return expand(np.hstack([data.obs[rows], action]))
        each = action[:, :, None] * expand(data.obs[rows])[:, None, :]
        return each.reshape(len(rows), each.shape[1] * each.shape[2])

    def averaged(rows: Index) -> Floats:
        if data.discrete:
            return of(rows, data.chances[rows])
        return np.asarray(sum(of(rows, draw) for draw in data.choices[rows].swapaxes(0, 1)) / data.choices.shape[1])

    return lambda rows: of(rows, data.action[rows]), averaged
