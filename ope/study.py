"""A log that is checked and indexed once, to evaluate any number of targets on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ope.blocks import Layout
from ope.candidate import Candidate, Logged, Reading
from ope.diagnostics.findings import about_log, about_range
from ope.diagnostics.summary import Diagnostics
from ope.engines import open_log
from ope.estimate import Finding
from ope.estimators.assisted import Assistant
from ope.estimators.importance import possible_rewards, unweighted
from ope.estimators.result import Result
from ope.passes import LOGGED, Part, Tally
from ope.report import Report
from ope.settings import ESTIMATORS, Settings
from ope.targets import Target, action_probabilities, as_policy
from ope_datasets.checks import Log
from ope_datasets.schema import ROLES, VECTOR_ROLES
from ope_datasets.table import Rule


class Analysis(NamedTuple):
    """One target's results. Those of one `Study.run` share a `tally`, so any two can be paired by `Result.minus`."""

    results: dict[str, Result]
    best: Result
    behavior: Result
    diagnostics: Diagnostics
    findings: list[Finding]
    tally: Tally
    settings: Settings

    @property
    def gain(self) -> Result:
        return self.best.minus(self.behavior, self.tally)

    def report(self) -> Report:
        level, shown = self.settings.confidence_level, self.results | {"best": self.best}
        return Report(
            estimates={name: result.estimate(level) for name, result in self.results.items()},
            best=self.best.estimate(level),
            behavior=self.behavior.estimate(level),
            gain=self.gain.estimate(level),
            diagnostics=self.diagnostics,
            findings=self.findings,
            facts=self.tally.facts,
            settings=self.settings.described(),
            reason=self.best.reason,
            unclipped={name: r.anchor.estimate(level) for name, r in shown.items() if r.anchor and self.settings.clips},
        )


class Study:
    """`targets` says which columns to read from a file, if not all that a policy could need; `keep` names others."""

    def __init__(
        self, logs: Any, settings: Settings, targets: Iterable[Target] | None = None, keep: Iterable[str] = ()
    ) -> None:
        self.settings = settings
        parts, self.roles = open_log(logs, settings.columns, settings.horizon, {*_needed(settings, targets), *keep})
        known = settings.behavior is not None or "behavior_prob" in self.roles or "behavior_logprob" in self.roles
        self.has_weights = known or not (settings.allows("dm") and not settings.asks_for(*set(ESTIMATORS) - {"dm"}))
        self.source = parts.map(partial(_prepare, settings, self.has_weights))

    def run(self, targets: Mapping[str, Target]) -> dict[str, Analysis]:
        """Evaluate all the targets in the same two passes."""
        candidates = [self._candidate(name, target) for name, target in targets.items()]
        parts = self.source.map(lambda part: Part(part.layout, [each.filler(part) for each in candidates]))
        with np.errstate(over="ignore", invalid="ignore"):  # plain estimates may overflow, and then say so
            tally = Tally(parts, lambda facts: [column for each in candidates for column in each.columns(facts)])
            rewards = possible_rewards(tally, self.settings)
            bounded = tally.facts.units > 1 and (self.settings.reward_range is not None or rewards.spread)
            behavior = unweighted(tally, "behavior", LOGGED, rewards, bounded)
            return {
                name: self._qualified(candidate.read(tally, rewards, bounded), behavior, tally)
                for name, candidate in zip(targets, candidates, strict=True)
            }

    def _candidate(self, name: str, target: Target) -> Candidate:
        assistant = Assistant(name) if "q_value" in self.roles else None
        return Candidate(name, target, self.settings, self.source if self.has_weights else None, assistant)

    def _qualified(self, reading: Reading, behavior: Result, tally: Tally) -> Analysis:
        """Hold each flaw that was found against the results that it touches."""
        results, settings, facts = reading.results, self.settings, tally.facts
        findings = [*reading.findings, *about_log(facts, behavior.doubt.bounded)]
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
        return Analysis(results, best, behavior, reading.diagnostics, findings, tally, settings)


_LIMITS: dict[str, Any] = {
    "missing_support": ("biased", "doubtful"),
    "truncated": ("biased", "doubtful"),
    "excess_mass": ("unbiased", "unreliable"),
}


def _needed(settings: Settings, targets: Iterable[Target] | None) -> set[str]:
    if targets is None:
        return set(ROLES)
    given = [*targets, settings.behavior]
    needed = set(ROLES) | {name for name in given if isinstance(name, str)}
    if all(target is not None for target in given[:-1]):
        needed -= {"target_prob", "target_logprob"} - {name for name in given if isinstance(name, str)}
    return needed if any(as_policy(policy) is not None for policy in given) else needed - set(VECTOR_ROLES)


def _prepare(settings: Settings, has_weights: bool, log: Log) -> Logged:
    if settings.reward_range is not None:
        low, high = settings.reward_range
        slack = 1e-6 * max(abs(low), abs(high))
        remedy = f"That is outside reward_range={settings.reward_range}, which bounds the reward of one step: widen it."
        log.table.numbers("reward", rule=Rule(low - slack, high + slack, remedy))
    behavior = action_probabilities(log.table, settings.behavior, "behavior") if has_weights else None
    return Logged(Layout(log, settings.gamma), behavior)
