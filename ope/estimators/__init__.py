"""Estimators as declarations: each is a sum of weighted means, and `ope.evaluate` takes yours as it does ours.

A *term* is a function from a `Batch` to (weights, values). `mean` and `normalized` make a term into an estimate, and
`+` adds estimates. The kernel then finds the value and its error, on any engine.
"""

from ope.estimators.batch import Batch
from ope.estimators.declaration import Estimator, Formula, mean, normalized
from ope.estimators.doubly_robust import start
from ope.kernel import Weights

__all__ = ["Batch", "Estimator", "Formula", "Weights", "mean", "normalized", "start"]
