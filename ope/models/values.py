"""Values that a model gives to each row of a log."""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.typing import NDArray

from ope.arrays import Floats
from ope.blocks import Block
from ope_datasets.table import Table


class RowValues(NamedTuple):
    """Q of the logged action, and V, the target's average of Q, in the frame's order."""

    q: NDArray[Any]
    v: NDArray[Any]

    @classmethod
    def logged(cls, table: Table) -> RowValues:
        return cls(table.numbers("q_value").values, table.numbers("state_value").values)

    def cells(self, block: Block) -> tuple[Floats, Floats]:
        return block.take(self.q), block.take(self.v)
