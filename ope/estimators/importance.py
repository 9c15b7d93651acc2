"""Importance sampling (Precup, Sutton and Singh, 2000), with w[t] = Π π / μ up to step t and G = Σ γᵗ r[t].

    is      (1 / n) Σ_i w[last] G                wis     Σ_i w[last] G / Σ_i w[last]
    pdis    (1 / n) Σ_i Σ_t γᵗ w[t] r[t]         wpdis   Σ_t γᵗ (Σ_i w[t] r[t] / Σ_i w[t])

`psis` is `wis` on Pareto-smoothed weights (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).
"""

from ope.estimators.batch import Batch
from ope.estimators.declaration import Estimator, mean, normalized
from ope.kernel import Weighted


def per_trajectory(batch: Batch) -> Weighted:
    return batch.final_weights, batch.returns


def per_decision(batch: Batch) -> Weighted:
    return batch.weights, batch.rewards


def smoothed(batch: Batch) -> Weighted:
    return batch.smoothed_weights, batch.returns


IS = Estimator("is", mean(per_trajectory), "unbiased")
PDIS = Estimator("pdis", mean(per_decision), "unbiased")
WIS = Estimator("wis", normalized(per_trajectory), "consistent")
WPDIS = Estimator("wpdis", normalized(per_decision), "consistent")
PSIS = Estimator("psis", normalized(smoothed), "biased", anchor=WIS)
