"""The lines of a text file."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ope_datasets.files import limits
from ope_datasets.schema import LogError

SMALL = 2**16
"""Up to this many bytes, a file is read line by line, which can name the place of any fault."""


def encoding_of(file: Path) -> str:
    import chardet

    with file.open("rb") as stream:
        head = stream.read(2**20)
    known = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]
    found = chardet.detect(head, max_bytes=2**20, include_encodings=known, no_match_encoding="utf-8")
    return found["encoding"] or "utf-8"


def lines(file: Path, encoding: str) -> Iterator[str]:
    """Lines with their endings. A byte outside the encoding becomes an escape, so that distinct ids stay distinct."""
    with file.open(encoding=encoding, errors="backslashreplace", newline="") as stream:
        for number, line in enumerate(iter(lambda: stream.readline(limits.LINE_LENGTH), ""), 1):
            if len(line) == limits.LINE_LENGTH:
                raise LogError(f"Line {number} is over the limit of {limits.LINE_LENGTH:,} characters.")
            yield line
