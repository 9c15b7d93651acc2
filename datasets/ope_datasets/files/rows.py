"""Rows of text cells, from a text file or a sheet: finding the header, and collecting the columns below it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice

import pandas as pd
import pyarrow as pa

from ope_datasets.files.cells import typed
from ope_datasets.files.labels import unguard
from ope_datasets.files.limits import HEADER_LINES
from ope_datasets.files.names import Request
from ope_datasets.schema import LogError

Row = tuple[int, list[str]]
"""A line's number, and its cells."""

TOTAL = re.compile("(grand )?totals?", re.IGNORECASE)
_NUMBER = re.compile(r"\s*[+-]?[0-9][0-9.,e+\-]*\s*")


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def likeness(row: Row, request: Request) -> tuple[int, int]:
    """How much a row looks like the header: first by the names we expect, then by its count of words."""
    cells = row[1][:1000]
    return request.recognized(cells), sum(bool(cell.strip()) for cell in cells) - _count_numbers(cells)


def find_header(top: Sequence[Row], request: Request) -> Row:
    """The header among a file's first rows. Titles and notes may stand above it, but no data."""
    if not any("".join(cells).strip() for _, cells in top):
        raise LogError("It is empty.")
    line, names = max(top, key=lambda row: likeness(row, request))
    for above, cells in top:
        if above < line and _count_numbers(cells) >= max(2, len(names) / 2):
            raise LogError(f"Line {above} holds data, but no header stands above it. Put the column names first.")
    return line, list(map(unguard, names))


def collect(rows: Iterator[Row], header: Row, request: Request) -> pd.DataFrame:
    """The wanted columns of the rows below `header`."""
    chosen = request.choose(header[1])
    data, batches, numbers, last = _data(rows, header), [], [], list[Row]()
    while batch := list(islice(data, 500)):  # small batches keep the garbage collector idle
        columns = list(zip(*(cells for _, cells in batch), strict=False))
        batches.append(pa.record_batch({name: pa.array(columns[at], pa.string()) for name, at in chosen.items()}))
        numbers.append(pa.array([line for line, _ in batch]))
        last = [*last, *batch[-2:]][-2:]
    if not batches:
        return pd.DataFrame(columns=list(chosen))
    _refuse_totals(last)
    frame = pa.Table.from_batches(batches).combine_chunks().to_pandas()
    return typed(frame.set_axis(pa.concat_arrays(numbers).to_numpy()))


def _data(rows: Iterator[Row], header: Row) -> Iterator[Row]:
    """The rows that hold decisions. Separators may trail every row alike; in only some, they hide shifted cells."""
    start, names = header
    width = max(position for position, name in enumerate(names, 1) if name.strip())
    first = None
    for row in rows:
        line, cells = row
        if line <= start or cells == names or not (cells and (cells[0].strip() or "".join(cells).strip())):
            continue  # a title, the header again where files were joined, or an empty row
        first = first or row
        if len(cells) != len(first[1]):
            odd, usual = (first, row) if len(cells) == len(names) else (row, first)
            raise _misfit(odd, len(usual[1]))
        if len(cells) < width or (len(cells) > len(names) and "".join(cells[len(names) :]).strip()):
            raise _misfit(row, width)
        yield row


def _misfit(row: Row, width: int) -> LogError:
    line, cells = row
    short = "Complete it, or remove it if it is not a decision. The file may be cut short."
    remedy = short if len(cells) < width else "Put quotes around any cell that holds the separator."
    if width == 1:
        remedy = f"The header must be in the first {HEADER_LINES} lines, split by commas, semicolons, tabs or bars."
    return LogError(f"Line {line} has {len(cells)} cell(s), not {width}, and starts {cells[0][:40]!r}. {remedy}")


def _refuse_totals(last: list[Row]) -> None:
    line, cells = last[-1]
    first = next(cell for cell in cells if cell.strip())
    if TOTAL.fullmatch(first.strip(" :")) and first not in last[0][1]:
        raise LogError(f"Line {line} is a row of totals, not a decision. Remove it.")
