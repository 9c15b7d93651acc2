"""A log that is checked and indexed once, to evaluate any number of targets on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from ope.engines import open_log
from ope.estimators.assisted import Assistant
from ope.estimators.importance import possible_rewards, unweighted
from ope.evaluation.candidate import Candidate, Logged
from ope.evaluation.evaluation import Evaluation, qualified
from ope.evaluation.model_choice import Modeller
from ope.evaluation.settings import Settings
from ope.kernel.blocks import Layout
from ope.kernel.passes import LOGGED, Part, Statistics
from ope.policies.given import Target, action_probabilities, as_policy, check_features, has_density
from ope_datasets.log.checks import Log
from ope_datasets.log.schema import ROLES, SPACES, VECTOR_ROLES
from ope_datasets.log.table import Rule

_WASTEFUL = 0.2  # an ESS below this share of the log is worth a fitted model's time


class Evaluator:
    """`targets` says which columns to read from a file, if not all that a policy could need; `keep` names others."""

    def __init__(
        self, logs: Any, settings: Settings, targets: Iterable[Target] | None = None, keep: Iterable[str] = ()
    ) -> None:
        self.settings = settings
        for policy in (*(targets or ()), settings.behavior):
            check_features(policy, settings.columns)
        wanted = {*_needed(settings, targets), *keep}
        parts, self.roles = open_log(logs, settings.columns, settings.horizon, wanted)
        self._may_lack_weights = set(settings.estimators or ()) <= {"dm", "auto"}
        known = settings.behavior is not None or "behavior_prob" in self.roles or "behavior_logprob" in self.roles
        self._has_weights = known or not self._may_lack_weights
        self.source = parts.map(partial(_prepare, settings, self._has_weights))
        self._modeller = Modeller(self.source.map(attrgetter("layout")), self.roles, settings)

    def run(self, targets: Mapping[str, Target], *, eager: bool = False) -> dict[str, Evaluation]:
        """Evaluate all the targets in the same two passes.

        The passes are run again if a model turns out to need more memory or, if `eager`, to be needed at all.
        """
        candidates = {name: self._candidate(name, target) for name, target in targets.items()}
        evaluations = self._analyse(candidates)
        better = {name: self._better(candidates[name], evaluation, eager) for name, evaluation in evaluations.items()}
        for name, assistant in better.items():
            candidates[name].assistant = assistant or candidates[name].assistant
        return self._analyse(candidates) if any(better.values()) else evaluations

    def _candidate(self, name: str, target: Target) -> Candidate:
        """Without behavior probabilities, or for a target with no density, a model may serve alone."""
        settings = self.settings
        check_features(target, settings.columns)
        modelled = self._may_lack_weights and (settings.model is not None or settings.estimators is not None)
        weighs = self._has_weights and not (modelled and not has_density(target))
        assistant = self._modeller.assistant(name, target, eager=not weighs)
        if not (self._has_weights or assistant):
            self.source.reduce(_refuse_without_behavior)
        return Candidate(name, target, settings, self.source if weighs or not assistant else None, assistant)

    def _better(self, candidate: Candidate, evaluation: Evaluation, eager: bool) -> Assistant | None:
        if candidate.assistant:
            return candidate.assistant.refined(evaluation.stats)
        wasteful = evaluation.diagnostics.ess < _WASTEFUL * evaluation.stats.facts.units
        return self._modeller.assistant(candidate.name, candidate.target, eager=True) if eager and wasteful else None

    def _analyse(self, by_name: dict[str, Candidate]) -> dict[str, Evaluation]:
        candidates = list(by_name.values())
        effort = sum(8 if each.assistant else 1 for each in candidates)
        parts = self.source.map(lambda part: Part(part.layout, [each.filler(part) for each in candidates], effort))
        with np.errstate(over="ignore", invalid="ignore"):  # plain estimates may overflow, and then say so
            stats = Statistics(parts, lambda facts: [column for each in candidates for column in each.columns(facts)])
            rewards = possible_rewards(stats, self.settings)
            bounded = stats.facts.units > 1 and (self.settings.reward_range is not None or rewards.spread)
            behavior = unweighted(stats, "behavior", LOGGED, rewards, bounded)
            return {
                name: qualified(
                    candidate.read(stats, rewards, bounded), behavior, stats, self.settings, candidate.target
                )
                for name, candidate in by_name.items()
            }


def _refuse_without_behavior(part: Logged) -> None:
    raise part.layout.log.table.missing("behavior_prob")


def _needed(settings: Settings, targets: Iterable[Target] | None) -> set[str]:
    if targets is None:
        return set(ROLES)
    given = [*targets, settings.behavior]
    needed = set(ROLES) | {name for name in given if isinstance(name, str)}
    if all(target is not None for target in given[:-1]):
        needed -= {"target_prob", "target_logprob"} - {name for name in given if isinstance(name, str)}
    return needed if any(as_policy(policy) is not None for policy in given) else needed - {*VECTOR_ROLES, *SPACES}


def _prepare(settings: Settings, has_weights: bool, log: Log) -> Logged:
    if settings.reward_range is not None:
        low, high = settings.reward_range
        slack = 1e-6 * max(abs(low), abs(high))
        remedy = f"That is outside reward_range={settings.reward_range}, which bounds the reward of one step: widen it."
        log.table.numbers("reward", rule=Rule(low - slack, high + slack, remedy))
    behavior = action_probabilities(log.table, settings.behavior, "behavior") if has_weights else None
    return Logged(Layout(log, settings.gamma), behavior)
