"""The arrays that a caller gives, checked."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ope.arrays import Floats
from ope_datasets.table import FINITE, RULES, Rule


def as_log_weights(given: ArrayLike) -> Floats:
    remedy = "A log-weight is a number, or -inf for a draw that the target never makes."
    return _numbers(given, "log_weights", RULES["target_logprob"]._replace(remedy=remedy))


def as_values(given: ArrayLike, name: str, draws: int) -> Floats:
    values = _numbers(given, name, FINITE._replace(remedy="A value is a finite number, below 1e150 in size."))
    if len(values) != draws:
        raise ValueError(f"`{name}` has {len(values):,} numbers for {draws:,} draws. Give one for each draw.")
    return values


def _numbers(given: ArrayLike, name: str, rule: Rule) -> Floats:
    try:
        numbers = np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{name}` must hold only numbers: {error}") from None
    if numbers.ndim != 1 or not numbers.size:
        raise ValueError(f"`{name}` must hold one number for each draw, but has shape {numbers.shape}.")
    if not rule.low <= numbers.min() <= numbers.max() <= rule.high:
        first = ((numbers >= rule.low) & (numbers <= rule.high)).argmin()
        raise ValueError(f"`{name}` is {numbers[first]} at draw {first}. {rule.remedy}")
    return numbers
