"""Importance sampling (Precup, Sutton and Singh, 2000), with w[t] = Π π / μ up to step t and G = Σ γᵗ r[t]:

is     (1 / n) Σ_i w[last] G              wis     Σ_i w[last] G / Σ_i w[last]
pdis   (1 / n) Σ_i Σ_t γᵗ w[t] r[t]       wpdis   Σ_t γᵗ (Σ_i w[t] r[t] / Σ_i w[t])
"""

from __future__ import annotations

import math
from collections.abc import Hashable

import numpy as np

from ope.diagnostics.profile import Profile
from ope.evaluation.settings import MODELLED, Settings
from ope.intervals.pairing import Result
from ope.intervals.uncertainty import ENOUGH_ESS, Shift, Uncertainty, Unseen
from ope.kernel.arrays import Floats, dot
from ope.kernel.blocks import Block
from ope.kernel.facts import Facts
from ope.kernel.influences import Term
from ope.kernel.passes import LOGGED, Column, Statistics, Workings
from ope.kernel.sums import ByStep, Extremes
from ope.kernel.weights import Weights


def add_terms(workings: Workings, block: Block, owner: Hashable, weights: Weights) -> None:
    def logged_means(stats: Statistics) -> ByStep | None:
        if stats.totals[owner, "decision"].sums.top_share[-1]:
            return None
        return ByStep(np.einsum("i,it->t", stats.totals[LOGGED].shares(block.logged)[:, 0], block.earned))

    workings.terms[owner, "decision"] = decision = Term(weights, block.earned)
    workings.terms[owner, "trajectory"] = decision if block.shape[1] == 1 else Term(weights.final, block.returns)
    workings.notes[owner, "logged means"] = logged_means


def columns(owner: Hashable, facts: Facts, settings: Settings) -> list[Column]:
    terms = ("decision", "trajectory") if facts.longest > 1 else ("decision",)
    kinds = (False, True) if settings.allows("is", "pdis", *MODELLED) else (False,)
    return [((owner, term), plain) for term in terms for plain in kinds]


def possible_rewards(stats: Statistics, settings: Settings) -> Extremes:
    """What an unseen episode could earn: anything in `reward_range`, or else what the logged ones did."""
    if settings.reward_range is None:
        return stats.extremes[LOGGED]
    steps = np.arange(stats.facts.longest)
    low, high = (end * settings.gamma**steps for end in settings.reward_range)
    may_have_ended = steps >= stats.facts.shortest
    low, high = np.where(may_have_ended, low.clip(max=0), low), np.where(may_have_ended, high.clip(min=0), high)
    return Extremes.between(low, high)


def unweighted(stats: Statistics, name: str, key: tuple[Hashable, str], extremes: Extremes, bounded: bool) -> Result:
    """The mean of one value an episode, which lies within `extremes` overall."""
    totals, influence = stats.totals[key], stats.influence(key)
    top_share = float(totals.sums.top_share[0])
    unseen, value = top_share / (1 + top_share), totals.normalized
    low, high = float(extremes.low_to_go[0]), float(extremes.high_to_go[0])
    uncertainty = Uncertainty(
        stats.stderr(influence),
        stats.logged_ess,
        stats.skewness(influence),
        Shift(unseen * max(value - low, 0.0), unseen * max(high - value, 0.0)),
        bounded=bounded,
    )
    return Result(name, value, influence, uncertainty, "unbiased")


class Weighted:
    """The estimates that one set of weights gives."""

    def __init__(self, stats: Statistics, owner: Hashable, profile: Profile, rewards: Extremes, bounded: bool) -> None:
        self.stats, self.owner, self.profile, self.rewards, self.bounded = (
            stats,
            owner,
            profile,
            rewards,
            bounded,
        )
        self.wpdis = self.per_decision("wpdis", "decision", rewards)
        self._trajectory = "trajectory" if stats.facts.longest > 1 else "decision"
        self.wis = self.per_trajectory("wis", self._trajectory)

    def per_decision(self, name: str, term: str, extremes: Extremes) -> Result:
        ess = self.profile.effective_ess(extremes.high - extremes.low)
        result = self._normalized(name, term, ess, self.profile.unseen, extremes)
        return result if self.profile.alive[-1] else result.at_best("biased")

    def per_trajectory(self, name: str, term: str) -> Result:
        ess, unseen = float(self.profile.ess[-1]), self.profile.unseen.final()
        result = self._normalized(name, term, ess, unseen, self.rewards.overall())
        return result if self.profile.alive[-1] else result._replace(value=math.nan)

    def _normalized(self, name: str, term: str, ess: float, unseen: Unseen, extremes: Extremes) -> Result:
        stats, key = self.stats, (self.owner, term)
        influence, totals = stats.influence(key), stats.totals[key]
        shifts = unseen.shifts(totals.sums.mean, extremes)
        uncertainty = Uncertainty(stats.stderr(influence), ess, stats.skewness(influence), *shifts, self.bounded)
        return Result(name, totals.normalized, influence, uncertainty, "consistent")

    def plain(self, name: str, term: str, normalized: Result) -> Result:
        """The unnormalized form of `normalized`. It counts missing mass as earning 0, so it may be off by that too."""
        stats, key = self.stats, (self.owner, term)
        influence, totals = stats.influence(key, plain=True), stats.totals[key]
        missing = normalized.uncertainty.missing
        if self.profile.unseen.missing is not None:
            lost = dot(self.profile.shortfall[-len(totals.sums.mean) :], totals.sums.mean)
            missing = missing.plus(Shift(max(-lost, 0.0), max(lost, 0.0)))
        uncertainty = normalized.uncertainty._replace(
            stderr=stats.stderr(influence), skewness=stats.skewness(influence), missing=missing
        )
        return Result(name, totals.plain, influence, uncertainty, "unbiased")

    def results(self, settings: Settings) -> dict[str, Result]:
        found = {"wis": self.wis, "wpdis": self.wpdis}
        if settings.allows("is", "pdis"):
            found["is"] = self.plain("is", self._trajectory, self.wis)
            found["pdis"] = self.plain("pdis", "decision", self.wpdis)
        return found

    def best(self) -> Result:
        """`wpdis`, unless `wis` is clearly steadier, as it often is when the reward comes at the end."""
        if not self.profile.alive[-1]:
            return self._filled(self.stats.notes[self.owner, "logged means"].sums)
        steadier = self.wis.uncertainty.stderr < 0.8 * self.wpdis.uncertainty.stderr
        if steadier and self.wis.uncertainty.ess >= ENOUGH_ESS:
            return self.wis._replace(reason="On this log, weighing whole episodes is steadier than weighing steps.")
        return self.wpdis._replace(reason="It is the steadiest that the logged probabilities alone allow.")

    def _filled(self, logged_means: Floats) -> Result:
        """`wpdis`, with the logged mean reward at the steps that have no weight left."""
        alive = self.profile.alive
        mean = np.where(alive, self.stats.totals[self.owner, "decision"].sums.mean, logged_means)
        unlucky, missing = self.profile.unseen.shifts(mean, self.rewards)
        uncertainty = self.wpdis.uncertainty._replace(unlucky=unlucky, missing=missing)
        if not alive[0]:
            return self.wpdis._replace(value=math.nan, reason="The target would take none of the logged first actions.")
        reason = f"No weight is left after {alive.sum():,} steps, so the later ones count the logged mean reward."
        return self.wpdis._replace(name="filled wpdis", value=float(mean.sum()), uncertainty=uncertainty, reason=reason)
