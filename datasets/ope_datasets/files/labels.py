"""Labels in text files: tidied when read, and guarded when written so that they come back as they were."""

from __future__ import annotations

import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ope_datasets.files.numbers import cast
from ope_datasets.threads import by_chunks

UNTIDY = r"^[' ]| $|^$|[^ -~]"
ROUNDED = r"^[1-9][.,][0-9]+E\+[0-9]{2}$"
"""How a spreadsheet saves a long id."""
_MISREAD = re.compile(rf"[=@']|[+-](?![0-9.]+$)|{ROUNDED}|(?i:(grand )?totals?[ :]*$)")


def _tidied(label: str) -> str:
    return unicodedata.normalize("NFC", label.replace("\xa0", " ").strip(" \t\r\n\0"))


def _needs_guard(label: str) -> bool:
    return not label or _tidied(label) != label or bool(_MISREAD.match(label))


def guard(text: pd.Series) -> pd.Series:
    """Put 'apostrophes' on text that a spreadsheet would run as a formula, or that reading would tidy or refuse."""
    suspects = text[text.str.contains(rf"{UNTIDY}|^[=@+\-]|{ROUNDED}|(?i:total)")]
    guarded = {label: f"'{label}'" for label in suspects.unique() if _needs_guard(label)}
    return text.mask(text.isin(guarded), suspects.map(guarded)) if guarded else text


def unguard(cell: str) -> str:
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == "'" and _needs_guard(cell[1:-1]) else cell


def _read(cell: str) -> str | None:
    return label if (label := unguard(cell)) != cell else _tidied(cell) or None


def occurs(pattern: str, text: pd.Series) -> bool:
    """Whether any cell matches. A label tends to fill many rows in a row, and is searched once."""
    cells = pa.array(text)

    def within(rows: slice) -> bool:
        runs = pc.run_end_encode(pa.chunked_array(cells[rows]).combine_chunks())
        return bool(pc.any(pc.match_substring_regex(runs.values, pattern)).as_py())

    return any(by_chunks(within, len(text)))


def tidy(text: pd.Series) -> pd.Series:
    """Labels without stray spaces or guards, with one spelling of each accent. An empty cell is missing."""
    odd = text.str.contains(UNTIDY)
    if not odd.any():
        return text
    return text.mask(odd, text[odd].map({label: _read(label) for label in text[odd].unique()}).astype("str"))


def integers(text: pd.Series) -> pd.Series | None:
    """The labels as integers if that loses nothing, as it would for 007; or else None."""
    cells, values = pa.array(text), np.empty(len(text), np.int64)

    def convert(rows: slice) -> bool:
        values[rows] = pc.cast(cells[rows], "int64").to_numpy()
        doubtful = cells[rows].filter(pc.less(cells[rows], "1"))  # those that start with 0 or a sign
        return bool(doubtful.cast("int64").cast(cells.type).equals(doubtful))

    if cells.null_count or cast(text[:20], "int64") is None:
        return None
    try:
        return pd.Series(values, text.index, copy=False) if all(by_chunks(convert, len(text))) else None
    except pa.ArrowInvalid:
        return None
