"""Fitted Q evaluation (Le, Voloshin and Yue, 2019): regress Q[t] on r + γ V[t + 1], from the last step back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ope.models.fitted_q.features import features
from ope.models.fitted_q.transitions import Transitions
from ope.models.learners import fitted
from ope.policies.distributions import batches
from ope.thresholds import FOLDS, RIDGE, ROWS_A_FIT
from ope.types import Floats
from ope_datasets.log.ordering import Index

_MOST_ROWS = 40_000  # of each fold, in the fit on our features: a limit of time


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
    count = max(stop - start, ROWS_A_FIT)
    first = max(min((start + stop - count) // 2, len(rows) - count), 0)
    return rows[first : first + count]


def with_features(data: Transitions, gamma: float, horizon: int, seed: int) -> Fit:
    """Ridge regression on fixed features φ, where each step back is a product: θ[t] = θ_r + γ M θ[t + 1]."""
    taken, averaged = features(data, seed)
    size = taken(np.arange(1)).shape[1]

    def fold_batches(fold: int, most: int | None = None) -> Iterator[Index]:
        rows = (data.fold == fold).nonzero()[0][:most]
        return (rows[batch] for batch in batches(len(rows)))

    first = (data.step == 0).nonzero()[0]
    starts = sum(data.weight[first[batch]] @ averaged(first[batch]) for batch in batches(len(first)))
    grams, rewards = np.zeros((3, FOLDS, size, size)), np.zeros((FOLDS, size))
    for fold in range(FOLDS):
        for rows in fold_batches(fold, _MOST_ROWS):
            phi, stopped = taken(rows), ~data.moved[rows]
            weighted = phi * data.weight[rows, None]
            onward = averaged(data.following(rows)) * data.continues[rows, None]
            grams[:, fold] += weighted.T @ phi, weighted[stopped].T @ phi[stopped], weighted.T @ onward
            rewards[fold] += data.reward[rows] @ weighted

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
        fit.values[fold] = starts @ theta[0] / data.weight[first].sum()
    return fit
