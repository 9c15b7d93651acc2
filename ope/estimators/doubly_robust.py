"""A model of the target's values, corrected by importance sampling of its residuals δ = r + γ V[t + 1] − Q:

dm    mean of V[0]
dr    dm + pdis of δ     (Jiang and Li, 2016)
wdr   dm + wpdis of δ    (Thomas and Brunskill, 2016)
"""

from __future__ import annotations

from collections.abc import Hashable

from ope.estimators.importance import Weighted
from ope.intervals.pairing import Result
from ope.kernel.arrays import Floats
from ope.kernel.blocks import Block
from ope.kernel.influences import Term
from ope.kernel.passes import Statistics, Workings
from ope.kernel.sums import Extremes
from ope.kernel.weights import Weights
from ope.results import Finding


def residuals(block: Block, q: Floats, v: Floats) -> Floats:
    """γᵗ δ[t], given the model's values at each of a block's cells, and 0 after an episode's end."""
    delta: Floats = block.earned - block.discounted(q)
    delta[:, :-1] += block.discounted(v)[:, 1:]
    return delta


def add_term(workings: Workings, owner: Hashable, weights: Weights, delta: Floats) -> None:
    workings.terms[owner, "residual"] = Term(weights, delta)
    workings.extremes[owner, "residual"] = Extremes.of(delta)


def corrected(name: str, start: Result, correction: Result, stats: Statistics) -> Result:
    """The model's value plus a weighted sum of its residuals."""
    influence = start.influence + correction.influence
    uncertainty = correction.uncertainty._replace(stderr=stats.stderr(influence), skewness=stats.skewness(influence))
    return correction._replace(
        name=name, value=start.value + correction.value, influence=influence, uncertainty=uncertainty
    )


def results(weighted: Weighted, start: Result) -> dict[str, Result]:
    """`start` is the mean of V[0], with the model taken as given."""
    stats = weighted.stats
    normalized = weighted.per_decision("", "residual", stats.extremes[weighted.owner, "residual"])
    if weighted.profile.lacks_mass:
        # Small residuals where the log has been say nothing of the model where it has not.
        missing = normalized.uncertainty.missing.either(weighted.wpdis.uncertainty.missing)
        normalized = normalized._replace(uncertainty=normalized.uncertainty._replace(missing=missing))
    plain = weighted.plain("", "residual", normalized)
    return {"dr": corrected("dr", start, plain, stats), "wdr": corrected("wdr", start, normalized, stats)}


def inconsistency(weighted: Weighted, dr: Result) -> Finding | None:
    """dr − pdis is the mean of Σ γᵗ (w[t − 1] V − w[t] Q), which is 0 on average if V is the target's mean of Q."""
    pdis = weighted.plain("pdis", "decision", weighted.wpdis)
    gap, error = dr.value - pdis.value, weighted.stats.stderr(dr.influence - pdis.influence)
    if not abs(gap) > 4 * error + 1e-6 * (abs(dr.value) + abs(pdis.value)):
        return None
    return Finding(
        "inconsistent_model",
        f"`state_value` does not behave as the target's average of `q_value`: together they move the estimate by "
        f"{gap:.3g} (standard error {error:.2g}) where 0 is expected, so dr and wdr are biased. Compute V(s) as "
        "Σ π(a|s) Q(s, a) under the target; if it is, then the weights are missing mass.",
    )
