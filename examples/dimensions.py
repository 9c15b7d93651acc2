"""A proposal that is slightly off in each coordinate is hopeless in many, and the verdict follows.

Run: python examples/dimensions.py
"""

import warnings

import numpy as np
from scipy import stats

import ope
from ope.sampling import draw

DRAWS, OFFSET = 10_000, 0.3

if __name__ == "__main__":
    warnings.simplefilter("ignore", ope.ReliabilityWarning)
    print("dimensions  ESS in theory  ESS seen  estimate of P(sum > 0) = 0.5")
    for size in (1, 3, 10, 30, 100, 300):
        sample = draw(stats.norm(np.zeros(size)), stats.norm(np.full(size, OFFSET)), DRAWS)
        found = sample.estimate(lambda x: x.sum(axis=1) > 0, self_normalize=True)
        print(
            f"{size:10}  {DRAWS * np.exp(-size * OFFSET**2):13.4g}  {found.diagnostics.ess:8.1f}  "
            f"{found.value:.3f} [{found.low:.2f}, {found.high:.2f}] {found.verdict}"
        )
