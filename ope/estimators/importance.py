"""Importance sampling (Precup, Sutton and Singh, 2000), with w[t] = Π π / μ up to step t and G = Σ γᵗ r[t]:

is     (1 / n) Σ_i w[last] G              wis     Σ_i w[last] G / Σ_i w[last]
pdis   (1 / n) Σ_i Σ_t γᵗ w[t] r[t]       wpdis   Σ_t γᵗ (Σ_i w[t] r[t] / Σ_i w[t])
"""

from __future__ import annotations

import math
from collections.abc import Hashable

import numpy as np

from ope.arrays import Floats, dot
from ope.blocks import Block
from ope.diagnostics.profile import Profile
from ope.estimators.result import Result
from ope.facts import Facts
from ope.intervals import ENOUGH_ESS, Doubt, Shift, Unseen
from ope.kernel import Term
from ope.passes import LOGGED, Column, Sheet, Tally
from ope.settings import MODELLED, Settings
from ope.sums import ByStep, Extremes
from ope.weights import Weights


def add_terms(sheet: Sheet, block: Block, owner: Hashable, weights: Weights) -> None:
    def logged_means(tally: Tally) -> ByStep | None:
        if tally.totals[owner, "decision"].sums.top_share[-1]:
            return None
        return ByStep(np.einsum("i,it->t", tally.totals[LOGGED].shares(block.logged)[:, 0], block.earned))

    sheet.terms[owner, "decision"] = decision = Term(weights, block.earned)
    sheet.terms[owner, "trajectory"] = decision if block.shape[1] == 1 else Term(weights.final, block.returns)
    sheet.notes[owner, "logged means"] = logged_means


def columns(owner: Hashable, facts: Facts, settings: Settings) -> list[Column]:
    terms = ("decision", "trajectory") if facts.longest > 1 else ("decision",)
    kinds = (False, True) if settings.allows("is", "pdis", *MODELLED) else (False,)
    return [((owner, term), plain) for term in terms for plain in kinds]


def possible_rewards(tally: Tally, settings: Settings) -> Extremes:
    """What an unseen episode could earn: anything in `reward_range`, or else what the logged ones did."""
    if settings.reward_range is None:
        return tally.extremes[LOGGED]
    steps = np.arange(tally.facts.longest)
    low, high = (end * settings.gamma**steps for end in settings.reward_range)
    may_have_ended = steps >= tally.facts.shortest
    low, high = np.where(may_have_ended, low.clip(max=0), low), np.where(may_have_ended, high.clip(min=0), high)
    return Extremes.between(low, high)


def unweighted(tally: Tally, name: str, key: tuple[Hashable, str], extremes: Extremes, bounded: bool) -> Result:
    """The mean of one value an episode, which lies within `extremes` overall."""
    totals, influence = tally.totals[key], tally.influence(key)
    top_share = float(totals.sums.top_share[0])
    unseen, value = top_share / (1 + top_share), totals.normalized
    low, high = float(extremes.low_to_go[0]), float(extremes.high_to_go[0])
    doubt = Doubt(
        tally.stderr(influence),
        tally.logged_ess,
        tally.skewness(influence),
        Shift(unseen * max(value - low, 0.0), unseen * max(high - value, 0.0)),
        bounded=bounded,
    )
    return Result(name, value, influence, doubt, "unbiased")


class Weighted:
    """The estimates that one set of weights gives."""

    def __init__(self, tally: Tally, owner: Hashable, profile: Profile, rewards: Extremes, bounded: bool) -> None:
        self.tally, self.owner, self.profile, self.rewards, self.bounded = tally, owner, profile, rewards, bounded
        self.wpdis = self.per_decision("wpdis", "decision", rewards)
        self._trajectory = "trajectory" if tally.facts.longest > 1 else "decision"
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
        tally, key = self.tally, (self.owner, term)
        influence, totals = tally.influence(key), tally.totals[key]
        shifts = unseen.shifts(totals.sums.mean, extremes)
        doubt = Doubt(tally.stderr(influence), ess, tally.skewness(influence), *shifts, self.bounded)
        return Result(name, totals.normalized, influence, doubt, "consistent")

    def plain(self, name: str, term: str, normalized: Result) -> Result:
        """The unnormalized form of `normalized`. It counts missing mass as earning 0, so it may be off by that too."""
        tally, key = self.tally, (self.owner, term)
        influence, totals = tally.influence(key, plain=True), tally.totals[key]
        missing = normalized.doubt.missing
        if self.profile.unseen.missing is not None:
            lost = dot(self.profile.shortfall[-len(totals.sums.mean) :], totals.sums.mean)
            missing = missing.plus(Shift(max(-lost, 0.0), max(lost, 0.0)))
        doubt = normalized.doubt._replace(
            stderr=tally.stderr(influence), skewness=tally.skewness(influence), missing=missing
        )
        return Result(name, totals.plain, influence, doubt, "unbiased")

    def results(self, settings: Settings) -> dict[str, Result]:
        found = {"wis": self.wis, "wpdis": self.wpdis}
        if settings.allows("is", "pdis"):
            found["is"] = self.plain("is", self._trajectory, self.wis)
            found["pdis"] = self.plain("pdis", "decision", self.wpdis)
        return found

    def best(self) -> Result:
        """`wpdis`, unless `wis` is clearly steadier, as it often is when the reward comes at the end."""
        if not self.profile.alive[-1]:
            return self._filled(self.tally.notes[self.owner, "logged means"].sums)
        steadier = self.wis.doubt.stderr < 0.8 * self.wpdis.doubt.stderr
        if steadier and self.wis.doubt.ess >= ENOUGH_ESS:
            return self.wis._replace(reason="On this log, weighing whole episodes is steadier than weighing steps.")
        return self.wpdis._replace(reason="It is the steadiest that the logged probabilities alone allow.")

    def _filled(self, logged_means: Floats) -> Result:
        """`wpdis`, with the logged mean reward at the steps that have no weight left."""
        alive = self.profile.alive
        mean = np.where(alive, self.tally.totals[self.owner, "decision"].sums.mean, logged_means)
        unlucky, missing = self.profile.unseen.shifts(mean, self.rewards)
        doubt = self.wpdis.doubt._replace(unlucky=unlucky, missing=missing)
        if not alive[0]:
            return self.wpdis._replace(value=math.nan, reason="The target would take none of the logged first actions.")
        reason = f"No weight is left after {alive.sum():,} steps, so the later ones count the logged mean reward."
        return self.wpdis._replace(name="filled wpdis", value=float(mean.sum()), doubt=doubt, reason=reason)
