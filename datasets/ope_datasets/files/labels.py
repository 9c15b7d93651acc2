"""Labels in text files: tidied when read, and guarded when written so that they come back as they were."""

from __future__ import annotations

import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

ROUNDED = r"[1-9][.,][0-9]+E\+[0-9]{2}"
"""How a spreadsheet saves a long id."""
_MISREAD = re.compile(rf"[=@']|[+-](?![0-9.]+$)|{ROUNDED}|(?i:(grand )?totals?[ :]*$)")


def _tidied(label: str) -> str:
    return unicodedata.normalize("NFC", label.strip(" \t\r\n\0\xa0"))


def _needs_guard(label: str) -> bool:
    return not label or _tidied(label) != label or bool(_MISREAD.match(label))


def guard(text: pd.Series) -> pd.Series:
    """Put 'apostrophes' on text that a spreadsheet would run as a formula, or that reading would tidy or refuse."""
    suspects = text[text.str.contains(r"^[=@'+\-]|^\s|\s$|^$|[^ -~]|E\+|(?i:total)")]
    guarded = {label: f"'{label}'" for label in suspects.unique() if _needs_guard(label)}
    return text.mask(text.isin(guarded), suspects.map(guarded)) if guarded else text


def unguard(cell: str) -> str:
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == "'" and _needs_guard(cell[1:-1]) else cell


def _read(cell: str) -> str | None:
    return label if (label := unguard(cell)) != cell else _tidied(cell) or None


def tidy(text: pd.Series) -> pd.Series:
    """Labels without stray spaces or guards, with one spelling of each accent. An empty cell is missing."""
    odd = text.str.contains(r"^[' ]| $|^$|[^ -~]")
    if not odd.any():
        return text
    return text.mask(odd, text[odd].map({label: _read(label) for label in text[odd].unique()}).astype("str"))


def integers(text: pd.Series) -> pd.Series | None:
    """The labels as integers if that loses nothing, as it would for 007; or else None."""
    cells = pa.chunked_array(pa.array(text))
    try:
        pc.cast(cells[:20], "int64")
        values = pc.cast(cells, "int64")
    except pa.ArrowInvalid:
        return None
    zero_led = pc.and_(pc.starts_with(cells, "0"), pc.not_equal(pc.binary_length(cells), 1))
    if cells.null_count or pc.any(zero_led).as_py() or pc.any(pc.starts_with(cells, "-0")).as_py():
        return None
    return pd.Series(np.asarray(values), text.index, copy=False)
