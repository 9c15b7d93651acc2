"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, (2), 12%."""

from __future__ import annotations

from collections.abc import Iterable

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("", "na", "n/a", "nan", "null", "none", "<na>", "#n/a", "\\n")
_EITHER = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"


def _written_with(mark: str) -> str:
    groups = "|".join(f"(?:[{gap}][0-9]{{3}})+" for gap in ("." if mark == "," else ",", " ", "'’"))
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{groups}))"
    return f"[+-]?(?:(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)"


def cast(text: pd.Series, dtype: str) -> pd.Series | None:
    """Text that is all in the machine's own notation as `dtype`, or else None."""
    try:
        # A failing cast is slow, so a few cells go first.
        pc.cast(pa.array(text[:20]), dtype)
        return pd.Series(pc.cast(pa.array(text), dtype).to_numpy(zero_copy_only=False), text.index)
    except pa.ArrowInvalid:
        return None


def decimal_marks(columns: Iterable[pd.Series]) -> set[str]:
    """The decimal marks that some cell proves to be in use."""
    marks = set()
    for text in map(_tidy, columns):
        marked = text[~text.str.fullmatch(_EITHER)]
        for mark in ".,":
            if marked[marked.str.contains(mark, regex=False)].str.fullmatch(_written_with(mark)).any():
                marks.add(mark)
    return marks


def _tidy(text: pd.Series) -> pd.Series:
    odd = text.str.contains(r"[^0-9.,e+\-]|.-$")
    if not odd.any():
        return text
    tidied = text[odd].str.normalize("NFKC").str.strip().str.lower().str.replace("−", "-")
    tidied = tidied.str.replace(r"^\(([^+-].*)\)$", r"-\1", regex=True).str.replace(r"^([0-9].*)-$", r"-\1", regex=True)
    return text.mask(odd, tidied.str.replace(r" ?%$", "e-2", regex=True))


def parse(text: pd.Series, marks: set[str]) -> tuple[pd.Series, pd.Series, pd.Series]:
    """The numbers in `text`, the cells that hold none, and the cells that could be two, given the file's `marks`."""
    text = _tidy(text)
    point, comma = (text.str.fullmatch(_written_with(mark)) for mark in ".,")
    if marks == {","}:
        point &= ~comma
    unclear = text.str.fullmatch(_EITHER) & (len(marks) != 1)
    if not marks:  # 1.234 means what it does to a program, unless the file has commas too
        unclear &= text.str.contains(",", regex=False)
    plain = text.where(point, text.str.replace(".", "", regex=False).str.replace(",", ".", regex=False))
    values = cast(plain.str.replace("[, '’]", "", regex=True).where(point | comma), "float64")
    assert values is not None
    return values, ~(point | comma | text.isin(MISSING) | text.isna()), unclear
