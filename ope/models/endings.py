"""What a log shows of how its episodes end. Every model of the environment goes by these two rules."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ope.kernel import Facts
from ope.thresholds import TIED_LONGEST, TIED_SHARE
from ope_datasets.log.ordering import Index


def shows_ending(lengths: Index, truncated: NDArray[np.bool_] | None, longest: int) -> NDArray[np.bool_]:
    """Whether a model may learn from each episode's last row that its action ends an episode.

    Stopping is not ending, so a truncated episode's does not show that. Nor does any at the log's last step, where
    only endings could show, and so would be overcounted.
    """
    return (lengths < longest) & (True if truncated is None else ~truncated)


def has_time_limit(facts: Facts, at_longest: int) -> bool:
    """Whether nothing is known to follow the log's last step, which `at_longest` episodes reached.

    A limit stops many episodes at once, where the longest of those that ended by themselves stands nearly alone.
    """
    return facts.truncated > 0 or at_longest > min(TIED_LONGEST, TIED_SHARE * facts.episodes)
