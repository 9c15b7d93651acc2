"""A log that fits in memory is one part, prepared once."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from ope.kernel import Prepared, Source, Summary

Part = TypeVar("Part")


class InMemory(Source[Part]):
    def __init__(self, part: Part) -> None:
        self.part = part

    def map(self, prepare: Callable[[Part], Prepared]) -> Source[Prepared]:
        return InMemory(prepare(self.part))

    def reduce(self, summarize: Callable[[Part], Summary]) -> Summary:
        return summarize(self.part)
