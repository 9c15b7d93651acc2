"""CSV and its kin. Arrow splits the file into cells. Lines are read one by one only to find the header or a fault."""

from __future__ import annotations

import csv
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ope_datasets.files import limits, text
from ope_datasets.files.cells import is_id
from ope_datasets.files.names import Request
from ope_datasets.files.rows import Row, decisions, ends_in_totals, find_header, is_filler, likeness, totals_error
from ope_datasets.files.sheets import Sheet
from ope_datasets.schema import LogError
from ope_datasets.strings import Mask, Text, mask_of, matches
from ope_datasets.threads import CHUNK, by_chunks

_SEPARATORS = ",;\t|"
_AROUND = " \t\xa0\ufeff\"'"
_TAIL = 2**16  # bytes in which the last rows are looked for
_QUOTE, _SPACE, _LINE_FEED, _RETURN = b'" \n\r'


def read(file: Path, request: Request) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_LENGTH))
    source = _Delimited(text.content(file, request.encoding), request)
    choice = request.choose(source.names)
    if not source.width:
        return Sheet({}, 0, choice)
    cells = source.columns(set(choice.positions.values()) or {0})
    rows = len(next(iter(cells.values())))
    source.check_the_end(rows)
    columns = {name: _whole_ids(cells[at]) if is_id(name) else cells[at] for name, at in choice.positions.items()}
    return Sheet(columns, rows, choice, source.line, lambda: source.columns(range(source.width)).values())


class _Delimited:
    """A file's header, and the `body` of rows under it, each of `width` cells."""

    def __init__(self, content: pa.Buffer, request: Request) -> None:
        top = list(islice(text.lines(content), limits.HEADER_LINES))
        self.content, self.separator = content, _separator(top, request)
        self.header = start, self.names = find_header(list(_rows(top, self.separator, strict=False)), request)
        self.width = len(next(self._decisions(), (0, ()))[1])
        self.body = content[len("".join(top[:start]).encode()) :]
        self._survey()

    def _decisions(self) -> Iterator[Row]:
        return decisions(_rows(text.lines(self.content), self.separator, skip=self.header[0]), self.header)

    def line(self, row: int) -> int:
        return next(islice(self._decisions(), row, None))[0]

    def _name_any_fault(self) -> None:
        deque(self._decisions(), 0)

    def _survey(self) -> None:
        """One quick look at the bytes, for what Arrow must be told or would not notice."""
        codes = np.frombuffer(self.body, np.uint8)

        def look(at: slice) -> tuple[bool, bool]:
            piece = codes[at].tobytes()
            return b'"' in piece, b"\n" in piece or b"\r" in piece

        quotes, breaks = np.array(by_chunks(look, len(codes)) or np.zeros((1, 2)), bool).T
        longest = max((len(list(run)) for broken, run in groupby(breaks) if not broken), default=0) * CHUNK
        if longest >= limits.LINE_LENGTH:
            self._name_any_fault()
        self.block = 2 * longest + 4 * CHUNK  # a row must lie within two of Arrow's blocks
        self.quoted_lines = None
        if quotes.any():
            counts = by_chunks(lambda at: _lines_and_spaced_quotes(codes, at), len(codes))
            self.quoted_lines, spaced = map(sum, zip(*counts, strict=True))
            if spaced:  # Arrow would take a quote after spaces for text
                mark = re.escape(self.separator).encode()
                cell = rb'(?:^|(?<=[%b\r\n])) *("[^"]*(?:""[^"]*)*")' % mark
                self.body = pa.py_buffer(re.sub(cell, rb"\1", self.body.to_pybytes()))

    def columns(self, wanted: Collection[int]) -> dict[int, Text]:
        """The cells of the decisions, by column."""
        beyond = range(len(self.names), self.width)
        table = self._parsed([*wanted, *beyond])
        if all(_is_blank_or(table[str(at)], self.names[at]).any() for at in wanted if at not in beyond):
            whole = self._parsed(range(self.width))
            suspects = _is_blank_or(whole[0], self.names[0]).nonzero()[0]
            rows = zip(*(column.fill_null("").to_pylist() for column in whole.take(suspects).columns), strict=True)
            kept = np.ones(len(table), bool)
            kept[suspects] = [not is_filler(cells, self.names) for cells in rows]
            table = table.filter(kept)
        if not all(_is_blank_or(table[str(at)], "").all() for at in beyond):
            self._name_any_fault()
        return {at: table[str(at)] for at in wanted}

    def _parsed(self, wanted: Iterable[int]) -> pa.Table:
        names, skipped = list(map(str, wanted)), []

        def misfit(row: Any) -> str:
            skipped.append(row)
            return "skip" if is_filler(row.text.split(self.separator), self.names) else "error"

        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(self.body),
                pyarrow.csv.ReadOptions(column_names=list(map(str, range(self.width))), block_size=self.block),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=self.quoted_lines is not None,
                    invalid_row_handler=misfit,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.large_string()),
                    include_columns=names,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            self._name_any_fault()
            raise
        if self.quoted_lines not in (None, len(table) + len(skipped)):
            self._name_any_fault()  # a cell has a line break, or a stray quote has swallowed the rows after it
        return table

    def check_the_end(self, rows: int) -> None:
        tail = self.body[max(len(self.body) - _TAIL, 0) :].to_pybytes().rstrip(b"\r\n\t ,;|")
        last = [line.decode(errors="replace") for line in tail.splitlines()[-2:]]
        if last and last[-1].count('"') % 2:
            self._name_any_fault()
        if last and ends_in_totals([next(_rows([line], self.separator, strict=False), (0, []))[1] for line in last]):
            raise totals_error(self.line(rows - 1))


def _lines_and_spaced_quotes(codes: Any, at: slice) -> tuple[int, int]:
    """Of the bytes `at`, how many start a line that is not empty, and how many are a quote after a space."""
    piece = codes[max(at.start - 1, 0) : at.stop]
    breaks = (piece == _LINE_FEED) | (piece == _RETURN)
    lines = np.count_nonzero(breaks[:-1] > breaks[1:]) + (at.start == 0 and not breaks[0])
    return int(lines), int(np.count_nonzero((piece[:-1] == _SPACE) & (piece[1:] == _QUOTE)))


def _is_blank_or(column: Text, name: str) -> Mask:
    """Which cells are blank, or hold their column's name."""
    fillers = pa.array([None, "", name.strip(_AROUND)], column.type)

    def within(rows: slice) -> Mask:
        return mask_of(pc.is_in(pc.utf8_trim(column[rows], _AROUND), fillers))

    return np.concatenate(by_chunks(within, len(column)) or [np.zeros(0, bool)])


def _whole_ids(ids: Text) -> Text:
    """Ids that were all written as 7.0, as pandas writes a column that once had a gap, without the .0."""
    floats = "(0|-?[1-9][0-9]{0,14})[.,]0"
    return pc.utf8_slice_codeunits(ids, 0, -2) if matches(ids[:1], floats).all() and matches(ids, floats).all() else ids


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
