"""The names that need no gymnasium."""

from ope_datasets.files import read_logs, write_logs
from ope_datasets.log.schema import LogError
from ope_datasets.unfinished import close_unfinished, drop_unfinished

__all__ = ["LogError", "close_unfinished", "drop_unfinished", "read_logs", "write_logs"]
