"""Parquet files in pieces, with the rows, names and values that `read_logs` gives them whole."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from ope.engines.keys import Unit
from ope.engines.seams import Seam, Survey, find_seams
from ope_datasets.files.arrow import ArrowColumns
from ope_datasets.files.cells import NUMBERS, typed
from ope_datasets.files.names import Request
from ope_datasets.files.reading import joined, naming
from ope_datasets.schema import Columns, LogError

PIECE_BYTES = 40 << 20  # of values once they are decoded; a piece may be half as large again
_LEAST_ROW_BYTES = 40  # the workings on a row take room however few its columns
_BUFFER = 1 << 20  # read at a time from each column, where the whole of a large row group would not fit


class File(NamedTuple):
    """How to read one file."""

    path: Path
    columns: ArrowColumns
    casts: dict[str, Any]  # our name → the type that the other files call for
    offered: list[str]  # all its columns, for errors about a missing one

    def head(self, schema: pa.Schema) -> pd.DataFrame:
        """Its columns and `attrs`, with no rows."""
        head = self.frame(schema.empty_table().select(self.columns.loaded), 0)
        head.attrs = self.columns.attrs
        return head

    def frame(self, table: pa.Table, start: int) -> pd.DataFrame:
        """`start` is the table's first row in the file."""
        frame = self.columns.named(table, start)
        for name in frame.columns.intersection(list(NUMBERS)):
            if frame[name].dtype == "str" and frame[name].str.contains(",", regex=False).any():
                # Whether 1.234 is a thousand depends on all the other cells, and these are not at hand.
                raise LogError(f"Column {name!r} holds text with commas. In a log this large, store it as numbers.")
        frame = typed(frame, labels_are_exact=True)
        casts = {name: kind for name, kind in self.casts.items() if name in frame}
        return frame.astype(casts) if casts else frame


class Stretch(NamedTuple):
    """Adjoining row groups of a file."""

    file: File
    groups: list[int]
    start: int  # its first row in the file
    position: int  # and in the log
    rows: int
    size: int  # in bytes, roughly, once decoded
    episodes: Survey | None  # from the file's statistics, if it has them for whole-number labels

    @property
    def pieces(self) -> int:
        return -(-self.rows // self.piece_rows)

    @property
    def piece_rows(self) -> int:
        return -(-self.rows // max(round(self.size / PIECE_BYTES), 1))

    def read(self, stored: parquet.ParquetFile, columns: list[str] | None = None) -> Iterator[pd.DataFrame]:
        """Its `pieces`, each indexed by position in the log."""
        names = list(
            dict.fromkeys(name for ours, name in self.file.columns.stored.items() if not columns or ours in columns)
        )
        names = names or list(self.file.columns.stored.values())[:1]  # the rows are counted by reading some column
        tables = _exactly(self.piece_rows, stored.iter_batches(self.piece_rows, self.groups, names))
        for done, table in zip(range(0, self.rows, self.piece_rows), tables, strict=True):
            table.validate()
            frame, position = self.file.frame(table, self.start + done), self.position + done
            yield frame.set_axis(pd.RangeIndex(position, position + len(frame)))


class ParquetLog:
    """The plan for reading some files, made from their footers alone."""

    def __init__(self, paths: list[Path], columns: Columns, keep: Collection[str]) -> None:
        self.stretches: list[Stretch] = []
        self._files: list[tuple[File, pa.Schema]] = []
        for path in paths:
            with naming(path), _open(path) as stored:
                request = Request(columns, keep)
                file = File(path, ArrowColumns.of(path, stored.schema_arrow, request), {}, request.offered)
                if stored.metadata.num_rows:
                    self._files.append((file, stored.schema_arrow))
                    self.stretches += _stretches(file, stored.metadata, self.rows)

    def settle(self) -> pd.DataFrame:
        """Make the files' types agree, before any is read. Returns the log with no rows."""
        heads = {file.path: file.head(schema) for file, schema in self._files}
        head = joined([(str(path), head) for path, head in heads.items()])
        for file, _ in self._files:
            own = heads[file.path].dtypes
            file.casts.update({str(name): kind for name, kind in head.dtypes.items() if own.get(name, kind) != kind})
        head.attrs["columns_in_file"] = self._files[0][0].offered
        return head

    @property
    def rows(self) -> int:
        return self.stretches[-1].position + self.stretches[-1].rows if self.stretches else 0

    @property
    def size(self) -> int:
        return sum(stretch.size for stretch in self.stretches)

    def known(self, *, by_stretch: bool) -> dict[Unit, list[Seam] | None]:
        """The episodes' seams between pieces, or between stretches, if the statistics show that the labels ascend."""
        surveys = [each.episodes for each in self.stretches if each.episodes and (by_stretch or each.pieces == 1)]
        usable = len(surveys) == len(self.stretches) and not any("episode" in file.casts for file, _ in self._files)
        return {Unit("episode"): seams} if usable and (seams := find_seams(surveys)) is not None else {}


def read(stretches: Iterable[Stretch], columns: list[str] | None = None) -> Iterator[pd.DataFrame]:
    """The pieces of `stretches`, with at least `columns`."""
    for path, within in groupby(stretches, lambda stretch: stretch.file.path):
        with naming(path), _open(path) as stored:
            for stretch in within:
                yield from stretch.read(stored, columns)


def read_whole(stretch: Stretch) -> pd.DataFrame:
    return pd.concat(read([stretch]))


def _open(path: Path) -> parquet.ParquetFile:
    return parquet.ParquetFile(path, buffer_size=_BUFFER, pre_buffer=False)


def _stretches(file: File, metadata: parquet.FileMetaData, position: int) -> Iterator[Stretch]:
    """Row groups, as many to a stretch as make a piece."""
    paths = [metadata.schema.column(leaf).path for leaf in range(metadata.num_columns)]
    wanted = set(file.columns.stored.values())
    leaves = [leaf for leaf, path in enumerate(paths) if path in wanted or path.partition(".")[0] in wanted]
    labels = paths.index(name) if (name := file.columns.stored.get("episode")) in paths else None
    filled = [group for group in range(metadata.num_row_groups) if metadata.row_group(group).num_rows]
    groups, start, rows, size = [], 0, 0, 0
    for group in filled:
        about = metadata.row_group(group)
        groups.append(group)
        rows += about.num_rows
        decoded = sum(max(8 * chunk.num_values, chunk.total_uncompressed_size) for chunk in map(about.column, leaves))
        size += max(decoded, _LEAST_ROW_BYTES * about.num_rows)
        if size >= PIECE_BYTES * 0.75 or group == filled[-1]:
            yield Stretch(file, groups, start, position + start, rows, size, _range(metadata, groups, labels, rows))
            groups, start, rows, size = [], start + rows, 0, 0


def _range(metadata: parquet.FileMetaData, groups: list[int], leaf: int | None, rows: int) -> Survey | None:
    """The range of a column of whole numbers, if they are their own keys and none is missing."""
    found: list[Any] = [None if leaf is None else metadata.row_group(group).column(leaf).statistics for group in groups]
    if not all(each and each.null_count == 0 and isinstance(each.max, int) and each.max < 2**63 for each in found):
        return None
    return Survey(rows, min(each.min for each in found), max(each.max for each in found))


def _exactly(rows: int, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Tables of `rows` rows but for the last. Where a reader ends its own batches depends on the columns it reads."""
    held = None
    for table in (pa.Table.from_batches([batch]) for batch in batches):
        held = pa.concat_tables([held, table]) if held else table
        while len(held) >= rows:
            yield held.slice(0, rows)
            held = held.slice(rows)
    if held:
        yield held
