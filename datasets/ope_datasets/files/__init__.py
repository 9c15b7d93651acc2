"""Reading and writing logs."""

from typing import Any

import pandas as pd

from ope_datasets.atomic import replacing
from ope_datasets.schema import Columns, locate


def as_frame(logs: Any) -> pd.DataFrame:
    return logs if isinstance(logs, pd.DataFrame) else pd.DataFrame.from_arrow(logs)


def read_logs(path: Any, *, format: str | None = None, columns: Columns | None = None, keep: Any = None) -> pd.DataFrame:
    frame = pd.read_parquet(path) if str(path).endswith(".parquet") else pd.read_csv(path)
    columns = columns or {}
    frame = frame.rename(columns={names[0]: role for role, names in locate(frame.columns, columns).items() if len(names) == 1})
    if columns.get("episode", "") is None:
        return frame.assign(episode=range(len(frame)), step=0)
    if columns.get("step", "") is None:
        return frame.assign(step=frame.groupby("episode").cumcount())
    return frame


def write_logs(logs: Any, path: Any) -> None:
    with replacing(path) as scratch:
        (as_frame(logs).to_parquet if scratch.suffix == ".parquet" else as_frame(logs).to_csv)(scratch, index=False)
