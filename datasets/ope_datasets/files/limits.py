"""Limits on a file. They lie far above real use, and stop a damaged or hostile file before it fills the machine."""

from ope_datasets.log.schema import LogError

HEADER_LINES = 100
LINE_LENGTH = 2**26
COLUMNS = 100_000
VALUES = 2_000_000_000
EXPANSION = 200
ALWAYS_UNPACKED = 2**28


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(ALWAYS_UNPACKED, EXPANSION * packed):
        raise LogError(
            f"It unpacks to over {EXPANSION} times its size, which is the limit. "
            "If it is a sound log, save it as plain CSV or as Parquet."
        )


def check_shape(rows: int, columns: int) -> None:
    if columns > COLUMNS:
        raise LogError(f"It has {columns:,} columns, and the limit is {COLUMNS:,}. Store a vector in one column.")
    if rows * columns > VALUES:
        raise LogError(f"It holds {rows * columns:,} values, and the limit is {VALUES:,}. Split it into several files.")
