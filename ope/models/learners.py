"""Fitting a user's scikit-learn estimator."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ope_datasets.extras import needs_extra


def matrix(values: NDArray[Any]) -> NDArray[Any]:
    """A batch as rows × features."""
    return values.reshape(len(values), -1)


def fitted(estimator: Any, inputs: NDArray[Any], outputs: NDArray[Any], weight: Any, seed: int) -> Any:
    """A fitted copy. One with no seed of its own is given ours, or it would draw on NumPy's global state."""
    with needs_extra("learn"):
        from sklearn.base import clone

    copy = clone(estimator)
    unseeded = [name for name, value in copy.get_params().items() if name.endswith("random_state") and value is None]
    copy.set_params(**dict.fromkeys(unseeded, seed))
    if weight is None:
        return copy.fit(inputs, outputs)
    argument = f"{copy.steps[-1][0]}__sample_weight" if hasattr(copy, "steps") else "sample_weight"
    return copy.fit(inputs, outputs, **{argument: weight / np.mean(weight)})
