"""The columns to take from a Parquet or Feather file, whether it is read whole or in pieces."""

from __future__ import annotations

from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from ope_datasets.files.cells import typed
from ope_datasets.files.frames import from_arrow
from ope_datasets.files.names import Request
from ope_datasets.schema import STARTS


class ArrowColumns(NamedTuple):
    stored: dict[str, str]  # our name → the file's
    fixed: dict[str, Any]  # our name → the value that a folder such as `site=7/` gives it, as Spark and Hive write
    attrs: dict[Any, Any]

    @classmethod
    def of(cls, file: Path, schema: pa.Schema, request: Request) -> ArrowColumns:
        above = (part.split("=", 1) for part in takewhile(lambda part: "=" in part, file.parts[-2::-1]))
        folders = {name: unquote(value) for name, value in above if name not in schema.names}
        header, noted = [*schema.names, *folders], schema.metadata or {}
        chosen = {name: header[position] for name, position in request.choose(header).items()}
        fixed = typed(pd.DataFrame({name: [folders[source]] for name, source in chosen.items() if source in folders}))
        return cls(
            {name: source for name, source in chosen.items() if source not in folders},
            {str(name): column.iloc[0] for name, column in fixed.items()},
            {name: int(noted[name.encode()]) for name in STARTS if name.encode() in noted},
        )

    @property
    def loaded(self) -> list[str]:
        return list(dict.fromkeys(self.stored.values()))

    def named(self, table: pa.Table, start: int = 0) -> pd.DataFrame:
        """Those of our columns that `table` holds, and the fixed ones. For errors, the file's rows count from 1."""
        frame = from_arrow(table)
        values = {name: frame[source] for name, source in self.stored.items() if source in frame}
        return pd.DataFrame(values | self.fixed, frame.index, copy=False).set_axis(frame.index + start + 1)
