"""Turning columns of text into the values that their roles call for."""

from __future__ import annotations

import json
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ope_datasets.files import labels, numbers, times
from ope_datasets.schema import ROLES, VECTOR_ROLES, LogError

IDS = ("episode", "cluster")
FLAGS = ("terminated", "truncated")
NUMBERS = tuple(role for role in ROLES if role not in (*IDS, *FLAGS, *VECTOR_ROLES, "step"))
_LIKE_AN_ID = "^(0[0-9]+|-?[0-9]{16,})$"
_TRUTH = {"true": True, "false": False}
_FLAG_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "1,0", "wahr", "vrai", "verdadero"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "0,0", "falsch", "faux", "falso"], False),
}


def typed(frame: pd.DataFrame, *, labels_are_exact: bool = False) -> pd.DataFrame:
    """`frame` with its text read as values. Its index holds each row's line in the file, for errors.

    A format that tells text from numbers has exact labels: only the columns that cannot hold text are read.
    """
    cells = _Cells(frame)
    readers = {"step": cells.steps} | dict.fromkeys(NUMBERS, cells.numbers) | dict.fromkeys(FLAGS, cells.flags)
    if not labels_are_exact:
        readers = dict.fromkeys(cells.text, cells.anything) | dict.fromkeys(IDS, cells.ids) | readers
    values = {name: readers[name](name) if name in readers and name in cells.text else frame[name] for name in frame}
    return pd.DataFrame(values, frame.index, copy=False)


class _Cells:
    def __init__(self, frame: pd.DataFrame) -> None:
        self.text = {name: frame[name] for name in frame.columns if frame[name].dtype == "str"}

    def _refuse(self, name: str, bad: pd.Series, remedy: str) -> None:
        if bad.any():
            line, count = bad.idxmax(), f" (the first of {bad.sum():,} such cells)" if bad.sum() > 1 else ""
            cell = self.text[name].iloc[int(bad.argmax())]
            raise LogError(f"Line {line}: column {name!r} holds {cell[:60]!r}{count}. {remedy}")

    @cached_property
    def _marks(self) -> set[str]:
        return numbers.decimal_marks(text for name, text in self.text.items() if name in NUMBERS)

    @cached_property
    def _has_commas(self) -> bool:
        return any(text.str.contains(",", regex=False).any() for name, text in self.text.items() if name in NUMBERS)

    def _plain(self, name: str) -> pd.Series | None:
        """The column by a quick cast, unless commas elsewhere could make 1.234 a thousand."""
        return None if self._has_commas else numbers.cast(self.text[name], "float64")

    def _parse(self, name: str) -> tuple[pd.Series, pd.Series]:
        text = self.text[name]
        if (values := self._plain(name)) is not None:
            return values, pd.Series(False, text.index)
        marks = self._marks if name in NUMBERS else numbers.decimal_marks([text]) or self._marks
        values, bad, unclear = numbers.parse(text, marks)
        if not bad.any():
            self._refuse(name, unclear, "It may have thousands or decimals. Write numbers as 1234 or 1234.5.")
        return values, bad

    def numbers(self, name: str) -> pd.Series:
        values, bad = self._parse(name)
        if bad.any() and (truths := self._words(name, _TRUTH)) is not None:
            return truths.astype(float)
        self._refuse(name, bad, "That is not a number. Correct the cell, or remove the row if it is not a decision.")
        return values

    def _words(self, name: str, meanings: dict[str, bool]) -> pd.Series | None:
        """The column as booleans, if it has only these words and blanks."""
        words = self.text[name].str.strip().str.lower()
        blank = words.isna() | words.isin(numbers.MISSING)
        if blank.all() or not (blank | words.isin(meanings)).all():
            return None
        truths = words.isin([word for word, meaning in meanings.items() if meaning])
        return truths.astype("boolean").mask(blank) if blank.any() else truths

    def flags(self, name: str) -> pd.Series:
        if (flags := self._words(name, _FLAG_WORDS)) is not None:
            return flags
        words = self.text[name].dropna().str.strip().str.lower()
        bad = ~words.isin([*_FLAG_WORDS, *numbers.MISSING])
        self._refuse(name, bad.reindex(self.text[name].index, fill_value=False), "Write true or false, or 1 or 0.")
        return pd.Series(pd.NA, self.text[name].index, "boolean")

    def steps(self, name: str) -> pd.Series:
        if (whole := numbers.cast(self.text[name], "int64")) is not None:
            return whole
        values, bad = self._parse(name)
        if bad.sum() <= values.notna().sum():
            self._refuse(name, bad, "That is not a whole number, as the other steps are.")
            if ((values == values.round()) & (values.abs() < 2**53)).all():
                return values.astype(np.int64)
            serial_dates = values.between(25_569, 73_050).all()  # as a spreadsheet counts the days of 1970 to 2099
            return pd.to_datetime(values, unit="D", origin="1899-12-30").dt.round("ms") if serial_dates else values
        moments, faults = times.parse(labels.tidy(self.text[name]))
        for remedy, cells in faults.items():
            self._refuse(name, cells, remedy)
        return moments

    def ids(self, name: str) -> pd.Series:
        if (whole := labels.integers(self.text[name])) is not None:
            return whole
        if not labels.occurs(f"{labels.UNTIDY}|{labels.ROUNDED}", self.text[name]):
            return self.text[name]
        text = labels.tidy(self.text[name])
        remedy = "A spreadsheet has rounded this id, so ids may have merged. Export the column again, as text."
        self._refuse(name, self.text[name].str.fullmatch(labels.ROUNDED), remedy)
        whole = labels.integers(text)
        return text if whole is None else whole

    def anything(self, name: str) -> pd.Series:
        """Numbers, booleans, times or vectors if every cell is one. Digits that look like ids stay text."""
        if (whole := labels.integers(self.text[name])) is not None:
            return whole
        if (values := self._plain(name)) is not None and not labels.occurs(_LIKE_AN_ID, self.text[name]):
            return values
        text = labels.tidy(self.text[name])
        if (whole := labels.integers(text)) is not None:
            return whole
        filled = text.dropna()
        if name in VECTOR_ROLES and len(filled) and filled.str.match(r"[\[(]").all():
            self._refuse(name, text.str.contains("...", regex=False), "The vector was cut short. Use ope.write_logs.")
            return _vectors(text)
        if filled[:20].str.match("[0-9]{4}-[0-9]{2}-[0-9]{2}").all() and len(filled):
            moments, faults = times.parse(text)
            return text if any(cells.any() for cells in faults.values()) else moments
        if (truths := self._words(name, _TRUTH)) is not None:
            return truths
        if numbers.parse(text[:20], set())[1].any() or labels.occurs(_LIKE_AN_ID, text):
            return text
        values, bad = self._parse(name)
        return text if bad.any() or (values.isna().all() and len(filled)) else values


def _vectors(text: pd.Series) -> pd.Series:
    """Cells such as [1.5, 2], (1, 2) or NumPy's [1.5 2. ] as arrays; any other text in brackets is a label."""

    def vector(cell: str) -> Any:
        inner = cell[1:-1]
        values = np.array(json.loads(f"[{inner}]") if "," in cell or "[" in inner else inner.split())
        return values.astype(float) if values.dtype.kind not in "ib" else values

    try:
        return text.astype(object).map(vector, na_action="ignore")
    except (ValueError, TypeError, RecursionError):
        return text
