"""Which of a file's columns to load, and what to call them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ope_datasets.files import limits
from ope_datasets.schema import ROLES, VECTOR_ROLES, Columns, LogError, locate, missing_column

_GAPS = re.compile(r"[\s_\-\ufeff]+")


def _loosely(name: str) -> str:
    return _GAPS.sub("", name).casefold().replace("behaviour", "behavior")


def _role(name: str) -> str:
    stem, _, number = name.rpartition("_")
    return stem if stem in VECTOR_ROLES and number.isdigit() else name


@dataclass(frozen=True)
class Request:
    """What the caller of `read_logs` wants from a file, and the names that the file has `offered`."""

    columns: Columns
    keep: Collection[str] | None
    offered: list[str] = field(default_factory=list, init=False)

    @cached_property
    def _expected(self) -> list[str]:
        mapped = (name for name in self.columns.values() if name is not None)
        return list(dict.fromkeys([*mapped, *ROLES, *(self.keep or ())]))

    @cached_property
    def _marks_of_a_header(self) -> set[str]:
        return set(map(_loosely, self._expected))

    def recognized(self, names: Sequence[str]) -> int:
        """How many of the expected names are among `names`."""
        return len(self._marks_of_a_header.intersection(map(_loosely, names)))

    def choose(self, header: Sequence[str]) -> dict[str, int]:
        """The name of each column to load → its position in `header`."""
        limits.check_shape(0, len(header))
        names = _Header(header, self._expected)
        self.offered[:] = names.positions
        found = locate(names.positions, self.columns)
        chosen: dict[str, int] = {}
        for role, sources in found.items():
            if self.keep is None or role in self.keep:
                whole = sources == [self.columns.get(role, role)]
                chosen |= {role if whole else f"{role}_{i}": names.position(name) for i, name in enumerate(sources)}
        if self.keep is None:
            return self._with_the_rest(chosen, header)
        for name in self.keep:
            if name in ("episode", "step", "reward") and name not in found and not self._implied(name):
                raise missing_column(name, names.positions)
            if name not in ROLES and (match := names.match(name)) is not None:
                chosen.setdefault(name, names.position(match))
        return chosen

    def _implied(self, role: str) -> bool:
        return self.columns.get(role, role) is None or (role == "step" and self._implied("episode"))

    def _with_the_rest(self, chosen: dict[str, int], header: Sequence[str]) -> dict[str, int]:
        used = set(chosen.values())
        for position, name in enumerate(map(str.strip, header)):
            if position not in used and name and not name.startswith("__index_level_"):
                # A column that lost its role to another must not get it back through its name.
                while name in chosen or name in ROLES or _role(name) in self.columns:
                    name = f"other_{name}"
                chosen[name] = position
        return dict(sorted(chosen.items(), key=lambda item: item[1]))


class _Header:
    """A file's column names, with those that differ from an expected one only in case or spacing spelled our way."""

    def __init__(self, header: Sequence[str], expected: list[str]) -> None:
        spelling = {_loosely(name): name for name in reversed(expected)}
        exact = set(expected).intersection(header)
        self.positions: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(header):
            ours = spelling.get(_loosely(name))
            numbered = re.fullmatch(r"(.+?)[ _](\d+)", name.strip())
            if ours is None and numbered and (stem := spelling.get(_loosely(numbered[1]))):
                ours = f"{stem}_{numbered[2]}"
            self.positions[name if ours is None or ours in exact or name in exact else ours].append(position)

    def match(self, name: str) -> str | None:
        loose = (other for other in self.positions if _loosely(other) == _loosely(name))
        return name if name in self.positions else next(loose, None)

    def position(self, name: str) -> int:
        first, *others = self.positions[name]
        if others:
            raise LogError(f"Columns {first + 1} and {others[0] + 1} are both called {name!r}. Rename one of them.")
        return first
