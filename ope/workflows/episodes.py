"""A few numbers for each episode, for the questions that sums by step cannot answer."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ope.evaluation.candidate import Logged
from ope.evaluation.evaluation import Evaluation
from ope.evaluation.evaluator import Evaluator
from ope.evaluation.settings import Settings
from ope.kernel.arrays import Floats
from ope.kernel.blocks import Block
from ope.kernel.ratios import Weighing
from ope.kernel.weights import Weights
from ope.policies.given import Target, action_probabilities
from ope.results import Finding, ReliabilityWarning, Verdict

Measure = Callable[[Block, Weighing], NDArray[Any]]
"""One value for each episode of a block."""


class Episodes(NamedTuple):
    """In the log's own order of episodes, part after part."""

    log_weights: Floats  # final and unclipped, without the sample weight; −∞ where the target would not go
    returns: Floats
    sample_weights: Floats  # 1 in a log without them
    clusters: NDArray[np.intp] | None  # 0, 1, 2, ...
    extras: dict[str, NDArray[Any]]

    def shares(self) -> Floats:
        """Each episode's part of the total weight, its sample weight included; all 0 if there is none."""
        weights = Weights.from_logs(self.log_weights[:, None].copy()).scaled[:, 0] * self.sample_weights
        return weights / (float(weights.sum()) or 1.0)

    def by_unit(self, values: Floats) -> Floats:
        """`values` summed over each independent unit: a cluster, or else an episode."""
        return values if self.clusters is None else np.asarray(np.bincount(self.clusters, values), dtype=float)


def weigh_episodes(evaluator: Evaluator, target: Target, **extras: Measure) -> Episodes:
    """One pass over the log. `labels=labels`, say, adds `extras["labels"]`."""
    measures: dict[str, Measure] = {
        "log_weights": lambda block, weighing: weighing.weights(block).final.logs()[:, 0],
        "returns": lambda block, _: block.returns[:, 0],
        **extras,
    }

    def measured(part: Logged) -> list[dict[str, Any]]:
        log, weighing = part.layout.log, weighing_of(part, target)
        blocks = part.layout.map(lambda block: [measure(block, weighing) for measure in measures.values()])
        everyone = np.arange(len(log))
        places = np.empty_like(everyone)
        places[np.concatenate([everyone[block.episodes] for block in part.layout.blocks])] = everyone
        found = dict(zip(measures, (np.concatenate(each)[places] for each in zip(*blocks, strict=True)), strict=True))
        counts = np.ones(len(log)) if log.sample_weights is None else log.sample_weights
        return [found | {"sample_weights": counts, "clusters": log.clusters}]

    parts = evaluator.source.reduce(measured)
    columns = {name: np.concatenate([part[name] for part in parts]) for name in [*measures, "sample_weights"]}
    clusters = _renumbered([part["clusters"] for part in parts])
    return Episodes(
        columns.pop("log_weights"), columns.pop("returns"), columns.pop("sample_weights"), clusters, columns
    )


def weighing_of(part: Logged, target: Target) -> Weighing:
    if part.behavior is None:
        raise ValueError("This needs the logging policy's probabilities: a 'behavior_prob' column, or `behavior`.")
    return Weighing(action_probabilities(part.layout.log.table, target, "target"), part.behavior)


def labels(block: Block, _: Weighing) -> NDArray[Any]:
    return block.labels(np.arange(block.shape[0]))


def unclipped_evaluation(
    logs: Any, target: Target, options: dict[str, Any], estimator: str = "wis"
) -> tuple[Evaluator, Evaluation]:
    """A log opened for a question about its unclipped weights, and what `evaluate` finds wrong with those."""
    for name in ("clip", "clip_ratio", "model", "estimators"):
        if options.get(name) is not None:
            raise ValueError(f"`{name}` does not apply here, where the weights are used as they are: leave it out.")
    evaluator = Evaluator(logs, replace(Settings(**options), estimators=(estimator,)), [target])
    return evaluator, evaluator.run({"target": target})["target"]


def warn_if_unreliable(what: str, verdict: Verdict, findings: list[Finding]) -> None:
    """Called by a public function, so the warning points at that function's caller."""
    if verdict == "unreliable":
        codes = ", ".join(finding.code for finding in findings) or "too little of the target is in the log"
        warnings.warn(f"The {what} is unreliable ({codes}). `ope.evaluate` says more.", ReliabilityWarning, 3)


def _renumbered(clusters: list[NDArray[np.intp]]) -> NDArray[np.intp] | None:
    """Each part numbers its clusters from 0, and no cluster is in two."""
    if clusters[0] is None:
        return None
    firsts = np.cumsum([0, *(codes.max() + 1 for codes in clusters[:-1])])
    return np.concatenate([codes + first for codes, first in zip(clusters, firsts, strict=True)])
