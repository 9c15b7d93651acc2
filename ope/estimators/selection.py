"""`best`: the one place where an estimate is chosen.

| With | It is |
|---|---|
| No model, or one that a finding has dropped | `wpdis`, or `wis` if that is clearly steadier |
| The user's own model | `wdr`, if that is steadier still |
| A model that we fitted | Its value, with the n-step correction that Lepski's method selects |
"""

from __future__ import annotations

import math

import numpy as np

from ope.estimators import n_step
from ope.estimators.declaration import Estimator, Mean, normalized
from ope.estimators.doubly_robust import DR, WDR
from ope.estimators.estimates import Estimates
from ope.estimators.importance import PDIS, WIS, WPDIS
from ope.estimators.marginal import fitted_start
from ope.estimators.model_checks import trusting
from ope.intervals.pairing import Result
from ope.intervals.uncertainty import Uncertainty
from ope.kernel import dot
from ope.models.tabular.model import TabularModel
from ope.models.values import GivenModel, ValueModel
from ope.results import EFFECTS, Finding
from ope.thresholds import CLEARLY, DOUBTED_MODEL, ENOUGH_ESS, MUCH_NOISIER, WDR_STEADIER, WIS_STEADIER

LOGGED_MEANS, NOISE = "logged means", "noise"
"""The notes that it needs, each by step: the logged mean reward, and the mean square of the `Batch.corrections`."""

(DECISION,) = WPDIS.formula.means  # its weights are those that the diagnostics describe
(BASE,) = normalized(fitted_start).means  # what each n-step correction is added to
_, RESIDUAL = WDR.formula.means


def needs(model: ValueModel | None) -> tuple[list[Estimator], list[Mean]]:
    """What must be summed, for `select` to choose and for the model to be checked."""
    if model is None:
        return [WPDIS, WIS], []
    corrections = [] if isinstance(model, GivenModel) else [BASE, *map(n_step.correction, n_step.memories(model.steps))]
    return [WPDIS, WIS, PDIS, DR, WDR, trusting(model)], corrections


def select(estimates: Estimates, findings: list[Finding]) -> Result:
    """`findings` are those about the model."""
    model, weighted = estimates.model, steadiest(estimates)
    if model is None:
        return weighted
    if any(EFFECTS[finding.code].drops_model for finding in findings):
        fault = "the model is inconsistent" if isinstance(model, GivenModel) else "the fitted model diverged"
        return weighted.renamed("auto", f"It is {weighted.name}: {fault}.")
    if isinstance(model, GivenModel):
        if _helps(estimates, weighted, 1.0):
            return estimates[WDR].renamed("auto", "It is wdr: your model makes the weights steadier.")
        return weighted.renamed("auto", f"It is {weighted.name}: your model makes it no steadier.")
    tabular = isinstance(model, TabularModel)
    trusted = tabular and all(each.code != "hidden_state" for each in findings)  # a regression is never quite right
    blend = _corrected(estimates, model, weighted, trusted)
    if tabular and model.steps == 1:  # where importance sampling can beat any model of skewed rewards
        blend = n_step.steadied(blend, estimates[PDIS], estimates.stats)
    reason = f"It is the value of {model.name}, {blend.reason}. Its interval does not assume that the model is right."
    return blend._replace(reason=reason)


def steadiest(estimates: Estimates) -> Result:
    """Of the weights alone. `wis` is often the steadier when the reward comes at the end."""
    wis, wpdis, alive = estimates[WIS], estimates[WPDIS], estimates.profile.alive
    if not alive[0]:
        return wpdis._replace(value=math.nan, reason="The target would take none of the logged first actions.")
    if not alive[-1]:  # 0 at those steps would flatter the worst-covered policy, wherever rewards are negative
        mean = np.where(alive, estimates.totals(DECISION.term).sums.mean, estimates.note(LOGGED_MEANS).sums)
        unlucky, missing = estimates.profile.unseen.shifts(mean, estimates.scope.rewards)
        reason = f"No weight is left after {alive.sum():,} steps, so the later ones count the logged mean reward."
        filled = wpdis.renamed("filled wpdis", reason)._replace(value=float(mean.sum()))
        return filled.doubting(unlucky=unlucky, missing=missing)
    if wis.uncertainty.stderr < WIS_STEADIER * wpdis.uncertainty.stderr and wis.uncertainty.ess >= ENOUGH_ESS:
        return wis._replace(reason="On this log, weighing whole episodes is steadier than weighing steps.")
    return wpdis._replace(reason="It is the steadiest that the logged probabilities alone allow.")


def _helps(estimates: Estimates, weighted: Result, share: float) -> bool:
    """Whether the standard error of `wdr` is under that `share` of the weights' own."""
    return estimates[WDR].uncertainty.stderr < share * weighted.uncertainty.stderr and bool(estimates.profile.alive[-1])


def _corrected(estimates: Estimates, model: ValueModel, weighted: Result, trusted: bool) -> Result:
    """The model's value, moved towards the n-step corrections and then towards an estimate that uses every ratio.

    The blend has a sound estimate's interval as well as its own, and the verdict that the weights alone have earned:
    a test that finds no hidden state does not prove that there is none.
    """
    stats, first, wdr, sound = estimates.stats, estimates[trusting(model)], estimates[WDR], weighted
    if _helps(estimates, weighted, WDR_STEADIER):
        unseen = estimates[WPDIS].uncertainty  # an unseen return is within the logged ones, whatever the model says
        sound = wdr.doubting(unlucky=unseen.unlucky, missing=unseen.missing, vouched=True)
    last = sound if weighted.verdict() == "reliable" and estimates.profile.alive[-1] else wdr

    memories, base = n_step.memories(model.steps), estimates.key(BASE.term)
    keys = [estimates.key(n_step.correction(memory).term) for memory in memories]
    values = [first.value, *(stats.totals[base].normalized + stats.totals[key].normalized for key in keys), last.value]
    influences = [first.influence, *(stats.influence(base) + stats.influence(key) for key in keys), last.influence]
    inflations = []
    for key in *keys, estimates.key(RESIDUAL.term):
        # A few heavy episodes can have small residuals by luck: believe no less than the typical residual implies.
        seen = stats.stderr(stats.influence(key)) ** 2
        expected = dot(estimates.note(NOISE).sums, stats.totals[key].sums.inverse_ess)
        inflations.append(max(1.0, expected / seen) if seen else 1.0)
    threshold = CLEARLY if trusted else DOUBTED_MODEL
    mix = n_step.lepski(np.array(values), stats.covariance(np.array(influences)), inflations, threshold)

    needed = [*(f"{memory + 1}-step ratios" for memory in memories), "the full weights"][mix[1:].argmax()]
    moved = f"moved {1 - mix[0]:.0%} of the way to what {needed} make of it"
    reason = "which no correction by the weights contradicts" if mix[0] == 1 else moved
    unsure = Uncertainty(0.0, weighted.uncertainty.ess, bounded=weighted.uncertainty.bounded, vouched=True)
    blend = Result("auto", float(mix @ values), first.influence, unsure, "biased", weighted.verdict(), sound, reason)
    blend = n_step.with_influence(blend, mix @ influences, float(mix[0]) * first.uncertainty.unpaired, stats)
    doubted = not trusted or blend.uncertainty.stderr > MUCH_NOISIER * sound.uncertainty.stderr
    return n_step.steadied(blend, sound, stats) if doubted and sound.uncertainty.ess >= ENOUGH_ESS else blend
