"""Checks of arguments that several packages share."""

from numbers import Integral
from typing import Any


def check_count(name: str, value: Any) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"`{name}` must be a whole number, at least 1, not {value!r}.")
