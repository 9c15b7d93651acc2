"""What users need of the other two packages, for `ope` to offer under its own name."""

from ope_datasets.collection import collect
from ope_datasets.files import read_logs, write_logs
from ope_datasets.recorder import Recorder
from ope_datasets.schema import LogError
from ope_datasets.unfinished import close_unfinished, drop_unfinished
from ope_envs.exact import exact_value

__all__ = [
    "LogError",
    "Recorder",
    "close_unfinished",
    "collect",
    "drop_unfinished",
    "exact_value",
    "read_logs",
    "write_logs",
]
