"""JSON Lines: an object for each row. One array of such objects is read too."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.json

from ope_datasets.files import text
from ope_datasets.files.cells import IDS, typed
from ope_datasets.files.frames import from_arrow
from ope_datasets.files.names import Request
from ope_datasets.schema import LogError


def records(file: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with its line, or with its place in the array."""
    lines = enumerate(text.lines(file, text.encoding_of(file)), 1)
    for number, line in lines:
        if not line.strip():
            continue
        array = line.lstrip().startswith("[")
        try:
            value = json.loads(line + "".join(rest for _, rest in lines) if array else line.rstrip().lstrip("\ufeff"))
        except (ValueError, RecursionError) as error:
            fault = getattr(error, "msg", "too deep or too long")
            raise LogError(
                f"Line {number + getattr(error, 'lineno', 1) - 1} is not JSON ({fault}): {line.strip()[:40]!r}. "
                "Each line must hold one whole object. The file may be cut short."
            ) from None
        for place, record in enumerate(value, 1) if array else [(number, value)]:
            if not isinstance(record, dict):
                raise LogError(f'Line {number} holds {str(record)[:40]!r}, not an object such as {{"reward": 1}}.')
            yield place, record


def read(file: Path, request: Request) -> pd.DataFrame:
    if file.stat().st_size > text.SMALL:
        with suppress(pa.ArrowException, LogError, UnicodeError):
            return _read_clean(file, request)
    # A key may first appear on any line, so one pass finds the names and another keeps the wanted values.
    names = list(dict.fromkeys(chain.from_iterable(record for _, record in records(file))))
    if not names:
        raise LogError("It has no rows.")
    keys = {name: names[position] for name, position in request.choose(names).items()}
    numbers, *columns = zip(*((line, *map(record.get, keys.values())) for line, record in records(file)), strict=True)
    frame = from_arrow(pa.table({name: _column(name, cells) for name, cells in zip(keys, columns, strict=True)}))
    return typed(frame.set_axis(np.array(numbers)), labels_are_exact=True)


def _column(name: str, cells: tuple[Any, ...]) -> pa.Array:
    with suppress(pa.ArrowException, OverflowError):
        column = pa.array(cells)
        if name not in IDS or not pa.types.is_nested(column.type):
            return column
    return pa.array(
        [cell if cell is None or isinstance(cell, str) else json.dumps(cell) for cell in cells], pa.string()
    )


def _read_clean(file: Path, request: Request) -> pd.DataFrame:
    """Read with Arrow, or raise on anything that needs a closer look."""
    table = pyarrow.json.read_json(pa.input_stream(file, compression=None))
    table = pa.table({name: table[position] for name, position in request.choose(table.column_names).items()})
    table.validate(full=True)
    for name in IDS:
        if name in table.column_names and table[name].type not in (pa.int64(), pa.string()):
            raise LogError("Ids were taken for floats or times.")
    return typed(from_arrow(table), labels_are_exact=True)
