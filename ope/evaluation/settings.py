"""The arguments of an evaluation, checked once."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

from ope.policies.given import Target
from ope_datasets.log.schema import Columns, with_lists

IMPORTANCE = ("is", "pdis", "wis", "wpdis")
MODELLED = ("dm", "dr", "wdr", "mis", "mdr", "auto")
ESTIMATORS = (*IMPORTANCE, "psis", *MODELLED)


@dataclass
class Settings:
    """See `ope.evaluate` for the meaning of each."""

    gamma: float = 1.0
    horizon: int | None = None
    estimators: Sequence[str] | None = None
    behavior: Target = None
    model: Any = None
    clip: float | Literal["auto"] | None = None
    clip_ratio: float | None = None
    reward_range: tuple[float, float] | None = None
    confidence_level: float = 0.95
    columns: Columns | None = None
    rng: Any = 0

    def __post_init__(self) -> None:
        self._require("gamma", _is_number(self.gamma) and 0 <= self.gamma <= 1, "a number from 0 to 1")
        level = self.confidence_level
        self._require("confidence_level", _is_number(level) and 0 < level < 1, "between 0 and 1, such as 0.95")
        self.gamma, self.confidence_level = float(self.gamma), float(level)
        if self.columns is not None:
            self.columns = with_lists(self.columns)
        if self.horizon is not None:
            self._require("horizon", isinstance(self.horizon, Integral) and self.horizon > 0, "a whole number above 0")
            self.horizon = int(self.horizon)
        if self.clip is not None and self.clip != "auto":
            self._require("clip", _is_number(self.clip) and self.clip > 0, 'a number above 0, or "auto"')
            self.clip = float(self.clip)
        if self.clip_ratio is not None:
            self._require("clip_ratio", _is_number(self.clip_ratio) and self.clip_ratio > 0, "a number above 0")
            self.clip_ratio = float(self.clip_ratio)
        if self.reward_range is not None:
            ends = tuple(self.reward_range) if hasattr(self.reward_range, "__len__") else ()
            finite = len(ends) == 2 and all(_is_number(end) and math.isfinite(end) for end in ends)
            self._require("reward_range", finite and ends[0] <= ends[1], "(lowest, highest) reward of one step")
            self.reward_range = float(ends[0]), float(ends[1])
        if self.model is not None:
            usable = hasattr(self.model, "fit") or (isinstance(self.model, str) and self.model == "auto")
            self._require("model", usable, 'a scikit-learn regressor, or "auto"')
        if self.estimators is not None:
            self.estimators = (self.estimators,) if isinstance(self.estimators, str) else tuple(self.estimators)
            known = bool(self.estimators) and all(name in ESTIMATORS for name in self.estimators)
            self._require("estimators", known, f"one or more of {', '.join(ESTIMATORS)}")

    def _require(self, name: str, holds: bool, rule: str) -> None:
        if not holds:
            raise ValueError(f"`{name}` must be {rule}, not {getattr(self, name)!r}.")

    def described(self, target: Target) -> dict[str, Any]:
        """For a report: plain values as they are, and objects by their class."""
        plain = str | int | float | None

        def describe(value: Any) -> Any:
            if isinstance(value, tuple):
                return list(value)
            return (
                value
                if isinstance(value, plain)
                else dict(value)
                if isinstance(value, Mapping)
                else type(value).__name__
            )

        return {name: describe(value) for name, value in ({"target": target} | vars(self)).items()}

    @property
    def clips(self) -> bool:
        return self.clip is not None or self.clip_ratio is not None

    def asks_for(self, *names: str) -> bool:
        """Whether the user named any of these estimators."""
        return any(name in (self.estimators or ()) for name in names)

    def allows(self, *names: str) -> bool:
        """Whether any of these estimators should run if it can."""
        return self.estimators is None or self.asks_for(*names)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
