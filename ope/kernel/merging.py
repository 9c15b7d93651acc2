"""Map and merge: all that the mathematics asks of the place where a log is kept."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, Protocol, TypeVar

Part_co = TypeVar("Part_co", covariant=True)
Prepared = TypeVar("Prepared")
Summary = TypeVar("Summary")


class Source(Protocol[Part_co]):
    """A log in parts, each of whole episodes and whole clusters, that can be read any number of times."""

    def map(self, prepare: Callable[[Part_co], Prepared]) -> Source[Prepared]:
        """The same log with `prepare` applied to each part: once if it fits in memory, or else on every pass."""

    def reduce(self, summarize: Callable[[Part_co], Summary]) -> Summary:
        """One pass: summarize each part, and `merge` the summaries."""


def merge(left: Any, right: Any) -> Any:
    """Summaries have a `merge` method, or add up, or are dicts and tuples of summaries. None is the empty summary."""
    if left is None or right is None:
        return right if left is None else left
    if hasattr(left, "merge"):
        return left.merge(right)
    if isinstance(left, dict):
        return {key: merge(left.get(key), right.get(key)) for key in left | right}
    if isinstance(left, tuple):
        return tuple(map(merge, left, right))
    return left + right


def merge_all(summaries: Iterable[Summary]) -> Summary:
    return reduce(merge, summaries)
