"""Estimators on the tabular model, with D(s) the target's discounted visits to s in it and N(s) the logged rows there:

    dm    the model's value
    mis   Σ_rows D(s) / N(s) × ratio × reward             (Xie, Ma and Wang, 2019)
    mdr   dm + Σ_rows D(s) / N(s) × ratio × residual      (Kallus and Uehara, 2020)

Their errors include the model's own: a row's residual moves the value through every visit that the target pays its
state. Residuals are leave-one-out. `dr` and `wdr` use a model fitted to the other half of the episodes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

import numpy as np

from ope.estimators import doubly_robust, n_step
from ope.estimators.assisted import Assistant, Fill, Found
from ope.estimators.importance import Weighted
from ope.intervals.pairing import Result
from ope.intervals.uncertainty import ENOUGH_ESS, Shift, Uncertainty
from ope.kernel.arrays import Floats, lookup, reciprocal
from ope.kernel.blocks import Block, Layout
from ope.kernel.influences import Term
from ope.kernel.passes import LOGGED, Column, Statistics, Workings
from ope.kernel.ratios import Weighing
from ope.models.tabular.counts import Cells, Coding, Counts
from ope.models.tabular.dynamics import Plan, TabularModel
from ope.results import Finding


class Residuals(NamedTuple):
    """A block's leave-one-out errors of the reward, and of the next state's value."""

    reward: Floats
    onward: Floats
    pooled_reward: Floats  # the same, summed over the target's discounted visits to the row's state
    pooled_onward: Floats


class Tabular(Assistant):
    """`extend` gives the model that also remembers the previous action, where that is affordable."""

    def __init__(
        self,
        name: Hashable,
        coding: Coding,
        halves: tuple[Counts, Counts],
        target: Floats,
        gamma: float,
        horizon: int | None,
        extend: Callable[[], Tabular | None] | None = None,
    ) -> None:
        super().__init__(name)
        self.coding, self.gamma, self._extend, self.steps = coding, gamma, extend, coding.facts.longest
        self.model = TabularModel(halves[0].merge(halves[1]), target, coding.middle_reward)
        self.plan = Plan(self.model, gamma, coding.facts, horizon)
        others = [TabularModel(half, target, coding.middle_reward) for half in reversed(halves)]
        values = [model.values(gamma, self.plan.horizon)[: self.steps + 1] for model in others]
        self._held_out_q = np.array([m.action_values(v, gamma) for m, v in zip(others, values, strict=True)]).ravel()
        self._held_out_v = np.array([v[:-1, :-1].T for v in values]).ravel()

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_extend": None}  # workers need the tables, and not the way back to the log

    def filler(self, layout: Layout) -> Fill:
        by_block = self.coding.cells(layout)

        def fill(block: Block, workings: Workings, weighings: Mapping[Hashable, Weighing]) -> None:
            at = by_block[block]
            errors, steps = self._residuals(block, at), np.arange(block.shape[1])
            self._add(workings, block, (self.name, "value"), self.plan.values[0].take(at.state[:, :1]), mean=True)
            by_reward, by_move = (_at(self.model.target * reciprocal(n), at) for n in self._rows)
            self._add(workings, block, (self.name, "rewards"), by_reward * errors.pooled_reward)
            self._add(workings, block, (self.name, "moves"), by_move * errors.pooled_onward)
            if weighings:
                q = lookup(self._held_out_q, (at.cell + at.half * self.model.target.size) * self.steps + steps)
                v = lookup(self._held_out_v, (at.state + at.half * self.coding.states) * self.steps + steps)
                self.add_values(block, workings, weighings, block.blank(q), block.blank(v))
            for owner, weighing in weighings.items():
                self._add_weighted(workings, block, owner, weighing, at, errors)

        return fill

    @property
    def _rows(self) -> tuple[Floats, Floats]:
        return self.model.rows, self.model.moves.count

    def _residuals(self, block: Block, at: Cells) -> Residuals:
        model, plan, steps = self.model, self.plan, np.arange(block.shape[1])
        # Dividing by 1 − leverage takes a row out of its own prediction.
        reward = at.reward - _at(model.reward, at)
        reward *= at.live / np.maximum(1 - at.weight * _at(model.rewards.leverage, at), 0.05)
        scale = at.moved * self.gamma / np.maximum(1 - at.weight * _at(model.moves.leverage, at), 0.05)
        onward = lookup(plan.values, at.following + (steps + 1) * plan.values.shape[1])
        onward -= lookup(plan.expected, at.cell * self.steps + steps)
        pooled = plan.pooled(at.state, at.following) - _at(plan.pooled_expected, at)
        return Residuals(reward, scale * onward, lookup(plan.occupancy, at.state) * reward, scale * pooled)

    def _add_weighted(
        self, workings: Workings, block: Block, owner: Hashable, weighing: Weighing, at: Cells, errors: Residuals
    ) -> None:
        model, ratios = self.model, n_step.ratios_of(block, weighing)
        # V(s) has already counted each row by its pull, so the correction counts it by the rest of its ratio.
        by_reward, by_move = (ratios - at.weight * _at(fit.pull, at) for fit in (model.rewards, model.moves))
        values = block.discounted(by_reward * errors.reward + by_move * errors.onward)
        n_step.add_rungs(workings, block, owner, weighing, ratios, values, self.steps)
        if owner == self.name:
            n_step.add_test(
                workings, owner, ratios, at.weight * (errors.reward + errors.onward), model.rewards.spread / 50
            )

        per_row, per_move = (lookup(reciprocal(n.sum(axis=1)), at.state) for n in self._rows)
        correction = by_reward * errors.pooled_reward * per_row + by_move * errors.pooled_onward * per_move
        marginal = lookup(self.plan.occupancy, at.state) * per_row * at.live
        typical = self.plan.value / self.plan.occupancy.sum()  # a baseline, which does the work of normalizing
        earned = ratios * (at.reward - typical) - lookup(model.state_reward - typical, at.state)
        self._add(workings, block, (owner, "correction"), correction)
        self._add(workings, block, (owner, "marginal"), marginal * earned)
        self._add(workings, block, (owner, "mass"), marginal * ratios)

    def _add(
        self, workings: Workings, block: Block, key: tuple[Hashable, str], cells: Floats, mean: bool = False
    ) -> None:
        """A term whose estimate is the sum of `cells` over the log, or their mean over the episodes."""
        scale = 1 if mean else self.coding.facts.episodes
        workings.terms[key] = Term(block.logged, np.einsum("it->i", cells)[:, None] * scale)

    def columns(self, owners: list[Hashable]) -> list[Column]:
        wanted = [((self.name, term), False) for term in ("value", "rewards", "moves")]
        for owner in owners:
            wanted += [((owner, "correction"), False), ((owner, "marginal"), False), *n_step.columns(owner, self.steps)]
        return wanted + (super().columns(owners) if owners else [])

    def _result(self, name: str, value: float, influence: Floats, stats: Statistics) -> Result:
        """Where the target takes an action that was never logged there, it could earn any logged return."""
        facts, returns, plan = stats.facts, stats.extremes[LOGGED], self.plan
        low, high, typical = returns.low_to_go[0], returns.high_to_go[0], plan.value / plan.occupancy.sum()
        unlogged = min(plan.unlogged, 1.0)
        uncertainty = Uncertainty(
            stats.stderr(influence),
            facts.units,
            stats.skewness(influence),
            Shift(*(plan.top_share * abs(float(end - typical)) for end in (facts.lowest_reward, facts.highest_reward))),
            Shift(unlogged * max(float(value - low), 0.0), unlogged * max(float(high - value), 0.0)),
            bounded=facts.units > 1 and returns.spread,
            vouched=True,
        )
        guessed = not uncertainty.bounded or facts.units < ENOUGH_ESS or plan.unlogged > 0.05 * plan.occupancy.sum()
        return Result(name, value, influence, uncertainty, "biased", "unreliable" if guessed else "doubtful")

    def direct(self, stats: Statistics) -> Found:
        plan = self.plan
        start, rewards, moves = (stats.influence((self.name, term)) for term in ("value", "rewards", "moves"))
        # Logged cells get their own means back: shrinkage is then left only to fill the others.
        dm = self._result("dm", plan.value + sum(plan.shrinkage), start + rewards + moves, stats)
        findings = []
        if (share := plan.unlogged / plan.occupancy.sum()) > 0.01:
            message = (
                f"{share:.1%} of the target's decisions are actions that were never logged in that state. The model "
                "gives them the state's average outcome, which is a guess. Log those actions, or use coarser states."
            )
            findings.append(Finding("unlogged_actions", message))
        if plan.outlasting > 0.01:
            message = (
                f"In the model, {plan.outlasting:.0%} of the target's episodes outlast the longest logged one, of "
                f"{self.steps:,} steps. It counts {plan.horizon:,} steps; if the time limit is another, give `horizon`."
            )
            findings.append(Finding("outlasts_log", message))
        return {"dm": dm}, findings

    def assisted(self, weighted: Weighted, direct: dict[str, Result]) -> Found:
        stats, owner, plan = weighted.stats, weighted.owner, self.plan
        start, moves = stats.influence((self.name, "value")), stats.influence((self.name, "moves"))
        mass, marginal, correction = (stats.totals[owner, t].normalized for t in ("mass", "marginal", "correction"))
        scale = float(plan.occupancy.sum()) / mass if mass > 0 else 0.0
        results = direct | doubly_robust.results(weighted, self.start(stats))
        results["mis"] = self._result(
            "mis",
            plan.value + plan.shrinkage[1] + marginal,
            start + moves + stats.influence((owner, "marginal")),
            stats,
        )
        results["mdr"] = mdr = self._result(
            "mdr",
            plan.value + scale * correction,
            start + scale * stats.influence((owner, "correction")),
            stats,
        )

        score = n_step.hidden_state_score(stats, self.name)
        base = mdr._replace(value=plan.value, influence=start)
        blend = n_step.climb(weighted, mdr, base, results["wdr"], trusted=score <= n_step.ALARM)
        if self.steps == 1:  # where plain sampling can beat any model of skewed rewards
            blend = n_step.steadied(blend, weighted.plain("pdis", "decision", weighted.wpdis), stats)
        model = "a tabular model" + (" that remembers the previous action" if self.coding.remembers else "")
        results["auto"] = n_step.explained(blend, model)

        findings = [finding for finding in [n_step.disagreement(mdr, results["wdr"], stats)] if finding]
        if score > n_step.ALARM or self.coding.remembers:
            cure = (
                f" by {score:.1f} standard errors" if score > n_step.ALARM else ", so the model remembers the last one"
            )
            message = f"Given `obs`, outcomes still depend on earlier actions{cure}. Add what is missing to `obs`."
            findings.append(Finding("hidden_state", message))
        if score > n_step.ALARM or any(finding.code == "estimators_disagree" for finding in findings):
            results |= {name: results[name].at_best(verdict="unreliable") for name in ("dm", "mis", "mdr")}
        return results, findings

    def refined(self, stats: Statistics) -> Assistant | None:
        tested = (self.name, "test") in stats.notes
        return (
            self._extend()
            if self._extend and tested and n_step.hidden_state_score(stats, self.name) > n_step.ALARM
            else None
        )


def _at(table: Floats, cells: Cells) -> Floats:
    """A states × actions table, at each of a block's rows."""
    return lookup(table, cells.cell)
