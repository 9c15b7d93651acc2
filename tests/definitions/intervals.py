"""The interval and the verdict of docs/report.md. A pair of shifts is an array: (down, up)."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import stats

from definitions.jackknife import Statistic, mean

VERDICTS = ["unreliable", "doubtful", "reliable"]


def worst(*verdicts):
    return min(verdicts, key=VERDICTS.index)


def fires(errors):
    """Whether so many standard errors make a finding. A log near the border would pin the border, so is refused."""
    assert not 2.9 < errors < 4.1, f"{errors:.2f} standard errors is too close to call: choose another log"
    return errors > 3.5


@dataclass(frozen=True)
class Estimate:
    """Its interval also holds that of the estimate that it `covers`. A `given` verdict replaces the rule's."""

    statistic: Statistic
    ess: float
    chance: np.ndarray = field(default_factory=lambda: np.zeros(2))
    missing: np.ndarray = field(default_factory=lambda: np.zeros(2))
    covers: "Estimate | None" = None
    given: str | None = None
    skewed: bool = True

    @property
    def value(self):
        return self.statistic.value

    @property
    def stderr(self):
        return self.statistic.stderr

    def but(self, **changes):
        return replace(self, **changes)

    def at_best(self, verdict):
        return self.but(given=worst(self.verdict, verdict))

    def interval(self, level):
        t = stats.t.ppf((1 + level) / 2, max(self.ess - 1, 4))
        # As in Wilson's interval, the variance is taken at the end: x² = t² (1 + skewness × x), in standard errors.
        roots = np.sort(np.roots([1, -(t**2) * self.statistic.skewness * self.skewed, -(t**2)]))
        sampling = self.stderr * np.maximum(np.abs(roots), t)
        chance = self.chance * (np.log(2 / (1 - level)) if self.stderr < 1e-12 else 1)
        down, up = self.missing + np.sqrt(sampling**2 + chance**2)
        low, high = self.covers.interval(level) if self.covers else (np.inf, -np.inf)
        return min(low, self.value - down), max(high, self.value + up)

    @property
    def verdict(self):
        margin = 1.96 * self.stderr
        enough, settled = self.ess > 30 - 1e-8, max(self.missing + self.chance / 2) <= margin
        hopeless = self.ess < 10 - 1e-8 or max(self.missing) > 3 * margin
        rule = "unreliable" if hopeless else VERDICTS[int(enough) + int(settled)]
        return worst(self.given or rule, self.covers.verdict if self.covers else "reliable")


def of_mean(log, term, values, lowest, highest):
    """An unweighted mean. One more episode would hold m / (1 + m) of it, and could have either extreme."""
    statistic, m = mean(log, term, values), log.logged_share.max()
    chance = m / (1 + m) * np.array([statistic.value - lowest, highest - statistic.value])
    return Estimate(statistic, 1 / np.sum(log.by_unit(log.logged_share) ** 2), chance)


def difference(ours, theirs):
    """Paired by unit. What is unseen does not cancel: ours falls if it falls, or if theirs rises."""
    return Estimate(
        ours.statistic - theirs.statistic,
        min(ours.ess, theirs.ess),
        np.maximum(ours.chance, theirs.chance[::-1]),
        ours.missing + theirs.missing[::-1],
        difference(ours.covers or ours, theirs.covers or theirs) if ours.covers or theirs.covers else None,
        worst(ours.verdict, theirs.verdict),
    )


def traded(estimate, sound):
    """A clipped or smoothed estimate covers the `sound` one, and is reliable only within two of its errors."""
    near = abs(estimate.value - sound.value) <= 2 * sound.stderr
    return estimate.but(covers=sound, missing=np.zeros(2)).at_best("reliable" if near else "doubtful")
