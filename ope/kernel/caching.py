"""Attributes that are worked out on first use, by whichever thread asks."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class cached(Generic[Value]):
    """`functools.cached_property` without its lock, which in Python 3.11 lets only one thread work at a time."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, owner: object, _: type) -> Value:
        value = vars(owner)[self._compute.__name__] = self._compute(owner)
        return value
