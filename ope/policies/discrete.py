"""Policies over a finite set of actions."""

from __future__ import annotations

from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ope.policies.protocol import Floats, PerObservation, Seed

SUM_TOLERANCE = 1e-5  # above the rounding of a float32 softmax


class DiscretePolicy:
    """A number for each observation and action, and a rule that turns a row of them into probabilities.

    The numbers come from a function of a batch of observations, or from a table: observations × actions, with one more
    axis for each further part of a tuple observation, or a single row that serves every observation. A DataFrame's
    index holds the observations' labels, and its columns, like a Series' index, the actions'. `obs_start` and
    `action_start` are the table's first observation and action.
    """

    def __init__(self, numbers: PerObservation, *, obs_start: int = 0, action_start: int = 0) -> None:
        self.obs_start, self.action_start = int(obs_start), int(action_start)
        self._function = numbers if callable(numbers) else None
        self._labels = numbers.index if isinstance(numbers, pd.DataFrame) else None
        self.action_labels: pd.Index[Any] | None = None
        if isinstance(numbers, pd.DataFrame):
            numbers = self._by_action(numbers)
        elif isinstance(numbers, pd.Series):
            numbers = self._by_action(numbers.to_frame().T).iloc[0]
        if not callable(numbers):
            table = _as_table(numbers)
            self._log_table = self._log_probs(table)
            self._table = self._probs(table)
            self._table.flags.writeable = False

    @property
    def table(self) -> Floats | None:
        """The probabilities of a policy whose observations are positions in a table; otherwise None."""
        return self._table if self._function is None and self._labels is None else None

    @property
    def samples_from_probs(self) -> bool:
        """Whether `collect` may draw from `probs` itself, which is faster: so unless a subclass samples its own way."""
        return type(self).sample is DiscretePolicy.sample

    def counted_from(self, obs_start: int = 0, action_start: int = 0) -> Self:
        """This policy for Discrete spaces with these starts, unless it was given starts of its own.

        `collect` notes such starts in `logs.attrs`.
        """
        moved = copy(self)
        moved.obs_start, moved.action_start = self.obs_start or obs_start, self.action_start or action_start
        return moved

    def probs(self, obs: ArrayLike) -> Floats:
        """The probability of every action: (rows, actions)."""
        if self._function is not None:
            return self._probs(self._call(obs))
        return self._table.reshape(-1, self._table.shape[-1]).take(self._rows(obs), axis=0)

    def log_prob(self, obs: ArrayLike, action: ArrayLike) -> Floats:
        """The log-probability of each row's action: (rows,)."""
        return self._of_taken(obs, action, in_logs=True)

    def prob(self, obs: ArrayLike, action: ArrayLike) -> Floats:
        """The probability of each row's action: (rows,)."""
        return self._of_taken(obs, action, in_logs=False)

    def _of_taken(self, obs: ArrayLike, action: ArrayLike, in_logs: bool) -> Floats:
        if self._function is not None:
            table = (self._log_probs if in_logs else self._probs)(self._call(obs))
            rows = np.arange(len(table))
        else:
            table, rows = self._log_table if in_logs else self._table, self._rows(obs)
        columns = self.columns_of(action, table.shape[-1])
        if len(columns) != len(rows):
            raise ValueError(f"Got {len(rows)} observations and {len(columns)} actions. Give one of each per row.")
        return np.asarray(table.take(rows * table.shape[-1] + columns))

    def columns_of(self, action: ArrayLike, actions: int) -> NDArray[np.intp]:
        """Each action's column in `probs`, which has so many `actions`."""
        given = np.asarray(action).ravel()
        if self.action_labels is None or (given.dtype.kind in "biuf" and not self.action_labels.isin(given).any()):
            return _positions(given, "action", self.action_start, actions)
        columns = self.action_labels.get_indexer(pd.Index(given))
        if (columns < 0).any():
            raise ValueError(f"The policy has no column for the action {given[columns < 0].tolist()[0]!r}.")
        return columns

    def _by_action(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With its columns always in one order: whole numbers ascending, and other labels as first seen."""
        if self.action_labels is None and pd.api.types.is_integer_dtype(frame.columns):
            self.action_start = int(frame.columns.min())
            return frame.reindex(columns=range(self.action_start, int(frame.columns.max()) + 1))
        self.action_labels = frame.columns if self.action_labels is None else self.action_labels
        return frame.reindex(columns=self.action_labels)

    def sample(self, obs: ArrayLike, rng: Seed) -> NDArray[np.intp]:
        """One action for each row."""
        cumulative = self.probs(obs).cumsum(axis=1)
        draws = np.random.default_rng(rng).random((len(cumulative), 1)) * cumulative[:, -1:]
        chosen: NDArray[np.intp] = (cumulative > draws).argmax(axis=1)
        return chosen + self.action_start

    def __repr__(self) -> str:
        source = self._function or " × ".join(map(str, self._table.shape)) + " table"
        return f"{type(self).__name__}({getattr(source, '__name__', source)})"

    def _probs(self, numbers: Floats) -> Floats:
        raise NotImplementedError

    def _log_probs(self, numbers: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self._probs(numbers))

    def _call(self, obs: ArrayLike) -> Floats:
        assert self._function is not None
        obs = np.asarray(obs)
        found = self._function(obs)
        numbers = np.asarray(self._by_action(found) if isinstance(found, pd.DataFrame) else found, dtype=float)
        if numbers.ndim != 2 or len(numbers) != len(obs):
            raise ValueError(
                f"Given {len(obs)} observations, the policy's function returned shape {numbers.shape}. "
                f"It must take a whole batch, and return one row for each: ({len(obs)}, actions)."
            )
        return numbers

    def _rows(self, obs: ArrayLike) -> NDArray[np.intp]:
        """Each observation's row, once the table's observation axes are flattened."""
        obs, sizes = np.atleast_1d(obs), self._table.shape[:-1]
        if not sizes:
            return np.zeros(len(obs), dtype=np.intp)
        if self._labels is not None:
            rows = self._labels.get_indexer(pd.Index(obs) if obs.ndim == 1 else pd.MultiIndex.from_arrays(list(obs.T)))
            if (rows < 0).any():
                raise ValueError(f"The policy's table has no row for the observation {obs[rows < 0].tolist()[0]!r}.")
            return rows
        parts = obs[None] if obs.ndim == 1 else obs.T
        if len(parts) != len(sizes):
            raise ValueError(
                f"Each observation has {len(parts)} part(s), but the policy's table, of shape {self._table.shape}, is "
                f"indexed by {len(sizes)}. Give it one axis for each part and one for actions, or give a function."
            )
        indices = [_positions(part, "obs", self.obs_start, size) for part, size in zip(parts, sizes, strict=True)]
        return indices[0] if len(sizes) == 1 else np.ravel_multi_index(indices, sizes)


class TabularPolicy(DiscretePolicy):
    """Action probabilities, from an observations × actions table or from a function of a batch of observations."""

    def __init__(self, table: PerObservation, *, obs_start: int = 0, action_start: int = 0) -> None:
        super().__init__(table, obs_start=obs_start, action_start=action_start)

    def _probs(self, numbers: Floats) -> Floats:
        gaps = np.abs(numbers @ np.ones(numbers.shape[-1]) - 1)
        if numbers.size and not (gaps.max() <= SUM_TOLERANCE and numbers.min() >= 0):
            raise _bad_row(
                numbers,
                ~(gaps <= SUM_TOLERANCE) | (numbers < 0).any(axis=-1),
                "Probabilities are at least 0 and sum to 1. For action values or logits, use EpsilonGreedy or Softmax.",
            )
        return numbers


class EpsilonGreedy(DiscretePolicy):
    """π(a|s) = ε / actions, plus 1 − ε shared equally among the actions with the highest q(s, a)."""

    def __init__(self, q: PerObservation, epsilon: float = 0.0, *, obs_start: int = 0, action_start: int = 0) -> None:
        if not 0 <= epsilon <= 1:
            raise ValueError(f"`epsilon` is a probability, from 0 to 1, not {epsilon}.")
        self.epsilon = epsilon
        super().__init__(q, obs_start=obs_start, action_start=action_start)

    def _probs(self, numbers: Floats) -> Floats:
        best = numbers == _highest(numbers)
        greedy = best / best.sum(axis=-1, keepdims=True)
        return np.asarray((1 - self.epsilon) * greedy + self.epsilon / numbers.shape[-1])


class Softmax(DiscretePolicy):
    """π(a|s) ∝ exp(q(s, a) / temperature). A value of −inf rules an action out."""

    def __init__(
        self, q: PerObservation, temperature: float = 1.0, *, obs_start: int = 0, action_start: int = 0
    ) -> None:
        if not 0 < temperature < np.inf:
            raise ValueError(
                f"`temperature` must be above 0, not {temperature}. For a greedy policy use EpsilonGreedy."
            )
        self.temperature = temperature
        super().__init__(q, obs_start=obs_start, action_start=action_start)

    def _probs(self, numbers: Floats) -> Floats:
        return np.exp(self._log_probs(numbers))

    def _log_probs(self, numbers: Floats) -> Floats:
        logits = (numbers - _highest(numbers)) / self.temperature
        return np.asarray(logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True)))


def _as_table(numbers: Any) -> Floats:
    try:
        table = np.array(numbers, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(
            "A policy is a table of numbers in rows of one length, a function, or an object with `log_prob`; not this "
            f"{type(numbers).__name__} ({error}). For a classifier, pass its `predict_proba`, or use ope.fit_behavior."
        ) from None
    if not table.ndim or not table.size:
        raise ValueError(f"A policy's table is observations × actions, but this has shape {table.shape}.")
    return table


def _highest(q: Floats) -> Floats:
    highest: Floats = q.max(axis=-1, keepdims=True)
    if not np.isfinite(highest).all():
        raise _bad_row(q, ~np.isfinite(highest[..., 0]), "Action values hold no NaN, and the highest is finite.")
    return highest


def _bad_row(numbers: Floats, wrong: NDArray[np.bool_], rule: str) -> ValueError:
    place = np.unravel_index(wrong.argmax(), wrong.shape)
    row = np.array2string(numbers[place], threshold=12, precision=6, separator=", ")
    return ValueError(f"Row {', '.join(map(str, place)) or 0} of the policy is {row}. {rule}")


def _positions(values: ArrayLike, role: str, start: int, size: int) -> NDArray[np.intp]:
    """`values − start`, checked to be whole numbers from 0 to `size` − 1."""
    given = np.asarray(values).ravel()
    numbers: Any = given if given.dtype.kind in "biuf" else pd.to_numeric(pd.Series(given), errors="coerce").to_numpy()
    whole = numbers.dtype.kind in "biu"
    if len(given) and not (whole and start <= int(numbers.min()) and int(numbers.max()) < start + size):
        outside = ~np.isin(numbers, np.arange(start, start + size))
        if outside.any():
            raise ValueError(
                f"The {'observation' if role == 'obs' else role} {given[outside].tolist()[0]!r} is outside the "
                f"policy, which covers the whole numbers {start} to {start + size - 1}. "
                f"If yours start at another number, give the policy `{role}_start`; for labels, use a DataFrame."
            )
    positions: NDArray[np.intp] = numbers.astype(np.intp, copy=False)
    return positions - start if start else positions
