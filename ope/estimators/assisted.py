"""What any model of the target's values adds to an evaluation."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping

from ope.arrays import Floats
from ope.blocks import Block, Layout
from ope.estimate import Finding
from ope.estimators import doubly_robust
from ope.estimators.importance import Weighted, unweighted
from ope.estimators.result import Result
from ope.kernel import Term
from ope.passes import Column, Sheet, Tally
from ope.sums import Extremes
from ope.weighing import Weighing

Fill = Callable[[Block, Sheet, Mapping[Hashable, Weighing]], None]
"""Adds a model's terms to a sheet that already has those of each owner's weights."""

Found = tuple[dict[str, Result], list[Finding]]


class Assistant:
    """The user's own model, from the columns `q_value` and `state_value`. The models that we fit build on it."""

    def __init__(self, name: Hashable) -> None:
        self.name = name

    def filler(self, layout: Layout) -> Fill:
        q, v = (layout.log.table.numbers(role).values for role in ("q_value", "state_value"))

        def fill(block: Block, sheet: Sheet, weighings: Mapping[Hashable, Weighing]) -> None:
            self.add_values(block, sheet, weighings, block.take(q), block.take(v))

        return fill

    def add_values(
        self, block: Block, sheet: Sheet, weighings: Mapping[Hashable, Weighing], q: Floats, v: Floats
    ) -> Floats:
        """Add the terms of dm, dr and wdr, and return the discounted residuals."""
        sheet.terms[self.name, "start"] = start = Term(block.logged, v[:, :1].astype(float))
        sheet.extremes[self.name, "start"] = Extremes.of(start.values)
        delta = doubly_robust.residuals(block, q, v)
        for owner in weighings:
            doubly_robust.add_term(sheet, owner, sheet.terms[owner, "decision"].weights, delta)
        return delta

    def columns(self, owners: list[Hashable]) -> list[Column]:
        return [((self.name, "start"), False), *(((o, "residual"), plain) for o in owners for plain in (False, True))]

    def start(self, tally: Tally) -> Result:
        """The mean of V[0], with the model taken as given."""
        key = self.name, "start"
        return unweighted(tally, "dm", key, tally.extremes[key], tally.facts.units > 1)

    def direct(self, tally: Tally) -> Found:
        """What the model says without any weights. No log can prove a model right, so that is never `reliable`."""
        start = self.start(tally).at_best("biased", "doubtful")
        return {"dm": start._replace(doubt=start.doubt._replace(bounded=tally.extremes[self.name, "start"].spread))}, []

    def assisted(self, weighted: Weighted, direct: dict[str, Result]) -> Found:
        """The estimates that use the weights too, `auto` among them."""
        start, best = self.start(weighted.tally), weighted.best()
        results = doubly_robust.results(weighted, start)
        wdr, finding = results["wdr"], doubly_robust.inconsistency(weighted, results["dr"])
        # How far this model is from the truth is unknown, unless the weights can tell.
        results["dm"] = direct["dm"]._replace(doubt=start.doubt._replace(vouched=True), anchor=best if finding else wdr)
        if finding:
            results |= {name: results[name].at_best("biased", "doubtful") for name in ("dr", "wdr")}
            return results | {"auto": best.renamed("auto", f"It is {best.name}: the model is inconsistent.")}, [finding]
        if wdr.doubt.stderr < best.doubt.stderr and weighted.profile.alive[-1]:
            return results | {"auto": wdr.renamed("auto", "It is wdr: your model makes the weights steadier.")}, []
        return results | {"auto": best.renamed("auto", f"It is {best.name}: your model makes it no steadier.")}, []

    def refined(self, tally: Tally) -> Assistant | None:
        """A better model, if the tally shows that this one is wrong and how."""
        return None
