"""The two passes over a log: first each term's sums, then the cross-products of the episodes' influences."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ope.kernel.arrays import Floats, dot
from ope.kernel.blocks import Block, Layout
from ope.kernel.facts import Facts
from ope.kernel.influences import Term, Totals
from ope.kernel.merging import Source, merge_all
from ope.kernel.sums import Extremes, StepSums

Key = tuple[Hashable, str]
"""Whose term it is, and which."""

Column = tuple[Key, bool]
"""A term, and whether the influence meant is that on its plain estimate rather than its normalized one."""

LOGGED: Key = (None, "logged")
Result = TypeVar("Result")


@dataclass
class Workings:
    """A block's workings. A note is any further summary, to be made once the first pass is tallied."""

    terms: dict[Key, Term] = field(default_factory=dict)
    extremes: dict[Key, Extremes] = field(default_factory=dict)
    notes: dict[Key, Callable[[Statistics], Any]] = field(default_factory=dict)


class Part:
    """One part of a log. A block's workings are made when first needed, to be summed while still in cache."""

    def __init__(self, layout: Layout, fillers: list[Callable[[Block, Workings], None]], effort: int) -> None:
        self.layout, self._fillers, self._effort = layout, fillers, effort
        self._filled: dict[Block, Workings] = {}

    def map(self, function: Callable[[Block, Workings], Result]) -> list[Result]:
        def apply(block: Block) -> Result:
            with np.errstate(over="ignore", invalid="ignore"):  # plain estimates may overflow, and then say so
                return function(block, self._workings(block))

        return self.layout.map(apply, self._effort)

    def _workings(self, block: Block) -> Workings:
        if block not in self._filled:
            workings = Workings({LOGGED: Term(block.logged, block.returns)})
            for fill in self._fillers:
                fill(block, workings)
            self._filled[block] = workings
        return self._filled[block]


class Moments(NamedTuple):
    """Sums over independent units (episodes, or clusters) of the influences on every term."""

    products: Floats
    cubes: Floats

    @classmethod
    def of(cls, influences: list[Floats]) -> Moments:
        cubes = np.array([dot(row * row, row) for row in influences])
        if len(influences) > 8 or len(influences[0]) < 4096:
            stacked = np.array(influences)
            return cls(stacked @ stacked.T, cubes)
        products = np.empty((len(influences),) * 2)  # over a few long rows, a BLAS takes several times longer
        for i, j in combinations_with_replacement(range(len(influences)), 2):
            products[i, j] = products[j, i] = dot(influences[i], influences[j])
        return cls(products, cubes)

    def merge(self, other: Moments) -> Moments:
        return Moments(self.products + other.products, self.cubes + other.cubes)


class Statistics:
    """All that the passes learn. An estimate's influence is a mix of the terms': a vector, built from `influence`."""

    def __init__(self, source: Source[Part], wanted: Callable[[Facts], list[Column]]) -> None:
        self.facts: Facts
        self.facts, sums, extremes = source.reduce(_first_pass)
        self.extremes: dict[Key, Extremes] = extremes
        self.log_episodes = float(sums[LOGGED].log_total[0])
        self.totals = {key: Totals(value, self.log_episodes, self.facts.shortest) for key, value in sums.items()}
        self._columns = [(LOGGED, False), *wanted(self.facts)]
        self.notes: dict[Key, Any]
        self.by_cluster: dict[Key, Floats]  # of the clusters' final shares: Σ share², and Σ (share − logged share)²
        self._moments, self.notes, self.by_cluster = source.reduce(self._second_pass)
        self.logged_ess = 1 / float((self.by_cluster[LOGGED] if self.by_cluster else sums[LOGGED].concentration)[0])

    def influence(self, key: Key, *, plain: bool = False) -> Floats:
        mix = np.zeros(len(self._columns))
        mix[self._columns.index((key, plain))] = 1.0
        return mix

    def covariance(self, mixes: Floats) -> Floats:
        """Of several estimates, given a row of influence for each."""
        used = mixes.any(axis=0)  # a term that overflowed must not spoil the others
        mixes, units = mixes[:, used], self.facts.units
        return np.asarray(mixes @ self._moments.products[used][:, used] @ mixes.T * ((units - 1) / units))

    def stderr(self, mix: Floats) -> float:
        variance = float(self.covariance(mix[None])[0, 0])
        return max(variance, 0.0) ** 0.5 if self.facts.units > 1 and variance < np.inf else np.inf

    def skewness(self, mix: Floats) -> float:
        """Of an estimate's sampling distribution, from that of its terms taken one at a time."""
        used = mix.nonzero()[0]
        variance = float(mix[used] ** 2 @ self._moments.products[used, used])
        return float(mix[used] ** 3 @ self._moments.cubes[used]) / variance**1.5 if 1e-200 < variance < 1e200 else 0.0

    def _second_pass(self, part: Part) -> tuple[Moments, dict[Key, Any], dict[Key, Floats]]:
        clustered = part.layout.log.clusters is not None

        def summarize(block: Block, workings: Workings) -> tuple[Any, dict[Key, Any]]:
            influences = [self._influence(*column, block, workings) for column in self._columns]
            notes = {key: note(self) for key, note in workings.notes.items()}
            return ([(block, workings, influences)] if clustered else Moments.of(influences)), notes

        found, notes = merge_all(part.map(summarize))
        moments, concentration = self._by_cluster(part.layout, found) if clustered else (found, {})
        return moments, notes, concentration

    def _influence(self, key: Key, plain: bool, block: Block, workings: Workings) -> Floats:
        totals = self.totals[key]
        return (totals.plain_influence if plain else totals.influence)(workings.terms[key], block)

    def _by_cluster(
        self, layout: Layout, found: list[tuple[Block, Workings, list[Floats]]]
    ) -> tuple[Moments, dict[Key, Floats]]:
        """Sum each cluster's influences before squaring, and its shares of the final weight likewise."""
        assert layout.log.clusters is not None
        clusters = np.concatenate([layout.log.clusters[block.episodes] for block, _, _ in found])

        def shares(key: Key) -> Floats:
            log_total = self.totals[key].sums.log_total[-1]
            finals = (workings.terms[key].weights.final for _, workings, _ in found)
            return np.concatenate([w[:, 0] * np.exp(min(log_peak[0] - log_total, 0.0)) for w, log_peak in finals])

        # Leaving out a whole cluster takes away its share of the log, where each influence allowed for one episode's.
        logged = shares(LOGGED)
        sizes = np.bincount(clusters, logged)
        leverage = (1 - logged) / np.maximum(1 - sizes, 1e-3)[clusters]
        influences = np.concatenate([influences for _, _, influences in found], axis=1) * leverage
        held = {key: np.bincount(clusters, shares(key)) for key in self.totals if key[1] in ("logged", "decision")}
        concentration = {key: np.square([share, share - sizes]).sum(axis=1) for key, share in held.items()}
        return Moments.of([np.bincount(clusters, row).astype(float) for row in influences]), concentration


def _first_pass(part: Part) -> tuple[Facts, dict[Key, StepSums], dict[Key, Extremes]]:
    def summarize(block: Block, workings: Workings) -> tuple[dict[Key, StepSums], dict[Key, Extremes]]:
        distinct = {id(term): term for term in workings.terms.values()}
        sums = {at: StepSums.of(term.weights, term.values, block.sample_weights) for at, term in distinct.items()}
        return {key: sums[id(term)] for key, term in workings.terms.items()}, {
            LOGGED: block.extremes
        } | workings.extremes

    return Facts.of(part.layout), *merge_all(part.map(summarize))
