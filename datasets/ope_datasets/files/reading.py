"""`read_logs`: one frame from any number of files."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from ope_datasets.files import delimited, excel, json_lines, limits
from ope_datasets.files.arrow import ArrowColumns
from ope_datasets.files.cells import typed
from ope_datasets.files.names import Request
from ope_datasets.files.paths import FORMATS, SUFFIXES, Paths, format_of, list_files, plain
from ope_datasets.formats import minari, rllib, vowpal_wabbit
from ope_datasets.schema import Columns, LogError, locate


def read_logs(
    path: Paths, *, format: str | None = None, columns: Columns | None = None, keep: Collection[str] | None = None
) -> pd.DataFrame:
    """Read a log into a frame with our column names. Its rules are checked later, by whatever uses it.

    Args:
        path: A file, a folder, a glob, a list of these, or "-" for standard input. An episode may span files.
        format: csv, parquet, jsonl, feather, excel, dsjson, rllib or minari. By default each file shows its own.
        columns: Our name → the file's. `{"episode": None}` makes each row an episode, and `{"step": None}` numbers
            each episode's rows in their order.
        keep: The only columns to load, by our name or the file's. "obs" includes `obs_0`, `obs_1`, ...
            The frame's `attrs["columns_in_file"]` then lists them all, for errors about a missing one.
    """
    format = format and SUFFIXES.get(format.lower(), format.lower())
    if format and format not in FORMATS:
        raise ValueError(f"format is {format!r}, but must be one of: {', '.join(FORMATS)}.")
    request = Request(columns or {}, [keep] if isinstance(keep, str) else keep)
    parts = [_read_file(file, format, request) for file in list_files(path)]
    frame, columns = _join(parts), parts[0].request.columns
    if keep is not None:
        frame.attrs["columns_in_file"] = parts[0].request.offered
    if parts[0].format == "dsjson" and "sample_weight" in frame and (frame["sample_weight"] == 1).all():
        del frame["sample_weight"]  # no event was down-sampled
    return completed(columns, frame.reset_index(drop=True) if columns.get("episode", "") is None else frame)


def completed(columns: Columns, frame: pd.DataFrame) -> pd.DataFrame:
    """A log, or a part of one, with the episodes or steps that `columns` says its files do without."""
    if columns.get("episode", "") is None:
        return frame.assign(episode=frame.index, step=0)
    if columns.get("step", "") is None and "episode" in frame:
        return frame.assign(step=frame.groupby("episode", sort=False, dropna=False).cumcount())
    return frame


@contextmanager
def naming(file: object) -> Iterator[None]:
    """Put a file's name on the errors of reading it."""
    try:
        yield
    except LogError as error:
        raise LogError(f"{file}: {error}") from None
    except (pa.ArrowException, UnicodeError, OSError) as error:
        if getattr(error, "errno", None):
            raise
        fault = "too large for memory" if isinstance(error, MemoryError) else "cut short"
        raise LogError(f"{file}: It is damaged or {fault} ({str(error).strip()[:200]!r}).") from None


class _Part(NamedTuple):
    name: str
    format: str
    request: Request
    frame: pd.DataFrame


def _read_file(file: Path, format: str | None, request: Request) -> _Part:
    name = "Standard input" if str(file) == "-" else str(file)
    with naming(name), plain(file) as source:
        if source.is_file() and not source.stat().st_size:
            raise LogError("It is empty.")
        format = format or format_of(source)
        if format == "rllib" and format_of(source) == "parquet":
            format = "rllib rows"
        request = replace(request, columns={**_IMPLIED.get(format, {}), **request.columns})
        return _Part(name, format, request, _READERS[format](source, request).reset_index(drop=True))


def _select(frame: pd.DataFrame, request: Request) -> pd.DataFrame:
    chosen = request.choose(list(frame.columns))
    return frame.iloc[:, list(chosen.values())].set_axis(list(chosen), axis="columns")


def _read_arrow(file: Path, request: Request, format: str) -> pd.DataFrame:
    from pyarrow import feather, ipc, parquet

    if format == "parquet":
        stored = parquet.ParquetFile(file)
        schema, rows = stored.schema_arrow, stored.metadata.num_rows
    else:
        schema, rows = ipc.open_file(pa.memory_map(str(file))).schema, 0
    chosen = ArrowColumns.of(file, schema, request)
    limits.check_shape(rows, len(chosen.loaded))
    table = stored.read(chosen.loaded) if format == "parquet" else feather.read_table(file, chosen.loaded)
    table.validate(full=format == "feather")
    frame = typed(chosen.named(table), labels_are_exact=True)
    frame.attrs = chosen.attrs
    return frame


_IMPLIED: dict[str, Columns] = {"dsjson": {"episode": None}, "rllib rows": {"step": None}}
_READERS: dict[str, Callable[[Path, Request], pd.DataFrame]] = {
    "csv": delimited.read,
    "parquet": lambda file, request: _read_arrow(file, request, "parquet"),
    "feather": lambda file, request: _read_arrow(file, request, "feather"),
    "jsonl": json_lines.read,
    "excel": excel.read,
    "dsjson": lambda file, request: _select(vowpal_wabbit.from_dsjson(json_lines.records(file)), request),
    "rllib": lambda file, request: _select(rllib.from_batches(json_lines.records(file)), request),
    "rllib rows": lambda file, request: _select(
        rllib.from_rows(_read_arrow(file, Request({}, None), "parquet")), request
    ),
    "minari": lambda file, request: _select(minari.from_minari(file), request),
}


def _join(parts: list[_Part]) -> pd.DataFrame:
    filled = [part for part in parts if len(part.frame)]
    if not filled:
        raise LogError(f"{parts[0].name}: It has no rows. A log has one for each decision.")
    return filled[0].frame if len(filled) == 1 else joined([(part.name, part.frame) for part in filled])


def joined(files: list[tuple[str, pd.DataFrame]]) -> pd.DataFrame:
    """The frames of several named files as one. Ids that are integers in one and text in another are the same ids."""
    (first, head), *others = files
    for name, frame in others:
        if odd := locate(head.columns).keys() ^ locate(frame.columns).keys():
            raise LogError(f"Only one of {first} and {name} has {min(odd)!r}. Give them the same columns.")
    text = {column for _, frame in files for column, kind in frame.dtypes.items() if kind == "str"}
    return pd.concat(
        [frame.astype(dict.fromkeys(text.intersection(frame), "str")) for _, frame in files], ignore_index=True
    )
