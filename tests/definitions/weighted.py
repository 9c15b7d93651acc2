"""The estimates that importance weights give, with or without a model's values to correct."""

import numpy as np

from definitions.episodes import following, over
from definitions.intervals import Estimate, fires, of_mean
from definitions.jackknife import mean, normalized, shares
from definitions.unseen import extreme_episodes, shifts


class Weighted:
    """`unsupported` is the mass proved absent by each step."""

    def __init__(self, log, clip=None, clip_ratio=None, reward_range=None, unsupported=0.0):
        self.log, self.clip = log, clip or np.inf
        self.ratio = np.where(log.live, np.minimum(log.ratio, clip_ratio or np.inf), 1)
        self.w = np.minimum(self.ratio.cumprod(axis=1), self.clip)
        self.possible = extreme_episodes(log, reward_range)
        self.share = share = shares(log, self.w)
        self.alive, self.mean_weight = share.any(axis=0), log.logged_share @ self.w

        # Clusters are counted exactly at the last step. Earlier steps get the effect that they have on average.
        logged = log.logged_share
        self.inverse_ess = (share**2).sum(axis=0) + np.sum(log.by_unit(logged) ** 2) - np.sum(logged**2)
        self.inverse_ess[-1] = np.sum(log.by_unit(share[:, -1]) ** 2)
        self.ess = over(self.alive, np.minimum(self.inverse_ess, 1))
        variance = ((share - logged[:, None]) ** 2).sum(axis=0)
        by_cluster = max(over(np.sum(log.by_unit(share[:, -1] - logged) ** 2), variance[-1]), 1)
        self.weight_error = self.mean_weight * np.sqrt(variance * by_cluster)

        # A shortfall counts from 2.5 standard errors, and in full from 3.75. Clipped weights are meant to fall short.
        lacking = 1 - self.mean_weight
        counted = np.minimum(3.75 / (3.75 - 2.5) * (lacking - 2.5 * self.weight_error), lacking)
        self.shortfall = np.maximum(counted, 0) * (not (clip or clip_ratio))
        self.unsupported = np.max(unsupported)
        self.missing = np.maximum.accumulate(np.maximum(self.shortfall, unsupported))
        m = share.max(axis=0)
        self.unseen = np.maximum.accumulate(np.maximum(m / (1 + m), self.missing))

    def by_step(self, values):
        return (self.share * values).sum(axis=0)

    def per_decision(self, term, values, possible):
        stakes = np.ptp(possible, axis=0)
        ess = stakes.sum() / np.sum(stakes / np.maximum(self.ess, 1)) if stakes.any() else self.ess[-1]
        unseen = shifts(self.unseen, self.missing, self.by_step(values), possible)
        return Estimate(normalized(self.log, term, self.w, values), ess, *unseen)

    def per_episode(self, term, final):
        """As for steps, but all that is ever unseen is unseen from the start."""
        log = self.log
        statistic = normalized(log, term, final[:, None], log.returns[:, None])
        share, missing = (np.full(log.steps, each[-1]) for each in (self.unseen, self.missing))
        means = statistic.value * (np.arange(log.steps) == 0)
        return Estimate(statistic, self.ess[-1], *shifts(share, missing, means, self.possible))

    def plain(self, term, totals, self_normalized, lost):
        """An unnormalized estimate gives the weight that is lacking 0, where it would have earned `lost`."""
        missing = self_normalized.missing + np.maximum([-lost, lost], 0)
        return self_normalized.but(statistic=mean(self.log, term, totals), missing=missing)

    def estimates(self):
        log, w = self.log, self.w
        wis, wpdis = self.per_episode("wis", w[:, -1]), self.per_decision("wpdis", log.earned, self.possible)
        is_ = self.plain("is", w[:, -1] * log.returns, wis, self.shortfall[-1] * wis.value)
        pdis = self.plain("pdis", (w * log.earned).sum(axis=1), wpdis, self.shortfall @ self.by_step(log.earned))
        best = wis if wis.ess >= 30 and wis.stderr < 0.8 * wpdis.stderr else wpdis
        if not self.alive[-1]:
            means = np.where(self.alive, self.by_step(log.earned), log.logged_share @ log.earned)
            unseen = shifts(self.unseen, self.missing, means, self.possible)
            best = Estimate(wpdis.statistic.at(means.sum()), wpdis.ess, *unseen)
        return {"is": is_, "pdis": pdis, "wis": wis, "wpdis": wpdis, "best": best}

    def behavior(self):
        returns = self.possible.sum(axis=1)
        return of_mean(self.log, "behavior", self.log.returns, returns.min(), returns.max())

    def lacks_mass(self):
        errors = (0.99 - self.mean_weight) / np.maximum(self.weight_error, 1e-300)
        return self.unsupported > 0 or fires(errors.max())

    def doubly_robust(self, q, v):
        """The mean of V[0], plus `pdis` or `wpdis` of the residuals."""
        delta, start = residuals(self.log, q, v), first_value(self.log, v).statistic
        wdr = self.per_decision("wdr", delta, delta)
        if self.missing.any() and self.lacks_mass():
            wdr = wdr.but(missing=np.maximum(wdr.missing, self.estimates()["wpdis"].missing))
        dr = self.plain("dr", (self.w * delta).sum(axis=1), wdr, self.shortfall @ self.by_step(delta))
        return {"dr": dr.but(statistic=start + dr.statistic), "wdr": wdr.but(statistic=start + wdr.statistic)}


def residuals(log, q, v):
    """γᵗ (r + γ V[t + 1] − Q[t]), for values that are 0 after an episode's end."""
    return log.discount * (log.reward + log.gamma * following(v) - q)


def first_value(log, v):
    return of_mean(log, "start", v[:, 0], v[:, 0].min(), v[:, 0].max())


def unsupported_by_step(log, target, behavior):
    """The target's chance of having taken an action that is never logged, by each step."""
    off = log.dense((target * (behavior == 0)).sum(axis=1)[log.rows.obs])
    before = shares(log, np.column_stack([np.ones(log.n), log.ratio.cumprod(axis=1)[:, :-1]]))
    return 1 - np.cumprod(1 - (before * off).sum(axis=0))
