"""What a model adds to an evaluation."""

from __future__ import annotations

from ope.estimators import doubly_robust
from ope.estimators.importance import unweighted
from ope.kernel import Term
from ope.models.values import RowValues
from ope.sums import Extremes


class Assistant:
    def __init__(self, name):
        self.name = name

    def filler(self, layout):
        values = RowValues.logged(layout.log.table)

        def fill(block, sheet, weighings):
            q, v = values.cells(block)
            sheet.terms[self.name, "start"] = start = Term(block.logged, v[:, :1].astype(float))
            sheet.extremes[self.name, "start"] = Extremes.of(start.values)
            delta = doubly_robust.residuals(block, q, v)
            for owner in weighings:
                doubly_robust.add_term(sheet, owner, sheet.terms[owner, "decision"].weights, delta)

        return fill

    def columns(self, owners):
        return [((self.name, "start"), False)] + [((o, "residual"), p) for o in owners for p in (False, True)]

    def results(self, tally, weighted):
        key = self.name, "start"
        start = unweighted(tally, "dm", key, tally.extremes[key], True)
        return {"dm": start.at_best("biased", "doubtful")} | (
            doubly_robust.results(weighted, start) if weighted else {}
        ), []
