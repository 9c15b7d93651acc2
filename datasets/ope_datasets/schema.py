"""The columns of a log, and where each is found in a user's frame."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Columns = Mapping[str, str | None]
"""Our name for a column → the user's. None for `episode` makes each row an episode; for `step`, keeps row order."""

ROLES = (
    "episode", "step", "reward", "behavior_prob", "behavior_logprob", "target_prob", "target_logprob",
    "obs", "action", "next_obs", "terminated", "truncated", "q_value", "state_value", "cluster", "sample_weight",
)  # fmt: skip
VECTOR_ROLES = ("obs", "action", "next_obs")
STARTS = ("obs_start", "obs_count", "action_start")
"""What a frame's `attrs` may note of Discrete spaces that do not start at 0. Parquet and Feather files keep it."""


class LogError(ValueError):
    """A log breaks a rule. The message names the place and the remedy."""

    position: int | None = None  # of the row at fault in the frame, by which a log read in parts finds its first fault

    def at(self, position: int) -> LogError:
        self.position = position
        return self


def locate(names: Collection[Any], columns: Columns | None = None) -> dict[str, list[str]]:
    """The columns among `names` that hold each role: one, or `obs_0`, `obs_1`, ... for a vector.

    Roles that the log lacks, or that `columns` maps to None, are left out.
    """
    columns = columns or {}
    for role, name in columns.items():
        if isinstance(name, list):
            raise LogError("`columns` takes one name for each key. For a vector, write {'obs_0': ..., 'obs_1': ...}.")
        if role not in ROLES and not re.fullmatch(rf"({'|'.join(VECTOR_ROLES)})_\d+", str(role)):
            raise LogError(
                f"`columns` has the key {role!r}, which is not one of ours. It maps our names to yours, "
                f"as in {{'episode': 'stay_id'}}. Ours are: {', '.join(ROLES)}."
            )
    found = {}
    for role in ROLES:
        if role in VECTOR_ROLES and any(key.startswith(f"{role}_") for key in columns):
            found[role] = [str(columns[key]) for key in _numbered(role, columns)]
            if absent := [part for part in found[role] if part not in names]:
                raise missing_column(f"{role}_{found[role].index(absent[0])}", names, absent[0])
            continue
        name = columns.get(role, role)
        # A column that the user gave another role, or the other scale of, does not also serve under its own name.
        if name is None or (role not in columns and (name in columns.values() or _other_scale(role) in columns)):
            continue
        if name in names:
            found[role] = [name]
        elif role in VECTOR_ROLES and f"{name}_0" in names:
            found[role] = _numbered(name, names)
        elif role in columns:
            raise missing_column(role, names, name)
    return found


def _other_scale(role: str) -> str:
    return role.replace("_logprob", "_prob") if role.endswith("_logprob") else role.replace("_prob", "_logprob")


def _numbered(stem: str, names: Collection[Any]) -> list[str]:
    count = sum(bool(re.fullmatch(rf"{re.escape(stem)}_\d+", str(name))) for name in names)
    parts = [f"{stem}_{index}" for index in range(count)]
    for part in parts:
        if part not in names:
            raise LogError(f"The log has {count} columns for {stem!r}, but no {part!r}. Number them 0, 1, 2, ...")
    return parts


_SYNONYMS = {
    "episode": ("episode_id", "eps_id", "trajectory", "trajectory_id", "session", "session_id"),
    "step": ("t", "time", "timestep", "timestamp"),
    "reward": ("r", "click", "outcome"),
    "behavior_prob": ("propensity", "propensity_score", "pscore", "action_prob"),
    "obs": ("observation", "state", "context"),
}
_WITHOUT = {
    "episode": " If every row is an episode of its own, pass columns={'episode': None} (--column episode=).",
    "step": " If the rows are in time order, pass columns={'step': None} (--column step=).",
    "behavior_prob": " Logs go in 'behavior_logprob'. If none were logged, see ope.fit_behavior (--behavior fit).",
    "obs": " Several features are 'obs_0', 'obs_1', ..., counted from 0; each can be named in the same way.",
    "target_prob": " Or give the policy to evaluate as `target` (--target).",
}


def missing_column(role: str, names: Collection[Any], wanted: str | None = None) -> LogError:
    """The error for a log with no column for `role`: it lists those found, and suggests the likely one."""
    spare = {
        str(name).lower(): name for name in names if name not in ROLES and not re.fullmatch(rf"{role}_\d+", str(name))
    }
    likely = [name for name in _SYNONYMS.get(role, ()) if name in spare and wanted is None]
    likely += difflib.get_close_matches(str(wanted or role).lower(), spare, n=1)
    guess = spare[likely[0]] if likely else "..."
    listed = ", ".join(map(repr, list(names)[:30])) + (", ..." if len(names) > 30 else "")
    return LogError(
        f"The log has no column {wanted or role!r}. It has: {listed or 'no columns'}. "
        + (f"Did you mean {guess!r}? " if likely else "")
        + f"Name yours with columns={{{role!r}: {guess!r}}} (--column {role}=NAME).{_WITHOUT.get(role, '')}"
    )


def vector_columns(role: str, values: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """The columns that store a batch of observations or actions: `role`, or `role_0`, `role_1`, ... for vectors."""
    if values.ndim == 1:
        return {role: values}
    return {f"{role}_{index}": column for index, column in enumerate(values.reshape(len(values), -1).T)}


def batch(frame: pd.DataFrame, names: list[str], role: str) -> NDArray[Any]:
    """Observations or actions as policies receive them: (rows,) for labels and numbers, (rows, size) for vectors."""
    if len(names) > 1 or (names[0].endswith("_0") and role in VECTOR_ROLES):
        return np.column_stack([frame[name].to_numpy() for name in names])
    cells = frame[names[0]].to_numpy()
    if cells.dtype != object or not len(cells) or not isinstance(cells[0], np.ndarray | list | tuple):
        return cells
    try:
        return np.array(cells.tolist())
    except ValueError:
        raise LogError(f"Column {names[0]!r} holds vectors of differing sizes. Pad them to one size.") from None
