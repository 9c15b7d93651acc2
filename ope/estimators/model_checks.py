"""What the weights can show to be wrong with a model."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ope.diagnostics import hidden_state
from ope.estimators.declaration import Estimator
from ope.estimators.doubly_robust import DM, DR, WDR
from ope.estimators.estimates import Estimates
from ope.estimators.importance import PDIS
from ope.estimators.marginal import MDR
from ope.models.tabular.model import TabularModel
from ope.models.values import GivenModel, ValueModel
from ope.results import EFFECTS, Finding
from ope.thresholds import CLEARLY

HIDDEN_STATE = "hidden state"  # the note with that test's sums


def trusting(model: ValueModel) -> Estimator:
    """The estimator to believe, if the model is right."""
    return MDR if isinstance(model, TabularModel) else DM


def inconsistency(estimates: Estimates) -> Iterator[Finding]:
    """dr − pdis is the mean of Σ γᵗ (w[t − 1] V − w[t] Q), which is 0 on average if V is the target's mean of Q."""
    dr, pdis = estimates[DR], estimates[PDIS]
    gap, error = dr.value - pdis.value, estimates.stats.stderr(dr.influence - pdis.influence)
    if abs(gap) > CLEARLY * error + 1e-6 * (abs(dr.value) + abs(pdis.value)):
        yield Finding(
            "inconsistent_model",
            f"`state_value` does not behave as the target's average of `q_value`: together they move the estimate by "
            f"{gap:.3g} (standard error {error:.2g}) where 0 is expected, so dr and wdr are biased. Compute V(s) as "
            "Σ π(a|s) Q(s, a) under the target; if it is, then the weights are missing mass.",
        )


def disagreement(estimates: Estimates, model: ValueModel) -> Iterator[Finding]:
    own, wdr = estimates[trusting(model)], estimates[WDR]
    error = math.hypot(estimates.stats.stderr(own.influence - wdr.influence), own.uncertainty.unpaired)
    if wdr.verdict() != "unreliable" and abs(own.value - wdr.value) > CLEARLY * error + 1e-9 * abs(wdr.value):
        yield Finding(
            "estimators_disagree",
            f"The model's value, {own.value:.4g}, and wdr, {wdr.value:.4g}, differ by more than their errors allow. "
            "That is a sign of hidden state, or of a model too simple: add to `obs` what the outcomes depend on.",
        )


def _hidden_state(evidence: str) -> Finding:
    message = f"Given `obs`, outcomes still depend on earlier actions{evidence}. Add what is missing to `obs`."
    return Finding("hidden_state", message)


def checked(estimates: Estimates) -> list[Finding]:
    """The model's own findings, and those of the weights about it."""
    if (model := estimates.model) is None or isinstance(model, GivenModel):
        return list(inconsistency(estimates)) if model else []
    if any(EFFECTS[finding.code].drops_model for finding in model.findings):
        return list(model.findings)
    tested = isinstance(model, TabularModel)
    score = hidden_state.score(estimates.note(HIDDEN_STATE), estimates.stats.facts) if tested else 0.0
    hidden = [_hidden_state(f" by {score:.1f} standard errors")] * (score > CLEARLY)
    return [*model.findings, *disagreement(estimates, model), *hidden]


def cured(model: ValueModel | None, findings: list[Finding]) -> list[Finding]:
    """Hidden state that the model has made up for. The user is told of it, and no estimate is limited by it."""
    remembers = isinstance(model, TabularModel) and model.coding.remembers
    is_cured = remembers and all(finding.code != "hidden_state" for finding in findings)
    return [_hidden_state(", so the model remembers the last one")] * is_cured
