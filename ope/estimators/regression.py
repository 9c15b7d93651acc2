"""Estimators on a model fitted by regression."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ope.estimators import doubly_robust, n_step
from ope.estimators.assisted import Assistant, Fill, Found
from ope.estimators.importance import Weighted
from ope.intervals.pairing import Result
from ope.intervals.uncertainty import student_quantile
from ope.kernel.blocks import Block, Layout
from ope.kernel.facts import shows_time_limit
from ope.kernel.passes import LOGGED, Column, Statistics, Workings
from ope.kernel.ratios import Weighing
from ope.models.fitted_q.regression import with_features, with_regressor
from ope.models.fitted_q.transitions import Transitions
from ope.models.labels import FOLDS
from ope.results import Finding
from ope_datasets.log.checks import Log


class FittedQ(Assistant):
    """Cross-fitted on a log in memory, with `regressor` or, given None, with our own features."""

    def __init__(
        self, name: Hashable, log: Log, target: Any, regressor: Any, gamma: float, horizon: int | None, seed: int
    ) -> None:
        super().__init__(name)
        data, self.steps = Transitions(log, target, seed), int(log.lengths.max())
        limited = shows_time_limit(int(np.count_nonzero(log.lengths == self.steps)), len(log))
        horizon = self.steps if limited else horizon or self.steps
        if regressor is None:
            fit = with_features(data, gamma, horizon, seed)
        else:
            fit = with_regressor(data, regressor, gamma, horizon, seed)
        self._q, self._v = np.zeros((2, len(log.table.frame)))
        self._q[data.rows], self._v[data.rows] = fit.q, fit.v

        # Each fold's fit left out one group of episodes: a jackknife, widened for its few degrees of freedom.
        self.fit_error = float(fit.values.std()) * math.sqrt(FOLDS - 1) * student_quantile(0.95, FOLDS - 1) / 1.96
        reach = (gamma ** np.arange(horizon)).sum()
        low, high = min(log.reward.low, 0) * reach, max(log.reward.high, 0) * reach
        self.diverged = not (np.abs(fit.values - (low + high) / 2) <= high - low).all()
        residuals = data.reward + gamma * data.continues * fit.v[data.following(np.arange(len(fit.v)))] - fit.q
        self.convergence = Finding(
            "model_diverged" if self.diverged else "fitted_model",
            f"Fitted Q evaluation {'diverged' if self.diverged else 'stayed in range'} over {horizon:,} steps back: "
            f"its {FOLDS} fits give {fit.values.min():.4g} to {fit.values.max():.4g}, and held-out Bellman residuals "
            f"have mean {residuals.mean():.2g} and spread {residuals.std():.2g}. "
            + ("Try a smoother `model`, or a shorter `horizon`." if self.diverged else "Compare another `model`."),
        )

    def filler(self, layout: Layout) -> Fill:
        def fill(block: Block, workings: Workings, weighings: Mapping[Hashable, Weighing]) -> None:
            delta = self.add_values(block, workings, weighings, block.take(self._q), block.take(self._v))
            for owner, weighing in weighings.items():
                ratios = n_step.ratios_of(block, weighing)
                n_step.add_rungs(workings, block, owner, weighing, ratios, ratios * delta, self.steps)

        return fill

    def columns(self, owners: list[Hashable]) -> list[Column]:
        return super().columns(owners) + [column for owner in owners for column in n_step.columns(owner, self.steps)]

    def direct(self, stats: Statistics) -> Found:
        start = self.start(stats)
        uncertainty = start.uncertainty._replace(
            stderr=math.hypot(start.uncertainty.stderr, self.fit_error),
            unpaired=self.fit_error,
            bounded=start.uncertainty.bounded and stats.extremes[LOGGED].spread,
        )
        dm = start._replace(uncertainty=uncertainty).at_best("biased", "unreliable" if self.diverged else "doubtful")
        return {"dm": dm}, [self.convergence]

    def assisted(self, weighted: Weighted, direct: dict[str, Result]) -> Found:
        dm, results = direct["dm"], doubly_robust.results(weighted, self.start(weighted.stats))
        if self.diverged:
            best = weighted.best()
            return results | {"auto": best.renamed("auto", f"It is {best.name}: the fitted model diverged.")}, []
        blend = n_step.climb(weighted, dm, dm, results["wdr"], trusted=False)  # a regression is never quite right
        finding = n_step.disagreement(dm, results["wdr"], weighted.stats)
        if finding:
            results["dm"] = dm.at_best(verdict="unreliable")
        return results | {"auto": n_step.explained(blend, "fitted Q evaluation")}, [finding] if finding else []
