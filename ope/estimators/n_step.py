"""`auto`: a model's value, corrected by as few importance ratios as the log shows to be needed.

Each rung adds the model's residuals, weighted by their own ratio and the 2, then the 8, before it. A higher rung
forgives the model a longer hidden memory, and is noisier; the top one uses every ratio, and is right whatever the
model. The climb is Lepski's method (as in Su, Srinath and Krishnamurthy, 2020), softened by James-Stein shrinkage.
"""

from __future__ import annotations

import math
from collections.abc import Hashable

import numpy as np

from ope.estimators.importance import Weighted
from ope.intervals.pairing import Result
from ope.intervals.uncertainty import ENOUGH_ESS, Uncertainty
from ope.kernel.arrays import Floats, accumulate, dot
from ope.kernel.blocks import Block
from ope.kernel.influences import Term
from ope.kernel.passes import LOGGED, Column, Statistics, Workings
from ope.kernel.ratios import Weighing
from ope.kernel.sums import ByStep
from ope.kernel.weights import Weights
from ope.results import Finding

ALARM = 3.5  # standard errors that it takes to overrule a model that seems right
_SUSPICION = 0.7  # and one that is known not to be
_MEMORIES = 2, 8  # earlier ratios in each rung below the top one
_LAGS = 1, 4, 16  # how many steps back the test of a model looks


def memories(steps: int) -> tuple[int, ...]:
    """Those that a log with episodes of up to so many steps can tell apart."""
    return _MEMORIES[: 1 + sum(memory < steps - 1 for memory in _MEMORIES)]


def columns(owner: Hashable, steps: int) -> list[Column]:
    return [((owner, f"rung {memory}"), False) for memory in memories(steps)]


def ratios_of(block: Block, weighing: Weighing) -> Floats:
    """Each step's ratio, capped so that no rung's product overflows."""
    ratios = weighing.ratios(block)
    return np.minimum(ratios, 1e9, out=ratios)


def add_rungs(
    workings: Workings, block: Block, owner: Hashable, weighing: Weighing, ratios: Floats, values: Floats, steps: int
) -> None:
    """`values` are the discounted residuals, each times its own ratio."""
    earlier, span = np.roll(ratios, 1, axis=1), 1
    earlier[:, 0] = 1.0
    for memory in memories(steps):
        while span < memory:
            earlier[:, span:] *= earlier[:, :-span].copy("K")
            span *= 2
        weights = Weights.from_values(block.held(earlier))
        workings.terms[owner, f"rung {memory}"] = Term(block.counted(weighing.capped(weights)), values)

    def noise(stats: Statistics) -> ByStep:
        return ByStep(np.einsum("i,it->t", stats.totals[LOGGED].shares(block.logged)[:, 0], values * values))

    workings.notes[owner, "noise"] = noise


def add_test(workings: Workings, owner: Hashable, ratios: Floats, residuals: Floats, negligible: float) -> None:
    """Sum the residuals' products with Σ (ratio − 1) over recent steps, and those products' squares.

    Their mean is the model's bias to first order, and no product of ratios adds noise to it. Residuals count as at
    least `negligible`, or in a world without noise the slight shrinkage of each cell would pass for hidden state.
    """

    def products(_: Statistics) -> Floats:
        before = np.roll(ratios - 1, 1, axis=1)
        before[:, 0] = 0.0
        before, sums = accumulate(np.add, before), np.empty((2, len(_LAGS)))
        squares = residuals * residuals + negligible**2 * (residuals != 0)
        for index, lag in enumerate(_LAGS):
            recent = before.copy("K")
            recent[:, lag:] -= before[:, :-lag]
            sums[0, index] = np.einsum("it,it", recent, residuals)
            sums[1, index] = np.einsum("it,it", np.square(recent, out=recent), squares)
        return sums

    workings.notes[owner, "test"] = products


def hidden_state_score(stats: Statistics, owner: Hashable) -> float:
    """How many standard errors the residuals are from ignoring the past, as they would if the state were all seen."""
    totals, squares = stats.notes[owner, "test"]
    rounding = (1e-6 * (stats.facts.highest_reward - stats.facts.lowest_reward)) ** 2 * stats.facts.rows + 1e-300
    return float((np.abs(totals) / np.sqrt(squares + rounding)).max())


def _top_rung(weighted: Weighted, wdr: Result) -> Result:
    """What holds whatever the model: `wdr` if the model makes it clearly steadier, or else the weights alone."""
    best = weighted.best()
    if not (wdr.uncertainty.stderr < 0.9 * best.uncertainty.stderr and weighted.profile.alive[-1]):
        return best
    # An unseen episode's return is bounded by the logged ones, whatever the model makes of it.
    unseen = weighted.wpdis.uncertainty
    return wdr._replace(
        uncertainty=wdr.uncertainty._replace(unlucky=unseen.unlucky, missing=unseen.missing, vouched=True)
    )


