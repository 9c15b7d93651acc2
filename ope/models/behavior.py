"""The logging policy, estimated from a log that did not record its probabilities."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ope.models.labels import Folds, Vocabulary, by_row, check_folds, is_discrete, seed_of
from ope.models.learners import fitted, matrix
from ope.policies import TabularPolicy
from ope.results import Finding
from ope.thresholds import CLEARLY, FOLDS, MISCALIBRATED, ROWS_TO_COUNT, WORSE_LOG_LOSS
from ope.types import Floats, Logs, Seed
from ope_datasets.arguments import spelled
from ope_datasets.extras import needs_extra
from ope_datasets.log.checks import Episodes
from ope_datasets.log.ordering import Index
from ope_datasets.log.schema import Columns, LogError
from ope_datasets.log.table import Table

Predictor = Callable[[NDArray[Any]], Floats]
"""From a batch of observations to each action's probability."""


@spelled()
def fit_behavior(
    logs: Logs, classifier: Any = None, *, rng: Seed = 0, columns: Columns | None = None
) -> FittedBehavior:
    """Estimate the logging policy from a log's `obs` and discrete `action`, to pass to `evaluate` as `behavior=`.

    By default, discrete observations are counted, and others go to whichever of logistic regression and gradient
    boosting predicts held-out actions better. `classifier` may be any scikit-learn classifier with `predict_proba`.
    The estimates are only as good as the assumption that `obs` holds all that the decisions depended on.

    Example:
        >>> import ope
        >>> sample = ope.load_sample("healthy")
        >>> logs = sample.drop(columns="behavior_prob")
        >>> report = ope.evaluate(logs, sample.target, behavior=ope.fit_behavior(logs))
        >>> round(report.best.value, 1), [finding.code for finding in report.findings]
        (0.8, ['fitted_behavior'])
    """
    from ope_datasets.files import in_memory

    table, seed = Table(*in_memory(logs, columns)), seed_of(rng)
    obs, action = table.batch("obs"), table.batch("action")
    if not is_discrete(action):
        raise LogError(
            "`fit_behavior` needs discrete actions, and these are continuous. Group them into a few levels, or use "
            "estimators=['dm'], which needs no behavior probabilities."
        )
    # Tuples of whole numbers that seldom repeat, such as ages and counts, are measurements all the same.
    labels = obs.ndim == 1 or obs.dtype == object
    countable = is_discrete(obs) and (labels or ROWS_TO_COUNT * len(Vocabulary(obs)) <= len(obs))
    if classifier is not None and not hasattr(classifier, "predict_proba"):
        raise ValueError(f"`classifier` needs `predict_proba`, which {type(classifier).__name__} lacks.")
    choices = [None] if countable else _default_classifiers() if obs.dtype.kind in "biuf" else []
    ours = min((FittedBehavior(table, choice, seed) for choice in choices), key=lambda fit: fit.log_loss, default=None)
    if classifier is None and ours:
        return ours
    # A classifier can be calibrated and still blind to what the decisions depended on. A rival shows that.
    return FittedBehavior(table, classifier, seed, rival=ours)


