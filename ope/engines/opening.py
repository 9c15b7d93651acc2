"""Choosing the engine for what the user gave."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any, NamedTuple

import pandas as pd

from ope.engines.memory import InMemory
from ope.merging import Source
from ope_datasets.checks import Log
from ope_datasets.schema import Columns


class Opened(NamedTuple):
    parts: Source[Log]
    roles: Collection[str]  # those that the log has columns for


def open_log(logs: Any, columns: Columns | None, horizon: int | None, keep: Collection[str]) -> Opened:
    """`logs` as checked parts. Of a file, only the roles and columns in `keep` are read."""
    if not isinstance(logs, pd.DataFrame):
        from ope_datasets.files import as_frame, read_logs

        if isinstance(logs, str | os.PathLike | list | tuple):
            logs, columns = read_logs(logs, columns=columns, keep=keep), None
        else:
            logs = as_frame(logs)
    log = Log(logs, columns, horizon)
    return Opened(InMemory(log), log.table.names)
