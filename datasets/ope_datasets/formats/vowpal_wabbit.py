"""Vowpal Wabbit's dsjson: one contextual-bandit decision on each line."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

import pandas as pd

from ope_datasets.schema import LogError


def from_dsjson(records: Iterable[tuple[int, dict[str, Any]]]) -> pd.DataFrame:
    """A row for each numbered event. Contexts are not read."""
    rows, skipped = [], 0
    for line, event in records:
        if event.get("_skipLearn"):
            skipped += 1
            continue
        try:
            rows.append(_decision(event))
        except (LookupError, TypeError, ValueError, ZeroDivisionError) as error:
            raise LogError(
                f"Line {line} is not a contextual-bandit event ({error!r}). It needs the numbers _label_cost, "
                "_label_probability and _labelIndex, and any pdrop must be under 1."
            ) from None
    if skipped:
        warnings.warn(f"Left out {skipped:,} event(s) marked _skipLearn, as Vowpal Wabbit does.", stacklevel=2)
    return pd.DataFrame(rows, columns=["event_id", "action", "reward", "behavior_prob", "sample_weight"])


def _decision(event: dict[str, Any]) -> tuple[Any, ...]:
    action = event["_labelIndex"] if "_labelIndex" in event else event["_label_Action"] - 1
    reward, weight = 0.0 - float(event["_label_cost"]), 1 / (1 - float(event.get("pdrop", 0)))
    return event.get("EventId"), int(action), reward, float(event["_label_probability"]), weight