class FittedBehavior:
    """A policy fitted once for each fold of the episodes. Each row is weighed by the fit that did not see it.

    Attributes:
        actions: The logged actions, in the order of the columns of `probs`.
        log_loss: On held-out rows.
        calibration: For each tenth of the held-out probabilities, their mean and how often the action was taken.
        calibrated: Whether no tenth is off clearly and by more than 0.03, and our default's log loss is not
            lower, clearly and by more than 0.01. Counts always pass: their only error is noise, which the intervals
            allow for.
    """

    def __init__(self, table: Table, classifier: Any, seed: int, rival: FittedBehavior | None = None) -> None:
        obs, action, episodes = table.batch("obs"), table.batch("action"), Episodes(table)
        self._folds = Folds(episodes, seed)
        fold = by_row(episodes, self._folds.by_episode)
        check_folds(fold)
        self._actions, self._floor = Vocabulary(action), 1 / (len(obs) + 1)
        self.actions, taken = self._actions.values, self._actions.positions(action)
        weight = table.numbers("sample_weight").values if "sample_weight" in table else None
        self._fits = [
            _fit(classifier, obs[seen], taken[seen], len(self.actions), None if weight is None else weight[seen], seed)
            for seen in (fold != held_out for held_out in range(FOLDS))
        ]
        predicted = self._held_out(obs, fold)
        predicted /= predicted.sum(axis=1, keepdims=True)
        self._losses = -np.log(predicted[np.arange(len(obs)), taken])
        self.log_loss = float(self._losses.mean())
        self.calibration = _calibration(predicted, taken)
        gap = (self.calibration["observed"] - self.calibration["predicted"]).abs()
        off = gap[(gap > MISCALIBRATED) & (gap > CLEARLY * self.calibration["stderr"]) & (classifier is not None)]
        self._faults = [f"are off by up to {off.max():.2f} (see `.calibration`)"] if len(off) else []
        excess = self._losses - (rival or self)._losses
        if rival and excess.mean() > max(WORSE_LOG_LOSS, CLEARLY * excess.std() / len(obs) ** 0.5):
            self._faults.append(f"predict worse than our default's (log loss {rival.log_loss:.3g})")
        self.calibrated = not self._faults

    def probs(self, obs: ArrayLike) -> Floats:
        """The probability of every action, as the mean of the folds' fits: (rows, actions)."""
        total: Floats = np.sum([np.maximum(fit(np.array(obs)), self._floor) for fit in self._fits], axis=0)
        return np.asarray(total / total.sum(axis=1, keepdims=True))

    def log_prob(self, obs: ArrayLike, action: ArrayLike) -> Floats:
        """The log-probability of each row's action: (rows,)."""
        return self._of_taken(self.probs(obs), np.asarray(action))

    @property
    def action_labels(self) -> Any:
        return self.actions if self.actions.ndim == 1 else pd.MultiIndex.from_arrays(list(self.actions.T))

    def sample(self, obs: ArrayLike, rng: Any) -> NDArray[Any]:
        """One action for each row."""
        return self.actions.take(TabularPolicy(self.probs(obs)).sample(np.arange(len(np.asarray(obs))), rng), axis=0)

    def held_out_log_prob(self, table: Table) -> Floats:
        """Of each logged action, by the fit that did not see its episode."""
        fold = self._folds.of_rows(Episodes(table))
        return self._of_taken(self._held_out(table.batch("obs"), fold), table.batch("action"))

    @property
    def findings(self) -> list[Finding]:
        assumed = Finding(
            "fitted_behavior",
            f"The behavior probabilities are estimates (held-out log loss {self.log_loss:.3g}). If the decisions "
            "depended on anything that `obs` lacks, the values are biased, and no check of the log can show it: see "
            "ope.sensitivity.",
        )
        off = Finding(
            "miscalibrated",
            f"On held-out episodes the fitted probabilities {' and '.join(self._faults)}. Try another classifier, or "
            "none.",
        )
        return [assumed] if self.calibrated else [assumed, off]

    def _held_out(self, obs: NDArray[Any], fold: Index) -> Floats:
        predicted = np.empty((len(obs), len(self.actions)))
        for held_out in np.unique(fold):
            predicted[fold == held_out] = self._fits[held_out](obs[fold == held_out])
        return np.maximum(predicted, self._floor)  # an action that was taken was not impossible

    def _of_taken(self, predicted: Floats, action: NDArray[Any]) -> Floats:
        taken = self._actions.positions(action)
        return np.where(taken < 0, -np.inf, np.log(predicted[np.arange(len(taken)), taken]))


def _fit(classifier: Any, obs: NDArray[Any], taken: Index, actions: int, weight: Any, seed: int) -> Predictor:
    if classifier is None:
        return _counts(obs, taken, actions, weight)
    if taken.min() == taken.max():
        return partial(_always, np.arange(actions) == taken[0])
    return partial(_predicted, fitted(classifier, matrix(obs), taken, weight, seed), actions)


def _always(row: NDArray[np.bool_], obs: NDArray[Any]) -> Floats:
    return np.tile(row, (len(obs), 1)).astype(float)


def _predicted(model: Any, actions: int, obs: NDArray[Any]) -> Floats:
    predicted = np.zeros((len(obs), actions))
    predicted[:, model.classes_] = model.predict_proba(matrix(obs))
    return predicted


def _looked_up(table: Floats, states: Vocabulary, obs: NDArray[Any]) -> Floats:
    return table[states.positions(obs)]


def _counts(obs: NDArray[Any], taken: Index, actions: int, weight: Any) -> Predictor:
    """(n(s, a) + 1) / (n(s) + 1): the frequency once the held-out row is counted too.

    It is the reciprocal that enters a weight, and this one's is all but unbiased; any other's bias would compound.
    """
    states = Vocabulary(obs)
    cells = states.positions(obs) * actions + taken
    counts = np.bincount(cells, None if weight is None else weight / weight.mean(), (len(states) + 1) * actions)
    counts = counts.reshape(-1, actions)  # its last row, of zeros, serves observations never seen
    return partial(_looked_up, (counts + 1) / (counts.sum(axis=1, keepdims=True) + 1), states)


def _default_classifiers() -> list[Any]:
    with needs_extra("learn"):
        from sklearn.ensemble import HistGradientBoostingClassifier
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

    return [
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)),
        HistGradientBoostingClassifier(max_iter=60, max_leaf_nodes=8, min_samples_leaf=50, early_stopping=False),
    ]


def _calibration(predicted: Floats, taken: Index) -> pd.DataFrame:
    tenth = np.minimum(predicted * 10, 9).astype(np.intp)
    pairs, total, variance = (
        np.bincount(tenth.ravel(), None if values is None else values.ravel(), 10)
        for values in (None, predicted, predicted * (1 - predicted) + 1e-12)
    )
    hits = np.bincount(tenth[np.arange(len(taken)), taken], minlength=10)
    sums = pd.DataFrame({"predicted": total, "observed": hits, "stderr": np.sqrt(variance)})[pairs > 0]
    return sums.div(pairs[pairs > 0], axis=0).assign(pairs=pairs[pairs > 0]).rename_axis("tenth")
