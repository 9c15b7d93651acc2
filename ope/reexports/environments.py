"""The names that import gymnasium."""

from ope_datasets.collecting.collection import collect
from ope_datasets.collecting.recorder import Recorder, VectorRecorder
from ope_envs.exact import exact_value

__all__ = ["Recorder", "VectorRecorder", "collect", "exact_value"]
