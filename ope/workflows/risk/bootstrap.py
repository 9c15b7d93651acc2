"""The percentile bootstrap (Efron, 1979), for those who must report one."""

from __future__ import annotations

import math
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ope.evaluation.candidate import Logged
from ope.evaluation.settings import IMPORTANCE
from ope.kernel.arrays import LOG_ZERO, Floats
from ope.kernel.blocks import Block
from ope.policies.given import Target
from ope.results import Estimate
from ope.workflows.episodes import (
    Episodes,
    labels,
    unclipped_evaluation,
    warn_if_unreliable,
    weigh_episodes,
    weighing_of,
)
from ope_datasets.log.labels import keys

_CELLS = 1 << 22  # resamples × episodes drawn at a time
_MOST_RESAMPLES = 1_000_000


class _Slab(NamedTuple):
    """A block's episodes, with the weights w and the products w × value, each over exp(`log_peak`) of its step."""

    episodes: NDArray[np.intp]
    weights: Floats
    earned: Floats
    log_peak: Floats


def bootstrap(
    logs: Any, target: Target = None, *, estimator: str = "wpdis", resamples: int = 2000, **options: Any
) -> Estimate:
    """An estimate with the standard error and interval of a bootstrap over episodes, or over clusters if there are any.

    The weights are normalized anew in every resample. No resample holds an episode that the log lacks, so when the
    weights explode this interval is narrow and wrong where that of `ope.evaluate` is not. It therefore keeps that
    estimate's `verdict` and `bias`, and is widened by any mass that the log is known to lack.

    Args:
        logs: As for `ope.evaluate`. Two numbers for each row are held in memory.
        target: Likewise.
        estimator: One of `is`, `pdis`, `wis` and `wpdis`.
        resamples: How many to draw.
        options: Those of `ope.evaluate`, apart from clipping and models. `rng` seeds the resamples.
    """
    if estimator not in IMPORTANCE:
        raise ValueError(f"`estimator` must be one of {', '.join(IMPORTANCE)}, not {estimator!r}.")
    if not (isinstance(resamples, Integral) and 100 <= resamples <= _MOST_RESAMPLES):
        raise ValueError(f"`resamples` must be a whole number from 100 to {_MOST_RESAMPLES:,}, not {resamples!r}.")
    evaluator, evaluation = unclipped_evaluation(logs, target, options, estimator)
    result, level = evaluation.results[estimator], evaluator.settings.confidence_level
    estimate = result.estimate(level)
    warn_if_unreliable("bootstrap", estimate.verdict, evaluation.findings)
    if not math.isfinite(estimate.high - estimate.low):
        return estimate

    episodes = weigh_episodes(evaluator, target, labels=labels)
    slabs = _joined(evaluator.source.reduce(lambda part: [_slabs(part, target, per_decision="pd" in estimator)]))
    units, rng = _units(episodes), np.random.default_rng(evaluator.settings.rng)
    batch = max(_CELLS // max(len(units), evaluation.stats.facts.longest), 1)
    draws = (_draw(units, min(batch, resamples - done), rng) for done in range(0, resamples, batch))
    values = np.concatenate([_estimates(estimator, slabs, counts, episodes.sample_weights) for counts in draws])

    # A resample with no estimate could have had any: it counts against both ends.
    defined, tail, missing = np.isfinite(values), (1 - level) / 2, result.uncertainty.missing
    low = float(np.quantile(np.where(defined, values, -np.inf), tail, method="lower"))
    high = float(np.quantile(np.where(defined, values, np.inf), 1 - tail, method="higher"))
    if math.isclose(low, high):  # resamples that all agree say nothing of the error
        return estimate
    return replace(estimate, stderr=float(values[defined].std(ddof=1)), low=low - missing.down, high=high + missing.up)


def _slabs(part: Logged, target: Target, *, per_decision: bool) -> list[_Slab]:
    weighing, everyone = weighing_of(part, target), np.arange(len(part.layout.log))

    def slab(block: Block) -> _Slab:
        weights = block.counted(weighing.weights(block))
        (scaled, log_peak), values = (weights, block.earned) if per_decision else (weights.final, block.returns)
        return _Slab(everyone[block.episodes], scaled, scaled * values, log_peak)

    return part.layout.map(slab)


def _joined(parts: list[list[_Slab]]) -> list[_Slab]:
    """The slabs of all the parts, with their episodes numbered through."""
    slabs, first = [], 0
    for part in parts:
        slabs += [slab._replace(episodes=slab.episodes + first) for slab in part]
        first += sum(len(slab.episodes) for slab in part)
    return slabs


def _units(episodes: Episodes) -> NDArray[np.intp]:
    """Each episode's unit, numbered in the order of the labels' keys so that the order of the rows changes nothing."""
    places = np.argsort(np.argsort(keys(pd.Series(episodes.extras["labels"])), kind="stable"))
    if episodes.clusters is None:
        return places
    firsts = np.full(episodes.clusters.max() + 1, len(places))
    np.minimum.at(firsts, episodes.clusters, places)
    return np.argsort(np.argsort(firsts))[episodes.clusters]


def _draw(units: NDArray[np.intp], resamples: int, rng: np.random.Generator) -> Floats:
    """How often each episode is drawn, in each resample."""
    size = int(units.max()) + 1
    counts = np.empty((resamples, len(units)))
    for row in counts:
        row[:] = np.bincount(rng.integers(size, size=size), minlength=size)[units]
    return counts


def _estimates(estimator: str, slabs: list[_Slab], counts: Floats, sample_weights: Floats) -> Floats:
    """The estimate in each resample. An ended episode keeps its last weight in every later normalizer."""
    steps = max(len(slab.log_peak) for slab in slabs)
    peaks = [np.pad(slab.log_peak, (0, steps - len(slab.log_peak)), "edge") for slab in slabs]
    log_peak = np.max(peaks, axis=0, initial=LOG_ZERO)
    earned, total = np.zeros((2, len(counts), steps))
    for slab, peak in zip(slabs, peaks, strict=True):
        drawn, scale, last = counts.take(slab.episodes, axis=1), np.exp(peak - log_peak), len(slab.log_peak)
        earned[:, :last] += drawn @ slab.earned * scale[:last]
        total += np.pad(drawn @ slab.weights, ((0, 0), (0, steps - last)), "edge") * scale
    if estimator in ("is", "pdis"):
        return np.asarray(earned @ np.exp(log_peak) / (counts @ sample_weights))
    without_weight = np.full_like(total, np.nan if estimator == "wis" else 0.0)
    return np.asarray(np.divide(earned, total, out=without_weight, where=total > 0).sum(axis=1))
