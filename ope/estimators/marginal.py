"""Marginalized importance sampling, in which a ratio of visits to the state replaces the product of earlier ratios.

With ρ a row's own ratio, D(s) the target's discounted visits to s in the tabular model, and N(s) the logged rows there:

    mis   Σ_rows D(s) / N(s) × ρ r                        (Xie, Ma and Wang, 2019)
    mdr   V + Σ_rows D(s) / N(s) × (ρ − p) δ / m          (after Kallus and Uehara, 2020)

V is the model's value, and δ the row's leave-one-out residual, averaged over the steps at which the target visits s.
The rest is ours. V has already counted each row by its pull p on its state's mean, so only ρ − p is left to count; and
m = Σ_rows D(s) / N(s) × ρ / Σ_s D(s), which is 1 on average, normalizes the weights.

Where the log lacks some of the target's actions, `mis` counts them as earning 0. So its interval covers that of `mdr`.
"""

from ope.estimators.batch import Batch
from ope.estimators.declaration import Estimator, error_of, normalized, quotient
from ope.kernel import Weighted


def marginal_reward(batch: Batch) -> Weighted:
    return batch.equal_weights, batch.model.marginal_ratio * batch.ratios * batch.model.reward


def fitted_visits(batch: Batch) -> Weighted:
    """What an episode does to `mis` through D / N: its start and its moves make D, and its rows make N."""
    model = batch.model
    counted = (model.marginal_ratio * model.state_reward).sum(axis=1, keepdims=True)
    return batch.equal_weights, model.fitted_start + model.move_influence - counted


def fitted_start(batch: Batch) -> Weighted:
    return batch.equal_weights, batch.model.fitted_start


def marginal_residual(batch: Batch) -> Weighted:
    return batch.equal_weights, batch.ratios * batch.model.marginal_residuals - batch.model.marginal_absorbed


def marginal_mass(batch: Batch) -> Weighted:
    return batch.equal_weights, batch.model.marginal_ratio * batch.ratios / batch.model.decisions


MDR = Estimator("mdr", normalized(fitted_start) + quotient(marginal_residual, marginal_mass), "biased")
MIS = Estimator("mis", normalized(marginal_reward) + error_of(fitted_visits), "biased", anchor=MDR)