def climb(weighted: Weighted, foot: Result, base: Result, wdr: Result, trusted: bool) -> Result:
    """From `foot`, move towards each rung by 1 − (threshold / z)², z being their paired distance, if that is positive.

    The lower rungs add to `base`. The blend has the top rung's interval as well as its own, and the verdict that the
    weights alone have earned: a test that finds no hidden state does not prove that there is none.
    """
    stats, owner, best, top = weighted.stats, weighted.owner, weighted.best(), _top_rung(weighted, wdr)
    keys = [key for key, _ in columns(owner, stats.facts.longest)]
    last = top if best.verdict() == "reliable" and weighted.profile.alive[-1] else wdr
    values = np.array([foot.value, *(base.value + stats.totals[key].normalized for key in keys), last.value])
    influences = np.array([foot.influence, *(base.influence + stats.influence(key) for key in keys), last.influence])
    covariance, noise = stats.covariance(influences), stats.notes[owner, "noise"].sums
    rungs, threshold = np.eye(len(values)), ALARM if trusted else _SUSPICION
    mix = rungs[0]
    for index, key in enumerate([*keys, (owner, "residual")], 1):
        step = rungs[index] - mix
        # A few heavy episodes can have small residuals by luck: believe no less than the typical residual implies.
        seen, expected = (
            stats.stderr(stats.influence(key)) ** 2,
            dot(noise, stats.totals[key].sums.concentration),
        )
        variance = max(step @ covariance @ step, 0.0) * (max(1.0, expected / seen) if seen else 1.0)
        if (gap := (step @ values) ** 2) > threshold**2 * variance:
            mix = mix + step * (1 - threshold**2 * variance / gap)

    needed = [*(f"{memory + 1}-step ratios" for memory in memories(stats.facts.longest)), "the full weights"]
    reason = (
        "which no correction by the weights contradicts"
        if mix[0] == 1
        else f"moved {1 - mix[0]:.0%} of the way to what {needed[mix[1:].argmax()]} make of it"
    )
    uncertainty = Uncertainty(0.0, best.uncertainty.ess, bounded=best.uncertainty.bounded, vouched=True)
    blend = Result("auto", float(mix @ values), foot.influence, uncertainty, "biased", best.verdict(), top, reason)
    blend = _with_influence(blend, mix @ influences, float(mix[0]) * foot.uncertainty.unpaired, stats)
    doubted = not trusted or blend.uncertainty.stderr > 1.5 * top.uncertainty.stderr
    return steadied(blend, top, stats) if doubted and top.uncertainty.ess >= ENOUGH_ESS else blend


def steadied(blend: Result, other: Result, stats: Statistics) -> Result:
    """The mix of least variance with an estimate from the weights, if the two agree."""
    gap, step, unpaired = other.value - blend.value, other.influence - blend.influence, blend.uncertainty.unpaired
    variance, covariance = stats.covariance(np.array([step, blend.influence]))[0].tolist()
    variance += unpaired**2
    share = min((unpaired**2 - covariance) / variance, 1.0) if gap * gap < 4 * variance < math.inf else 0.0
    if not share > 0:
        return blend
    reason = f"{blend.reason}, and mixed with {share:.0%} of {other.name} to steady it"
    mixed = blend._replace(value=blend.value + share * gap, reason=reason)
    return _with_influence(mixed, blend.influence + share * step, (1 - share) * unpaired, stats)


def _with_influence(blend: Result, influence: Floats, unpaired: float, stats: Statistics) -> Result:
    uncertainty = blend.uncertainty._replace(stderr=math.hypot(stats.stderr(influence), unpaired), unpaired=unpaired)
    return blend._replace(influence=influence, uncertainty=uncertainty)


def explained(blend: Result, model: str) -> Result:
    reason = f"It is the value of {model}, {blend.reason}. Its interval does not assume that the model is right."
    return blend._replace(reason=reason)


def disagreement(model: Result, wdr: Result, stats: Statistics) -> Finding | None:
    gap, error = model.value - wdr.value, stats.stderr(model.influence - wdr.influence)
    if wdr.verdict() == "unreliable" or abs(gap) <= ALARM * math.hypot(error, model.uncertainty.unpaired) + 1e-9 * abs(
        wdr.value
    ):
        return None
    return Finding(
        "estimators_disagree",
        f"The model's value, {model.value:.4g}, and wdr, {wdr.value:.4g}, differ by more than their errors allow. "
        "That is a sign of hidden state, or of a model too simple: add to `obs` what the outcomes depend on.",
    )
