"""A model of the target's values: by itself, and corrected by its residuals δ[t] = r[t] + γ V[t + 1] − Q[t].

dm    the model's own value, with the error of its fit
dr    (1 / n) Σ_i V[0] + (1 / n) Σ_i Σ_t γᵗ w[t] δ[t]          (Jiang and Li, 2016)
wdr   (1 / n) Σ_i V[0] + Σ_t γᵗ (Σ_i w[t] δ[t] / Σ_i w[t])     (Thomas and Brunskill, 2016)
"""

from ope.estimators.batch import Batch
from ope.estimators.declaration import Estimator, error_of, mean, normalized
from ope.kernel import Weighted


def start(batch: Batch) -> Weighted:
    """The term of V[0], so that `normalized(start)` is the model's value before any correction.

    Example:
        >>> import ope
        >>> from ope.estimators import Estimator, mean, normalized, start
        >>> formula = normalized(start) + mean(lambda batch: (batch.weights, batch.residuals))
        >>> logs = ope.load_sample("healthy")
        >>> report = ope.evaluate(logs, logs.target, estimators=["dr", Estimator("my_dr", formula, "unbiased")])
        >>> round(report["my_dr"].value, 2), round(report["dr"].value, 2)
        (0.83, 0.83)
    """
    return batch.equal_weights, batch.model.start


def residual(batch: Batch) -> Weighted:
    return batch.weights, batch.residuals


def direct(batch: Batch) -> Weighted:
    return batch.equal_weights, batch.model.direct


def fitted_rewards(batch: Batch) -> Weighted:
    return batch.equal_weights, batch.model.reward_influence


def fitted_moves(batch: Batch) -> Weighted:
    return batch.equal_weights, batch.model.move_influence


DM = Estimator("dm", normalized(direct) + error_of(fitted_rewards) + error_of(fitted_moves), "biased")
DR = Estimator("dr", normalized(start) + mean(residual), "unbiased")
WDR = Estimator("wdr", normalized(start) + normalized(residual), "consistent")
