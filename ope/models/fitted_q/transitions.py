"""A log as the rows that a regression is fitted to."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ope.models.endings import shows_ending
from ope.models.labels import check_folds, episode_hashes
from ope.models.learners import matrix
from ope.policies.distributions import batches, distribution
from ope.thresholds import ACTION_DRAWS, FOLDS
from ope.types import Floats
from ope_datasets.log.checks import Log
from ope_datasets.log.ordering import Index
from ope_datasets.log.schema import LogError


class Transitions:
    """A log's rows in an order that its frame's does not affect. The row after one that `continues` is its successor.

    Actions are vectors: one-hot if discrete. The target takes `choices[:, j]` with probability `chances[:, j]`.
    """

    def __init__(self, log: Log, target: Any, seed: int) -> None:
        hashes = episode_hashes(log, seed)
        order = np.lexsort((episode_hashes(log, seed, by_cluster=False), hashes))
        episode, self.step, self.rows = log.steps(order)
        self.fold = (hashes % FOLDS).astype(np.intp)[episode]
        check_folds(self.fold)
        self.weight = np.ones(len(episode)) if log.sample_weights is None else log.sample_weights[episode]
        self.weight /= self.weight.mean()
        self.reward = log.reward.values[self.rows].astype(float)
        self.continues = self.step < log.lengths[episode] - 1
        self.moved = self.continues | shows_ending(log.lengths, log.truncated, log.lengths.max())[episode]

        obs, action = (log.table.batch(role)[self.rows] for role in ("obs", "action"))
        self.obs, whole = _numbers(obs, "obs"), distribution(target, obs)
        self.discrete = whole is not None
        if whole is not None:
            self.chances = whole.probs
            one_hot = np.eye(self.chances.shape[1])
            self.action = one_hot[whole.columns(action)]
            self.choices = np.broadcast_to(one_hot, (len(obs), *one_hot.shape))
        else:
            rng = np.random.default_rng(seed)
            draws = [_drawn(target, obs, rng) for _ in range(ACTION_DRAWS)]
            draws = draws[:1] if np.array_equal(draws[0], draws[1]) else draws
            self.action, self.choices = _numbers(action, "action"), np.stack([matrix(draw) for draw in draws], axis=1)
            self.chances = np.full((len(obs), len(draws)), 1 / len(draws))

    def following(self, rows: Index) -> Index:
        """Each row's successor, or itself if it has none."""
        return np.asarray(rows + self.continues[rows])


def _drawn(target: Any, obs: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    return np.concatenate([np.array(target.sample(obs[rows].copy(), rng)) for rows in batches(len(obs))])


def _numbers(values: NDArray[Any], role: str) -> Floats:
    try:
        return matrix(values).astype(float)
    except (TypeError, ValueError):
        raise LogError(
            f"Fitted Q evaluation needs numbers in {role!r}. Encode its labels, one-hot for instance."
        ) from None
