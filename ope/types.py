"""What the rest of the library asks of a policy."""

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Seed = int | np.random.Generator
PerObservation = ArrayLike | Callable[[NDArray[Any]], ArrayLike]
"""Numbers given outright, or by a function of a batch of observations."""


@runtime_checkable
class Policy(Protocol):
    """Anything with a batched `log_prob`. A batch is (rows,) for labels and numbers, (rows, size) for vectors.

    Where it can, a policy also has `sample(obs, rng)`, which `collect` needs, and `probs(obs)`, of shape
    (rows, actions), which models and the test of support need. The columns of `probs` are the actions in
    `action_labels` or, with no such attribute, the whole numbers from `action_start` or from 0.
    """

    def log_prob(self, obs: Any, action: Any, /) -> Floats:
        """The log-probability, or log-density, of each row's action: (rows,)."""
