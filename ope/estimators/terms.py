"""A term: a function from a batch to (weights, values). What it needs and gives is learned by trying it once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ope.estimators.batch import Batch
from ope.kernel.blocks import Block
from ope.kernel.influences import Weighted
from ope.kernel.weights import Weights
from ope.types import Floats
from ope_datasets.arguments import likely
from ope_datasets.log.table import FINITE, shown

TermFunction = Callable[[Batch], tuple[ArrayLike, ArrayLike]]

_WEIGHTS = ("weights", "final_weights", "equal_weights", "smoothed_weights")
_OF_MODEL = ("q", "v", "residuals", "model")
_BY_EPISODE = ("returns", *_WEIGHTS[1:])


class Term(NamedTuple):
    """`weights` and `values` name the batch's arrays that `function` returns as they are, and are "" for its own."""

    function: TermFunction
    weights: str
    values: str
    by_step: bool = True  # whether it has a weight for each step, or one for each episode
    reads: frozenset[str] = frozenset()

    @classmethod
    def of(cls, function: TermFunction) -> Term:
        trial = _Trial()
        with np.errstate(all="ignore"):
            found = function(trial)  # type: ignore[arg-type]
        shapes = [np.shape(each) for each in found] if isinstance(found, tuple) else []
        allowed = ((2,), (2, 1), (2, 3))
        if len(shapes) != 2 or not set(shapes) <= set(allowed) or shapes[0] == allowed[2] != shapes[1]:
            raise ValueError(
                f"A term returns (weights, values): both episodes × steps, or the weights one for each episode. Given "
                f"2 episodes of 3 steps, {_name(function)} returned {shapes or type(found).__name__}."
            )
        names = {id(array): name for name, array in vars(trial).items()}
        weights, values = (names.get(id(each), "") for each in found)
        padded = values == "ratios" or values in _WEIGHTS  # with something other than 0
        by_step, reads = shapes[0] == allowed[2], frozenset(vars(trial))
        return cls(function, weights * (weights in _WEIGHTS), values * (not padded), by_step, reads)

    @property
    def reads_model(self) -> bool:
        return not self.reads.isdisjoint(_OF_MODEL)

    def weighted(self, batch: Batch, block: Block) -> Weighted:
        """The term in one block, as the kernel needs it: an ended episode keeps its last weight, and has value 0."""
        weights: Any
        values: Any
        weights, values = self.function(batch)
        if not isinstance(weights, Weights):
            weights = self._checked(weights, block, "weight", 0.0)
            weights = Weights.from_values(block.held(weights) if self.by_step else weights)
        if not self.values:
            values = self._checked(values, block, "value", FINITE.low)
        return weights, values if self.by_step or values.shape[1] == 1 else np.einsum("it->i", values)[:, None]

    def _checked(self, given: ArrayLike, block: Block, what: str, lowest: float) -> Floats:
        cells = np.array(given, float, order=block.order).reshape(block.shape[0], -1)
        cells = block.blank(cells) if cells.shape == block.shape else cells
        if not lowest <= cells.min() <= cells.max() <= FINITE.high:
            episodes, steps = (~((cells >= lowest) & (cells <= FINITE.high))).nonzero()
            raise ValueError(
                f"In episode {shown(block.labels(episodes[:1])[0])}, the term {_name(self.function)} gives the {what} "
                f"{cells[episodes[0], steps[0]]}. Keep each {what} between {lowest:g} and {FINITE.high:g}."
            )
        return cells


class _Trial:
    """Stands in for a batch of 2 episodes and 3 steps, and for its model. It keeps whatever is read of it."""

    def __getattr__(self, name: str) -> Any:
        known = ("rewards", "returns", "ratios", *_WEIGHTS[:3], *_OF_MODEL[:3])
        if name not in (*known, "smoothed_weights", "model") and "model" not in vars(self):
            raise AttributeError(f"A batch has no {name!r}. {likely(name, known)}")
        cells = np.broadcast_to(0.5, (2, 1 if name in _BY_EPISODE else 3))  # which cannot be written to
        found = Weights(cells, np.zeros(cells.shape[1])) if name in _WEIGHTS else cells
        return vars(self).setdefault(name, self if name == "model" else found)


def _name(function: TermFunction) -> str:
    return f"`{getattr(function, '__name__', function)}`"
