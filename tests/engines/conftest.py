import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from logs import with_lengths

from ope.engines import opening, parquet


@pytest.fixture(scope="session")
def walk():
    """A ragged log with every optional column, written by a fair coin."""
    rng = np.random.default_rng(0)
    logs = with_lengths(rng.geometric(0.25, 300))
    rows = len(logs)
    obs, action = rng.integers(3, size=rows), rng.integers(2, size=rows)
    return logs.assign(
        obs=obs,
        action=action,
        reward=action * obs + rng.normal(size=rows),
        behavior_prob=0.5,
        target_prob=np.where(action, 0.6, 0.4) + rng.uniform(-0.05, 0.05, rows),
        other_prob=np.where(action, 0.45, 0.55),
        user=logs.episode // 7,
        visitor=logs.episode * 31 % 40,
        q=action * obs + 1.0,
        v=0.6 * obs + 1.0,
        kept=1.0 + logs.episode % 3,
        day=logs.episode % 2,
    )


@pytest.fixture
def small_pieces(monkeypatch):
    """Stream every Parquet file, some 250 rows at a time."""
    monkeypatch.setattr(opening, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(parquet, "PIECE_BYTES", 10_000)


@pytest.fixture
def save(tmp_path):
    """Writes a log to a new folder, cut into files at the rows `cuts`."""

    def write(logs, cuts=(), row_group_size=100, **options):
        folder = tmp_path / f"log{len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        table = pa.Table.from_pandas(logs, preserve_index=False)
        for number, (start, stop) in enumerate(zip([0, *cuts], [*cuts, len(logs)], strict=True)):
            pq.write_table(table[start:stop], folder / f"part-{number}.parquet", row_group_size, **options)
        return folder

    return write
