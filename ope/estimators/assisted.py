"""What any model of the target's values adds to an evaluation."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping

from ope.estimators import doubly_robust
from ope.estimators.importance import Weighted, unweighted
from ope.intervals.pairing import Result
from ope.kernel.arrays import Floats
from ope.kernel.blocks import Block, Layout
from ope.kernel.influences import Term
from ope.kernel.passes import Column, Statistics, Workings
from ope.kernel.ratios import Weighing
from ope.kernel.sums import Extremes
from ope.results import Finding

Fill = Callable[[Block, Workings, Mapping[Hashable, Weighing]], None]
"""Adds a model's terms to a workings that already has those of each owner's weights."""

Found = tuple[dict[str, Result], list[Finding]]


class Assistant:
    """The user's own model, from the columns `q_value` and `state_value`. The models that we fit build on it."""

    def __init__(self, name: Hashable) -> None:
        self.name = name

    def filler(self, layout: Layout) -> Fill:
        q, v = (layout.log.table.numbers(role).values for role in ("q_value", "state_value"))

        def fill(block: Block, workings: Workings, weighings: Mapping[Hashable, Weighing]) -> None:
            self.add_values(block, workings, weighings, block.take(q), block.take(v))

        return fill

    def add_values(
        self, block: Block, workings: Workings, weighings: Mapping[Hashable, Weighing], q: Floats, v: Floats
    ) -> Floats:
        """Add the terms of dm, dr and wdr, and return the discounted residuals."""
        workings.terms[self.name, "start"] = start = Term(block.logged, v[:, :1].astype(float))
        workings.extremes[self.name, "start"] = Extremes.of(start.values)
        delta = doubly_robust.residuals(block, q, v)
        for owner in weighings:
            doubly_robust.add_term(workings, owner, workings.terms[owner, "decision"].weights, delta)
        return delta

    def columns(self, owners: list[Hashable]) -> list[Column]:
        return [((self.name, "start"), False), *(((o, "residual"), plain) for o in owners for plain in (False, True))]

    def start(self, stats: Statistics) -> Result:
        """The mean of V[0], with the model taken as given."""
        key = self.name, "start"
        return unweighted(stats, "dm", key, stats.extremes[key], stats.facts.units > 1)

    def direct(self, stats: Statistics) -> Found:
        """What the model says without any weights. No log can prove a model right, so that is never `reliable`."""
        start = self.start(stats).at_best("biased", "doubtful")
        return {
            "dm": start._replace(
                uncertainty=start.uncertainty._replace(bounded=stats.extremes[self.name, "start"].spread)
            )
        }, []

    def assisted(self, weighted: Weighted, direct: dict[str, Result]) -> Found:
        """The estimates that use the weights too, `auto` among them."""
        start, best = self.start(weighted.stats), weighted.best()
        results = doubly_robust.results(weighted, start)
        wdr, finding = results["wdr"], doubly_robust.inconsistency(weighted, results["dr"])
        # How far this model is from the truth is unknown, unless the weights can tell.
        results["dm"] = direct["dm"]._replace(
            uncertainty=start.uncertainty._replace(vouched=True), anchor=best if finding else wdr
        )
        if finding:
            results |= {name: results[name].at_best("biased", "doubtful") for name in ("dr", "wdr")}
            return results | {"auto": best.renamed("auto", f"It is {best.name}: the model is inconsistent.")}, [finding]
        if wdr.uncertainty.stderr < best.uncertainty.stderr and weighted.profile.alive[-1]:
            return results | {"auto": wdr.renamed("auto", "It is wdr: your model makes the weights steadier.")}, []
        return results | {"auto": best.renamed("auto", f"It is {best.name}: your model makes it no steadier.")}, []

    def refined(self, stats: Statistics) -> Assistant | None:
        """A better model, if the stats shows that this one is wrong and how."""
        return None
