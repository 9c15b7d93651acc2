"""What keeps rows together: a whole number for each, which is the same throughout an episode or a cluster.

Two labels may share a key. That only puts them in the same part.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Keys = NDArray[np.int64]


class Unit(NamedTuple):
    """The column of the labels to keep together, and that of the episodes if these lie `within` them."""

    name: str
    within: str | None = None

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for name in self if name is not None))

    def keys(self, frame: pd.DataFrame) -> Keys:
        keys = _keys(frame[self.name])
        if self.within is None:
            return keys
        # An episode whose cluster changes is a fault, which shows only if the episode stays whole.
        episodes = pd.factorize(_keys(frame[self.within]))[0]
        return keys[np.diff(np.maximum.accumulate(episodes), prepend=-1) > 0][episodes]


def units(names: dict[str, list[str]]) -> list[Unit]:
    """Episodes and then clusters, of a log with these columns for its roles."""
    (episode,), (cluster,) = (names.get(role, [None]) for role in ("episode", "cluster"))
    return [Unit(name, within) for name, within in [(episode, None), (cluster, episode)] if name is not None]


def _keys(labels: pd.Series[Any]) -> Keys:
    """Whole numbers are their own keys, so that sorted labels have sorted keys. A missing label gets one too."""
    if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "biu":
        return labels.to_numpy().astype(np.int64, copy=False)
    try:
        codes, distinct = pd.factorize(labels)
    except (TypeError, NotImplementedError):  # lists, which the checks will refuse
        codes, distinct = pd.factorize(labels.astype(str))
    values = np.asarray(distinct)
    if values.dtype.kind in "biufmM":
        with np.errstate(invalid="ignore"):
            keys = values.astype(np.int64)
        if values.dtype.kind == "f":
            keys = np.where(keys == values, keys, values.astype(float).view(np.int64))
    else:
        text = values if labels.dtype == "str" else np.array([str(value) for value in values], object)
        keys = pd.util.hash_array(text, categorize=False).view(np.int64)
    return np.append(keys, 0)[codes]
