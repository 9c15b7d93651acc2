"""Open Bandit Pipeline's `bandit_feedback` dictionaries."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ope_datasets.formats.arrays import frame_of, numbering
from ope_datasets.schema import LogError


def from_open_bandit(feedback: Mapping[str, Any], action_dist: ArrayLike | None = None) -> pd.DataFrame:
    """One-step episodes. `action_dist`, the target's (rounds, actions, positions) array, gives `target_prob`."""
    action, position = np.asarray(feedback["action"]), feedback.get("position")
    target = None
    if action_dist is not None:
        target = np.atleast_3d(action_dist)
        slot = np.zeros_like(action) if position is None else np.asarray(position)
        slots_fit = target.shape[2] == 1 if position is None else target.shape[2] > slot.max()
        if target.shape[:2] != (len(action), feedback["n_actions"]) or not slots_fit:
            needed = (len(action), feedback["n_actions"], int(slot.max()) + 1)
            raise LogError(f"action_dist has shape {target.shape}, but the feedback calls for {needed}.")
        target = target[np.arange(len(action)), action, slot]
    return frame_of(
        {
            **numbering(np.ones(len(action), int)),
            "obs": feedback.get("context"),
            "action": action,
            "position": position,
            "reward": feedback["reward"],
            "behavior_prob": feedback.get("pscore"),
            "target_prob": target,
        }
    )
