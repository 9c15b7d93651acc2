"""CSV and its kin. Arrow reads a large, clean file at full speed; any other is read row by row."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from ope_datasets.files import labels, limits, text
from ope_datasets.files.cells import FLAGS, IDS, NUMBERS, typed
from ope_datasets.files.frames import from_arrow
from ope_datasets.files.names import Request
from ope_datasets.files.rows import TOTAL, Row, collect, find_header, likeness
from ope_datasets.schema import LogError

_SEPARATORS = ",;\t|"


def read(file: Path, request: Request) -> pd.DataFrame:
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_LENGTH))
    encoding = text.encoding_of(file)
    top = list(islice(text.lines(file, encoding), limits.HEADER_LINES))
    separator = _separator(top, request)
    header = find_header(list(_rows(top, separator, strict=False)), request)
    if file.stat().st_size > text.SMALL and not _may_end_in_totals(file):
        with suppress(pa.ArrowInvalid, LogError, UnicodeError):
            example = max(_rows(top, separator, skip=header[0]), default=header)
            quoted = '"' in "".join(top[header[0] :])
            return _read_clean(file, encoding, separator, quoted, header, example, request)
    return collect(_rows(text.lines(file, encoding), separator, skip=header[0]), header, request)


def _may_end_in_totals(file: Path) -> bool:
    with file.open("rb") as stream:
        stream.seek(max(0, file.stat().st_size - 2**14))
        last = stream.read().replace(b"\0", b"").rstrip(b"\r\n\t ,;|").splitlines()[-1:]
    return any(re.match(rb"\W*" + TOTAL.pattern.encode(), line, re.IGNORECASE) for line in last)


def _separator(top: list[str], request: Request) -> str:
    """The separator that turns one of the first lines into the most convincing header."""
    starts = [line[:10_000] for line in top]
    return max(
        _SEPARATORS,
        key=lambda mark: max((likeness(row, request) for row in _rows(starts, mark, strict=False)), default=(0, 0)),
    )


def _rows(lines: Iterable[str], separator: str, skip: int = 0, strict: bool = True) -> Iterator[Row]:
    reader = csv.reader(islice(lines, skip, None), delimiter=separator, skipinitialspace=True, strict=strict)
    line = skip
    try:
        for cells in reader:
            line = skip + reader.line_num
            yield line, cells
    except csv.Error as error:
        raise LogError(
            f"Line {line + 1} has a quotation mark that is not closed at the end of its cell ({error}). "
            'The file may be cut short. Inside quoted text, write "" for one mark.'
        ) from None


def _read_clean(
    file: Path, encoding: str, separator: str, quoted: bool, header: Row, example: Row, request: Request
) -> pd.DataFrame:
    """Read with Arrow, or raise on anything that needs a closer look."""
    (skip, names), chosen = header, request.choose(header[1])
    cells = dict(enumerate(example[1]))
    types = {str(position): _type(name, cells.get(position, "")) for name, position in reversed(chosen.items())}
    table = pyarrow.csv.read_csv(
        pa.input_stream(file, compression=None),
        pyarrow.csv.ReadOptions(
            skip_rows=skip,
            column_names=list(map(str, range(len(names)))),
            encoding="utf8" if encoding.lower().startswith("utf-8") else encoding,
        ),
        # Where no quotes are expected, a stray one must not swallow the rows after it.
        pyarrow.csv.ParseOptions(delimiter=separator, quote_char='"' if quoted else False),
        pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=["", "NA"]),
    )
    if all(column.null_count for column in table.columns if column.type != pa.large_string()):
        raise LogError("Some rows may be empty.")
    frame = typed(from_arrow(pa.table({name: table[str(position)] for name, position in chosen.items()})))
    if not quoted and any(labels.occurs('^"', column) for _, column in frame.items() if column.dtype == "str"):
        raise LogError("Some cells are quoted.")
    return frame


def _type(name: str, example: str) -> pa.DataType:
    """The type to try for a column. Whatever could be an id is read as text."""
    if name in FLAGS:
        return pa.bool_()
    if name == "step":
        return pa.int64() if example.isdigit() else pa.large_string()
    decimal = name not in IDS and "." in example and example.lstrip("-").replace(".", "", 1).isdigit()
    return pa.float64() if name in NUMBERS or decimal else pa.large_string()
