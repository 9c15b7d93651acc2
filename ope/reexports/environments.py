"""The names that import gymnasium."""

from ope_datasets.collecting.collection import collect
from ope_datasets.collecting.recorder import Recorder
from ope_envs.exact import exact_value

__all__ = ["Recorder", "collect", "exact_value"]
