"""A target's results, with the log's flaws held against them."""

from __future__ import annotations

import math
from typing import NamedTuple

from ope.diagnostics.findings import about_log, about_range, about_unseen
from ope.diagnostics.summary import Diagnostics
from ope.evaluation.candidate import Reading
from ope.evaluation.settings import ESTIMATORS, Settings
from ope.intervals.pairing import Result
from ope.kernel.passes import Statistics
from ope.policies.given import Target
from ope.report import Report
from ope.results import Bias, Finding, Verdict

# The best that any estimate can be, given each finding.
_LIMITS: dict[str, tuple[Bias, Verdict]] = {
    "missing_support": ("biased", "doubtful"),
    "truncated": ("biased", "doubtful"),
    "excess_mass": ("unbiased", "unreliable"),
    "fitted_behavior": ("consistent", "reliable"),
    "miscalibrated": ("biased", "doubtful"),
}
_EXPLAINS = {*_LIMITS, "low_ess", "missing_mass", "no_spread", "clipped", "out_of_range"} - {"fitted_behavior"}


class Evaluation(NamedTuple):
    """One target's results. Those of one run share their `stats`, so any two can be paired by `Result.minus`."""

    results: dict[str, Result]
    best: Result
    behavior: Result
    diagnostics: Diagnostics
    findings: list[Finding]
    stats: Statistics
    settings: Settings
    target: Target

    @property
    def gain(self) -> Result:
        return self.best.minus(self.behavior, self.stats)

    def report(self) -> Report:
        level = self.settings.confidence_level
        clipped = self.results | {"best": self.best} if self.settings.clips else {}
        return Report(
            estimates={name: result.estimate(level) for name, result in self.results.items()},
            best=self.best.estimate(level),
            behavior=self.behavior.estimate(level),
            gain=self.gain.estimate(level),
            diagnostics=self.diagnostics,
            findings=self.findings,
            facts=self.stats.facts,
            settings=self.settings.described(self.target),
            reason=self.best.reason,
            unclipped={name: r.anchor.estimate(level) for name, r in clipped.items() if r.anchor and r.name != "dm"},
        )


def qualified(reading: Reading, behavior: Result, stats: Statistics, settings: Settings, target: Target) -> Evaluation:
    """Hold each flaw that was found against the results that it touches."""
    results, facts = reading.results, stats.facts
    findings = [*reading.findings, *about_log(facts, behavior.uncertainty.bounded)]
    findings += getattr(settings.behavior, "findings", []) if not math.isnan(reading.diagnostics.ess) else []
    for finding in findings:
        if limits := _LIMITS.get(finding.code):
            results = {name: result.at_best(*limits) for name, result in results.items()}
    if facts.censored:
        behavior = behavior.at_best(*_LIMITS["truncated"])
    best = results["best"]
    results = {name: results[name] for name in settings.estimators or ESTIMATORS if name in results}
    values = {name: result.value for name, result in results.items()}
    if outside := about_range(values, facts, settings.gamma, settings.reward_range):
        results |= {name: results[name].at_best(verdict="doubtful") for name in outside[0]}
        best = best.at_best(verdict="doubtful") if best.name in outside[0] else best
        findings.append(outside[1])
    if best.verdict() != "reliable" and not any(finding.code in _EXPLAINS for finding in findings):
        findings.append(about_unseen(reading.diagnostics, best.interval(settings.confidence_level)))
    return Evaluation(results, best, behavior, reading.diagnostics, findings, stats, settings, target)
