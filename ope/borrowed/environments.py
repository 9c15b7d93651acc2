"""The names that import gymnasium."""

from ope_datasets.collection import collect
from ope_datasets.recorder import Recorder
from ope_envs.exact import exact_value

__all__ = ["Recorder", "collect", "exact_value"]
