"""Discrete observations and actions as positions, and episodes as folds."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ope.thresholds import FOLDS
from ope_datasets.log.checks import Episodes
from ope_datasets.log.labels import Labels
from ope_datasets.log.ordering import Index
from ope_datasets.log.schema import LogError


def is_discrete(values: NDArray[Any]) -> bool:
    """Whether a batch holds labels, or tuples of them, rather than measurements."""
    return values.ndim <= 2 and (values.dtype.kind != "f" or (not (values[:64] % 1).any() and not (values % 1).any()))


class Vocabulary:
    """The distinct values of a batch, sorted, so that neither row order nor partitions decide their positions."""

    def __init__(self, values: NDArray[Any]) -> None:
        small = values.ndim == 1 and values.dtype.kind == "i" and 0 <= values.min() <= values.max() < len(values)
        distinct = _index(np.bincount(values).nonzero()[0]) if small else _index(values).unique()
        self._index = distinct[distinct.astype(str).argsort()] if "mixed" in _kind(distinct) else distinct.sort_values()
        self.values = np.asarray(self._index if values.ndim == 1 else self._index.to_frame(), dtype=values.dtype)
        self._counted = small and self.values[-1] == len(self) - 1  # 0, 1, 2, ... are their own positions

    def __len__(self) -> int:
        return len(self.values)

    def merge(self, other: Vocabulary) -> Vocabulary:
        return Vocabulary(np.concatenate([self.values, other.values]))

    def positions(self, values: NDArray[Any]) -> Index:
        """Of each value; −1 for one that is not here."""
        if (
            self._counted
            and values.dtype == np.intp
            and 0 <= values.min(initial=0) <= values.max(initial=0) < len(self)
        ):
            return values
        return self._labels.find(values)

    @cached_property
    def _labels(self) -> Labels:
        return Labels(self._index)


def _index(values: NDArray[Any]) -> pd.Index[Any]:
    return pd.Index(values, copy=False) if values.ndim == 1 else pd.MultiIndex.from_arrays(list(values.T))


def _kind(index: pd.Index[Any]) -> str:
    return "tuples" if isinstance(index, pd.MultiIndex) else index.inferred_type


def seed_of(rng: Any) -> int:
    return int(np.random.default_rng(rng).integers(2**31))


def episode_hashes(episodes: Episodes, seed: int, by_cluster: bool = True) -> NDArray[np.uint64]:
    """A hash of the seed and of each episode's cluster, or else its own label. Folds are its remainders."""
    role = "cluster" if by_cluster and "cluster" in episodes.table else "episode"
    return pd.util.hash_array(pd.util.hash_array(episodes.keys(role)) + np.uint64(seed))


class Folds:
    """The fold of each episode of the log that was fitted, for whichever frame, file or part it turns up in."""

    def __init__(self, episodes: Episodes, seed: int) -> None:
        self.by_episode = (episode_hashes(episodes, seed) % FOLDS).astype(np.intp)
        keys, self._firsts = np.unique(episodes.keys(), return_index=True)
        self._keys, self._contents = Labels(keys), _contents(episodes)
        self._seed, self._kind = seed, _kind_of_log(episodes)

    def of_rows(self, episodes: Episodes) -> Index:
        """No fit saw an episode that is new, so any fold will do for it."""
        if {self._kind, _kind_of_log(episodes)} == {"rows", "episodes"}:
            raise LogError(
                "One of `fit_behavior` and this call takes each row for an episode and the other does not, so the "
                "rows' held-out fits cannot be found. Give both the same `columns`."
            )
        known = self._keys.find(episodes.keys())
        fitted = self._firsts[known]
        folds = self.by_episode[fitted]
        if (known < 0).any():
            folds[known < 0] = (episode_hashes(episodes, self._seed) % FOLDS)[known < 0]
        if (
            len(episodes) == len(self.by_episode)
            and ((contents := _contents(episodes)) != self._contents[fitted]).any()
        ):
            ours, theirs = self._contents.argsort(), contents.argsort()
            if (self._contents[ours] == contents[theirs]).all():  # the same episodes, under other labels
                folds[theirs] = self.by_episode[ours]
        return by_row(episodes, folds)


def by_row(episodes: Episodes, folds: Index) -> Index:
    """Each episode's fold, for each of its rows."""
    fold = np.empty(len(episodes.table.frame), np.intp)
    fold[episodes.rows(np.arange(len(fold)))] = np.repeat(folds, np.diff(episodes.bounds))
    return fold


def _contents(episodes: Episodes) -> NDArray[np.uint64]:
    """A hash of each episode's observations and actions."""
    hashes = np.zeros(len(episodes.table.frame), np.uint64)
    for role in ("obs", "action"):
        for column in episodes.table.batch(role).reshape(len(hashes), -1).T:
            hashes = pd.util.hash_array(hashes) ^ pd.util.hash_array(column)
    return np.add.reduceat(pd.util.hash_array(hashes)[episodes.rows(np.arange(len(hashes)))], episodes.starts)


def _kind_of_log(episodes: Episodes) -> str:
    if "episode" not in episodes.table:
        return "rows"
    return "episodes" if len(episodes) < len(episodes.table.frame) else "either"


def check_folds(fold: Index) -> None:
    if fold.min() == fold.max():
        raise LogError("Cross-fitting holds out whole episodes (or clusters), and this log has too few. Log more.")
