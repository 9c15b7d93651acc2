"""Which files a path stands for, and what is in them."""

from __future__ import annotations

import glob
import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pyarrow as pa

from ope_datasets.files import limits
from ope_datasets.formats import minari
from ope_datasets.schema import LogError

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

FORMATS = ("csv", "parquet", "jsonl", "feather", "excel", "dsjson", "rllib", "minari")
SUFFIXES = {
    "csv": "csv", "tsv": "csv", "parquet": "parquet", "pq": "parquet", "feather": "feather", "arrow": "feather",
    "jsonl": "jsonl", "ndjson": "jsonl", "json": "jsonl", "dsjson": "dsjson",
    "xlsx": "excel", "xlsm": "excel", "xls": "excel", "ods": "excel",
}  # fmt: skip
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_STDIN = Path("-")
_BOOKKEEPING = (".", "_", "~$")  # as in Spark's _SUCCESS and Excel's lock files
_PACKED = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
_SIGNATURES = {
    rb"PAR1": "parquet",
    rb"ARROW1": "feather",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "excel",
    rb'\W{0,99}\{\W{0,99}"': "jsonl",
}
_JSON_DIALECTS = {rb'"_label_cost"': "dsjson", rb'"type": ?"(Sample|MultiAgent)Batch"': "rllib"}
_NOT_LOGS = {
    rb"\x80[\x02-\x05]": "It is a pickle, which could run code, so it is never opened.",
    rb"\x93NUMPY|\x89HDF|SQLite format|\xfd7zXZ|%PDF|\x89PNG": "It is not in a format that holds a log.",
}


def list_files(path: Paths) -> list[Path]:
    """The files that a file, folder, glob or list of these stands for, each once. `part-2` comes before `part-10`."""
    given = [path] if isinstance(path, str | os.PathLike) else list(path)
    if not given:
        raise LogError("The list of files is empty.")
    files = (file for each in given for file in _expand(os.fspath(each)))
    return list({file.resolve(): file for file in files}.values())


def _expand(text: str) -> list[Path]:
    if "://" in text or not text:
        raise FileNotFoundError(f"{text!r} is not a local path. Download the log, or pass it as a frame.")
    path = Path(text).expanduser()
    if path.is_dir() and not minari.is_dataset(path):
        return _in_folder(path)
    if path == _STDIN or path.exists():
        return [path]
    matches = sorted(glob.glob(str(path), recursive=True), key=_natural)  # noqa: PTH207 (it may be absolute)
    files = [file for match in matches if not Path(match).name.startswith(_BOOKKEEPING) for file in _expand(match)]
    if not files:
        raise FileNotFoundError(f"No file matches {text!r}.")
    return files


def _in_folder(folder: Path) -> list[Path]:
    visible = [
        file
        for file in sorted(folder.rglob("*"), key=_natural)
        if file.is_file() and not any(part.startswith(_BOOKKEEPING) for part in file.relative_to(folder).parts)
    ]
    formats = {SUFFIXES[suffix(file)] for file in visible if suffix(file) in SUFFIXES}
    if len(formats) != 1:
        held = " and ".join(sorted(formats)) or "no log"
        raise LogError(f"The folder {folder} holds {held} files. Pick the log's with a pattern, as in {folder}/*.csv.")
    if others := [file.name for file in visible if suffix(file) not in SUFFIXES]:
        warnings.warn(f"Left out {len(others)} file(s) of unknown kind in {folder}: {others[:5]}", stacklevel=2)
    return [file for file in visible if suffix(file) in SUFFIXES]


def _natural(path: str | Path) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(path)))]


def suffix(file: Path) -> str:
    """`csv` for `log.CSV.gz`."""
    return (file.with_suffix("") if file.suffix.lower() in COMPRESSIONS else file).suffix.lower()[1:]


def format_of(file: str | os.PathLike[str]) -> str:
    """One of FORMATS, from a file's first bytes and its name."""
    file = Path(file)
    if file.is_dir():
        return "minari"
    with pa.input_stream(file, compression=_compression(file)) as stream:
        head = stream.read(2**16)
    for signature, fault in _NOT_LOGS.items():
        if re.match(signature, head):
            raise LogError(f"{fault} Save the table as Parquet or CSV.")
    by_content = next((name for signature, name in _SIGNATURES.items() if re.match(signature, head)), "csv")
    format = SUFFIXES.get(suffix(file), by_content) if by_content in ("csv", "jsonl") else by_content
    if format == "jsonl":
        return next((name for mark, name in _JSON_DIALECTS.items() if re.search(mark, head)), format)
    return format


def _compression(file: Path) -> str | None:
    with file.open("rb") as stream:
        head = stream.read(4)
    return next((name for signature, name in _PACKED.items() if head.startswith(signature)), None)


@contextmanager
def plain(file: Path) -> Iterator[Path]:
    """A file that can be read many times: itself, or a scratch copy of a pipe or of compressed content."""
    piped = file == _STDIN or not (file.is_file() or file.is_dir())
    if not piped and (file.is_dir() or not _compression(file)):
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        if piped:
            with nullcontext(sys.stdin.buffer) if file == _STDIN else file.open("rb") as source:
                file = Path(folder, "piped")
                with file.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
        yield _unpack(file, Path(folder, f"unpacked.{suffix(file)}")) if _compression(file) else file


def _unpack(file: Path, unpacked: Path) -> Path:
    with pa.OSFile(str(file)) as packed, unpacked.open("wb") as copy:
        source = pa.CompressedInputStream(packed, _compression(file))
        while block := source.read(2**22):
            copy.write(block)
            limits.check_expansion(packed.tell(), copy.tell())
    return unpacked
