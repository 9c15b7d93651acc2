"""One target's part in an evaluation: the terms that it adds to each block, and the results that it reads back."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ope.diagnostics.findings import about_weights, tail_shape
from ope.diagnostics.heaviest import Largest
from ope.diagnostics.profile import Profile
from ope.diagnostics.summary import Diagnostics, diagnose, take_notes, unsupported_by_step
from ope.estimators import importance
from ope.estimators.assisted import Assistant
from ope.estimators.clipping import Smoothing, automatic_cap
from ope.evaluation.settings import Settings
from ope.intervals.pairing import Result
from ope.kernel.arrays import Floats
from ope.kernel.blocks import Block, Layout
from ope.kernel.facts import Facts
from ope.kernel.influences import Term
from ope.kernel.merging import Source, merge_all
from ope.kernel.passes import Column, Statistics, Workings
from ope.kernel.ratios import Weighing
from ope.kernel.sums import Extremes
from ope.kernel.weights import Weights
from ope.policies.given import Target, action_probabilities, unsupported
from ope.results import Finding
from ope_datasets.log.checks import Probabilities


class Logged(NamedTuple):
    """One part of a log, with what is the same for every target. Without `behavior` only a model can serve."""

    layout: Layout
    behavior: Probabilities | None


class Reading(NamedTuple):
    """A target's results by name, "best" among them, before the log's own flaws are held against them."""

    results: dict[str, Result]
    diagnostics: Diagnostics
    findings: list[Finding]


class Candidate:
    """Its unclipped terms are filed under `name`, and with clipping a second set under (`name`, "clipped")."""

    def __init__(
        self,
        name: Hashable,
        target: Target,
        settings: Settings,
        source: Source[Logged] | None,
        assistant: Assistant | None,
    ) -> None:
        """`source` is None if the log gives no weights."""
        self.name, self.target, self.settings, self.assistant = name, target, settings, assistant
        self.owners: list[Hashable] = [] if source is None else [name, (name, "clipped")][: 1 + settings.clips]
        self.clip = None if isinstance(settings.clip, str) else settings.clip
        self.smoothing = None
        if source is not None and settings.clip == "auto":
            self.clip = automatic_cap(self._largest(source, lambda weights: weights.logs().max(axis=1)))
        if source is not None and settings.asks_for("psis"):
            self.smoothing = Smoothing.of(self._largest(source, lambda weights: weights.final.logs()[:, 0]).ascending())

    def weighing(self, part: Logged) -> Weighing:
        assert part.behavior is not None
        return Weighing(action_probabilities(part.layout.log.table, self.target, "target"), part.behavior)

    def _largest(self, source: Source[Logged], pick: Callable[[Weights], Floats]) -> Largest:
        episodes = source.reduce(lambda part: len(part.layout.log))

        def largest(part: Logged) -> Largest:
            weighing = self.weighing(part)
            return merge_all(part.layout.map(lambda block: Largest.of(pick(weighing.weights(block)), episodes)))

        return source.reduce(largest)

    def filler(self, part: Logged) -> Callable[[Block, Workings], None]:
        """Call the policies on a part, here and not in a thread, and return what adds the terms of each block."""
        weighings, off_support = {}, None
        if self.owners:
            raw = self.weighing(part)
            clipped = raw._replace(clip=self.clip, clip_ratio=self.settings.clip_ratio)
            weighings = dict(zip(self.owners, (raw, clipped), strict=False))
            off_support = unsupported(part.layout.log.table, (self.target, self.settings.behavior), *raw[:2])
        spaces = {owner: part.layout.space() for owner in weighings}
        assist = self.assistant.filler(part.layout) if self.assistant else None

        def fill(block: Block, workings: Workings) -> None:
            for owner, weighing in weighings.items():
                weights = weighing.weights(block, spaces[owner])
                importance.add_terms(workings, block, owner, block.counted(weights))
                if owner == self.name:
                    take_notes(workings, block, (owner, "decision"), weights, off_support)
                else:
                    workings.notes[owner, "rows"] = lambda _: clipped.clipped_rows(block)
                if self.smoothing:
                    smoothed = weighing.capped(self.smoothing.apply(weights.final))
                    workings.terms[owner, "smoothed"] = Term(block.counted(smoothed), block.returns)
            if assist:
                assist(block, workings, weighings)

        return fill

    def columns(self, facts: Facts) -> list[Column]:
        wanted = [column for owner in self.owners for column in importance.columns(owner, facts, self.settings)]
        wanted += [((owner, "smoothed"), False) for owner in self.owners if self.smoothing]
        return wanted + (self.assistant.columns(self.owners) if self.assistant else [])

    def read(self, stats: Statistics, rewards: Extremes, bounded: bool) -> Reading:
        direct, about_model = self.assistant.direct(stats) if self.assistant else ({}, [])
        if not self.owners:
            best = direct["dm"].renamed("dm", "With no importance weights, nothing checks the model.")
            results = direct | {"best": best, "auto": best._replace(name="auto")}
            return Reading(results, Diagnostics(stats.facts.episodes, stats.facts.rows), about_model)
        off_support = unsupported_by_step(stats, self.name)

        def weigh(owner: Hashable) -> tuple[Profile, dict[str, Result], list[Finding]]:
            profile = Profile(stats, (owner, "decision"), off_support, clipped=owner != self.name)
            weighted = importance.Weighted(stats, owner, profile, rewards, bounded)
            results = weighted.results(self.settings) | {"best": weighted.best()}
            if self.smoothing:
                results["psis"] = weighted.per_trajectory("psis", "smoothed").traded_for(weighted.wis)
            if not self.assistant:
                return profile, results | {"auto": results["best"]} if self.settings.asks_for("auto") else results, []
            assisted, findings = self.assistant.assisted(weighted, direct)
            return profile, results | direct | assisted | {"best": assisted["auto"]}, about_model + findings

        profile, results, findings = weigh(self.name)
        diagnostics = diagnose(stats, (self.name, "decision"), profile)
        findings = [
            *about_weights(diagnostics, profile, "clusters" if stats.facts.clusters else "episodes"),
            *findings,
        ]
        if tail_shape(diagnostics):
            # The tail is that of the final weights, which a discount may make irrelevant to pdis.
            exposed = ("is", "pdis") if self.settings.gamma ** (stats.facts.longest - 1) > 0.5 else ("is",)
            results |= {name: results[name].at_best(verdict="doubtful") for name in exposed if name in results}
        reading = Reading(results, diagnostics, findings)
        return self._clipped(reading, weigh(self.owners[1])[1], stats) if self.settings.clips else reading

    def _clipped(self, raw: Reading, results: dict[str, Result], stats: Statistics) -> Reading:
        share = stats.notes[self.owners[1], "rows"] / stats.facts.rows
        before, after = (stats.totals[owner, "decision"].sums.log_total[-1] for owner in self.owners)
        removed = max(0.0, -float(np.expm1(after - before)))
        caps = {"each weight": self.clip, "each ratio": self.settings.clip_ratio}
        finding = Finding(
            "clipped",
            f"Capping {' and '.join(f'{what} at {cap:.4g}' for what, cap in caps.items() if cap)} clipped {share:.2%} "
            f"of the weights and removed {removed:.2%} of the final weight, so the weighted estimates are biased. "
            f"Unclipped, the best is {raw.results['best'].value:.4g}, and each interval covers its unclipped one.",
        )
        traded = {name: result.traded_for(raw.results[name]) for name, result in results.items() if name != "dm"}
        diagnostics = replace(raw.diagnostics, clipped_share=share, weight_removed=removed)
        return Reading(raw.results | traded, diagnostics, [*raw.findings, finding])
