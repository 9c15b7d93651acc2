"""A user's frame, read one checked column at a time."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ope_datasets.schema import Columns, LogError, batch, locate, missing_column
from ope_datasets.threads import by_chunks

_HUGE = float(np.finfo(float).max)
_TINY = float(np.finfo(float).smallest_subnormal)
ROUNDING = 1e-6  # what single precision may add to a probability


class Rule(NamedTuple):
    """The closed range that a column's numbers lie in, and what to tell the user when they do not."""

    low: float
    high: float
    remedy: str


FINITE = Rule(-1e150, 1e150, "It must be a finite number, below 1e150 in size: correct it, or drop the whole episode.")
RULES = {
    "behavior_prob": Rule(
        _TINY,
        1 + ROUNDING,
        "The probability of an action that was taken lies in (0, 1]. "
        "Log-probabilities, and the logarithms of densities, go in 'behavior_logprob'.",
    ),
    "target_prob": Rule(
        0.0,
        1 + ROUNDING,
        "A probability lies in [0, 1]. Log-probabilities, and the logarithms of densities, go in 'target_logprob'.",
    ),
    "behavior_logprob": Rule(-_HUGE, _HUGE, "An action that was taken has a finite log-probability: check the logger."),
    "target_logprob": Rule(-np.inf, _HUGE, "It must be a number, or -inf for an action that the target never takes."),
    "sample_weight": Rule(1e-150, 1e150, "It must be positive: 1 over the chance that the episode was kept."),
}


class Numbers(NamedTuple):
    """A checked column in the frame's order and its own NumPy type, with its extremes."""

    values: NDArray[Any]
    low: float
    high: float


class Table:
    """Finds each role's column, converts it, and refuses bad values by column, episode and step."""

    def __init__(self, frame: pd.DataFrame, columns: Columns | None = None) -> None:
        if not len(frame):
            raise LogError("The log has no rows. It needs one row for each decision.")
        self.frame = frame
        self.columns = dict(columns or {})
        self.header = frame.columns.tolist()
        self.names = locate(self.header, columns)
        self._series: dict[str, pd.Series[Any]] = {}
        self._batches: dict[str, NDArray[Any]] = {}

    def __contains__(self, role: str) -> bool:
        return role in self.names

    def name(self, role: str) -> str:
        if role not in self.names:
            raise self.missing(role)
        return self.names[role][0]

    def missing(self, role: str, wanted: str | None = None) -> LogError:
        return missing_column(role, self.frame.attrs.get("columns_in_file", self.header), wanted)

    def series(self, name: str) -> pd.Series[Any]:
        if self.header.count(name) > 1:
            raise LogError(f"The log has {self.header.count(name)} columns named {name!r}. Keep one.")
        if name not in self._series:
            self._series[name] = self.frame[name]
        return self._series[name]

    def numbers(self, role: str, name: str | None = None, rule: Rule | None = None) -> Numbers:
        """The column for `role` (or the column `name`, held to that role's rule), without a copy where possible."""
        name, rule = name or self.name(role), rule or RULES.get(role, FINITE)
        values = as_numbers(self.series(name))
        ends = by_chunks(lambda rows: (values[rows].min(), values[rows].max()), len(values))
        if not all(rule.low <= float(low) and float(high) <= rule.high for low, high in ends):
            wide = values.astype(float)
            raise self.refusal(~((wide >= rule.low) & (wide <= rule.high)), name, rule.remedy)
        return Numbers(values, float(min(low for low, _ in ends)), float(max(high for _, high in ends)))

    def flags(self, role: str) -> NDArray[np.bool_]:
        name = self.name(role)
        values = as_numbers(self.series(name))
        if values.dtype != bool and (neither := (values != 0) & (values != 1)).any():
            raise self.refusal(neither, name, "It must be True or False, or 1 or 0.")
        return values.astype(bool, copy=False)

    def codes(self, role: str) -> NDArray[np.intp]:
        """The labels of a column as 0, 1, 2, ... in order of appearance."""
        name = self.name(role)
        try:
            codes = _factorized(self.series(name))
        except (TypeError, NotImplementedError):
            raise LogError(f"Column {name!r} holds lists or arrays. Use one number or text as the label.") from None
        if codes.min() < 0:
            raise self.refusal(codes < 0, name, f"Every row needs its {role}: fill it in.")
        return codes

    def batch(self, role: str) -> NDArray[Any]:
        """All the observations or actions, as policies receive them."""
        if role not in self._batches:
            self._batches[role] = self._checked_batch(role)
        return self._batches[role]

    def _checked_batch(self, role: str) -> NDArray[Any]:
        self.name(role)
        for name in self.names[role]:
            if (missing := self.series(name).isna().to_numpy()).any():
                raise self.refusal(missing, name, "Fill it in, or drop the whole episode.")
        values = batch(self.frame, self.names[role], role)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            bad, names = ~np.isfinite(values).reshape(len(values), -1), self.names[role]
            name = names[bad.argmax() % bad.shape[1] if len(names) > 1 else 0]
            raise self.refusal(bad.any(axis=1), name, "It must be finite: correct it, or drop the whole episode.")
        return values

    def refusal(self, bad: NDArray[np.bool_], name: str, remedy: str) -> LogError:
        """The error for the rows marked `bad`, with their count and the first of them."""
        row, count = int(bad.argmax()), int(bad.sum())
        cell = self.frame[name].iloc[row]
        value = "has no value" if pd.isna(cell) is True or cell is pd.NaT else f"is {shown(cell)}"
        others = f" ({count:,} rows are at fault; this is the first)" if count > 1 else ""
        return LogError(f"Column {name!r} {value} at {self.place(row)}{others}. {remedy}").at(row)

    def place(self, row: int) -> str:
        known = [f"{role} {self.cell(role, row)}" for role in ("episode", "step") if role in self]
        return ", ".join([*known, f"row {shown(self.frame.index[row])}"])

    def cell(self, role: str, row: int) -> str:
        return shown(self.series(self.name(role)).iloc[row])


def _factorized(labels: pd.Series[Any]) -> NDArray[np.intp]:
    """Text that comes in runs is hashed once a run, since comparing neighbours is several times cheaper."""
    if isinstance(labels.dtype, pd.StringDtype) and len(labels) > 10_000 and labels.iloc[:1000].nunique() < 500:
        changes = pd.Series(labels.array[1:] != labels.array[:-1]).to_numpy(bool, na_value=True)
        heads = np.append(True, changes).nonzero()[0]
        return np.repeat(pd.factorize(labels.take(heads))[0], np.diff(heads, append=len(labels)))
    return pd.factorize(labels)[0]


def as_numbers(series: pd.Series[Any]) -> NDArray[Any]:
    """A NumPy array of real numbers, with NaN wherever the series has anything else."""
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        return series.to_numpy()
    if series.dtype.kind in "mMc":
        return np.full(len(series), np.nan)
    try:
        return series.to_numpy("float64", na_value=np.nan)
    except (TypeError, ValueError):
        return np.asarray(pd.to_numeric(series.astype(str), errors="coerce"), dtype=float)


def shown(value: object) -> str:
    """A user's value, short and with control characters escaped, for a message."""
    text = repr(str(value)) if isinstance(value, str) else repr(str(value))[1:-1]
    return text if len(text) <= 60 else text[:57] + "..."
