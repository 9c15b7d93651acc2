"""RLlib's offline data: JSON sample batches, and Parquet step rows."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

import pandas as pd

from ope_datasets.schema import LogError

_NAMES = {
    "eps_id": "episode", "t": "step", "obs": "obs", "actions": "action", "rewards": "reward", "new_obs": "next_obs",
    "action_logp": "behavior_logprob", "action_prob": "behavior_prob",
    "terminateds": "terminated", "truncateds": "truncated", "dones": "terminated",
}  # fmt: skip
_AGENTS = ("agent_index", "agent_id")


def from_batches(records: Iterable[tuple[int, dict[str, Any]]]) -> pd.DataFrame:
    """A log from numbered `SampleBatch` objects. An episode may span several."""
    frames = []
    for line, record in records:
        try:
            batch, *others = record.get("policy_batches", {"": record}).values()
            frames.append(pd.DataFrame({key: batch[key] for key in (*_NAMES, *_AGENTS) if key in batch}))
        except (AttributeError, TypeError, ValueError) as error:
            raise LogError(f"Line {line} is not a SampleBatch with columns of one length ({error}).") from None
        if others:
            raise LogError(f"Line {line} holds several policies' batches. Only logs of one agent can be evaluated.")
    return from_rows(pd.concat(frames, ignore_index=True) if frames else pd.DataFrame())


def from_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """A log from RLlib's columns. Step rows have no `t`, so the result has no `step`: they are in time order."""
    if "eps_id" not in rows or "rewards" not in rows:
        raise LogError("It has no 'eps_id' and 'rewards'. Record step rows, with output_write_episodes=False.")
    if any(rows[key].nunique() > 1 for key in _AGENTS if key in rows):
        raise LogError("It holds several agents' steps. Only logs of one agent can be evaluated.")
    # Packed columns are pickles, and unpacking one would run whatever code it holds.
    packed = [key for key in ("obs", "new_obs", "actions") if key in rows and _is_packed(rows[key])]
    if packed:
        remedy = "To have them, record with output_compress_columns=[]."
        warnings.warn(f"Left out RLlib's packed columns {packed}: they are pickles. {remedy}", stacklevel=2)
    superseded = [old for old, new in (("action_prob", "action_logp"), ("dones", "terminateds")) if new in rows]
    return rows[[key for key in _NAMES if key in rows and key not in packed + superseded]].rename(columns=_NAMES)


def _is_packed(column: pd.Series) -> bool:
    return any(isinstance(cell, str | bytes) for cell in column)
