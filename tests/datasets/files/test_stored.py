"""Files that `write_logs` of release 0.1.0 wrote open whole."""

from pathlib import Path

import pytest

import ope
from ope.engines import opening

STORED = Path(__file__).parent / "stored"
LOG = {
    "episode": [" 7", "7", "007", "=1+1", "'a'", "Total"],
    "step": [0] * 6,
    "obs": [1, 2, 1, 2, 1, 2],
    "action": [1, 2, 2, 1, 1, 2],
    "reward": [1.234, 0.5, 1200, -2, 0, 1e-9],
    "behavior_prob": [0.5] * 6,
    "terminated": [True] * 6,
    "note": ["é", "a,b", 'a"b', "a\nb", "NA", " x"],
}


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet", "feather"])
def test_every_cell_comes_back(ending):
    assert ope.read_logs(STORED / f"log-0.1.0.{ending}")[list(LOG)].to_dict("list") == LOG


@pytest.mark.parametrize(("ending", "streamed"), [("parquet", False), ("parquet", True), ("feather", False)])
def test_starts_in_the_metadata_become_columns(ending, streamed, monkeypatch):
    if streamed:
        monkeypatch.setattr(opening, "IN_MEMORY_BYTES", 0)
    value = 2 * (0.9 * 1.234 + 0.7 * 0.5 + 0.1 * 1200 - 0.3 * 2) / 6
    assert ope.evaluate(STORED / f"log-0.1.0.{ending}", [[0.9, 0.1], [0.3, 0.7]])["is"].value == pytest.approx(value)
