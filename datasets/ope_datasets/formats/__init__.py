"""Other tools' logs as ours. None of these needs the other tool installed, except Minari's."""

from ope_datasets.formats.arrays import from_arrays
from ope_datasets.formats.d3rlpy import from_d3rlpy
from ope_datasets.formats.minari import from_minari, to_minari
from ope_datasets.formats.open_bandit import from_open_bandit
from ope_datasets.formats.scope_rl import from_scope_rl

__all__ = ["from_arrays", "from_d3rlpy", "from_minari", "from_open_bandit", "from_scope_rl", "to_minari"]
