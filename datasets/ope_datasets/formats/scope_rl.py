"""SCOPE-RL's `logged_dataset` dictionaries."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ope_datasets.formats.arrays import from_arrays
from ope_datasets.schema import LogError


def from_scope_rl(dataset: Mapping[str, Any]) -> pd.DataFrame:
    """Each trajectory up to its first `done`: SCOPE-RL keeps stepping an ended environment to fill its arrays.

    Its `terminal` marks the step limit, so an ending there counts as truncated.
    """
    shape = dataset["n_trajectories"], dataset["step_per_trajectory"]

    def dense(key: str) -> Any:
        values = np.asarray(dataset[key])
        if len(values) != shape[0] * shape[1]:
            raise LogError(f"{key!r} has {len(values):,} entries, not {shape[0]:,} trajectories of {shape[1]:,} steps.")
        return values.reshape(*shape, *values.shape[1:])

    done, limit = dense("done").astype(bool), dense("terminal").astype(bool)
    limit[:, -1] = True
    ends = done | limit
    columns = {"obs": dense("state"), "action": dense("action"), "reward": dense("reward")}
    if dataset.get("pscore") is not None and dataset.get("action_type") == "continuous":
        with np.errstate(divide="ignore"):
            logs = np.log(dense("pscore")).reshape(*shape, -1)
        # Its collector repeats the joint density for each dimension. Built by hand, each has its own.
        columns["behavior_logprob"] = logs[..., 0] if (logs == logs[..., :1]).all() else logs.sum(axis=2)
    elif dataset.get("pscore") is not None:
        columns["behavior_prob"] = dense("pscore")
    return from_arrays(mask=ends.cumsum(axis=1) == ends, **columns, terminated=done & ~limit, truncated=limit)
