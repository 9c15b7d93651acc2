"""What is written reads back the same, and a damaged file never crashes the reader."""

import csv
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ope_datasets.files import read_logs, write_logs
from ope_datasets.log.checks import Log
from ope_datasets.log.schema import LogError
from ope_datasets.log.table import Table

NAMES = ["log.csv", "log.tsv.gz", "log.parquet", "log.feather", "log.jsonl"]
AWKWARD = [
    "007",
    "7",
    " 7",
    "",
    "NA",
    "=1+1",
    "'=1+1'",
    "'",
    "-1",
    "a,b",
    'a"b',
    "a\nb",
    "\ta",
    "e\u0308",
    "ë",
    "Total",
    "1.5E+15",
]


def batch(frame, name):
    return Table(frame, {"obs": name}).batch("obs").tolist() if name == "obs" else frame[name].tolist()


@st.composite
def logs(draw):
    labels = st.sampled_from([st.integers(-(2**63), 2**63 - 1), st.sampled_from(AWKWARD) | st.text(max_size=4)])
    ids = draw(st.lists(draw(labels), min_size=1, max_size=4, unique=True))
    places = [(id, step) for id in ids for step in range(draw(st.integers(1, 3)))]

    def column(values):
        return draw(st.lists(values, min_size=len(places), max_size=len(places)))

    return pd.DataFrame(places, columns=["episode", "step"]).assign(
        reward=column(st.floats(-1e100, 1e100)),
        behavior_prob=np.array(column(st.floats(2**-20, 1, width=32)), np.float32),
        target_logprob=column(st.floats(max_value=0)),
        obs=[np.array(cell) for cell in column(st.tuples(st.floats(-9, 9), st.floats(-9, 9)))],
        action=column(st.integers(0, 3)),
    )


@pytest.mark.parametrize("name", NAMES)
@given(logs())
def test_any_log_survives(name, log):
    with tempfile.TemporaryDirectory() as folder:
        write_logs(log, Path(folder, name))
        back = read_logs(Path(folder, name))
    assert list(back) == list(log)
    assert list(map(str, back["episode"])) == list(map(str, log["episode"]))
    for column in list(log)[1:]:
        assert batch(back, column) == batch(log, column)


@pytest.mark.parametrize("name", NAMES)
@given(logs(), st.floats(0, 1), st.integers(0, 10**4), st.binary(max_size=3))
def test_a_damaged_file_is_a_log_error_or_a_log(name, log, place, lost, noise):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, name)
        write_logs(log, file)
        content = file.read_bytes()
        at = int(place * len(content))
        file.write_bytes(content[:at] + noise + content[at + (lost if lost % 2 else len(noise)) :])
        with suppress(LogError):
            assert np.isfinite(Log(read_logs(file)).reward.values).all()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "step",
    [
        pd.to_datetime(["2024-01-02 03:04:05.678901", "2024-02-01 00:00:00.0"]),
        pd.to_datetime(["2024-01-02", "2024-02-01"]).tz_localize("Asia/Tokyo"),
        pd.to_timedelta([1, 100_000], unit="s"),
    ],
)
def test_times_matrices_categories_and_a_named_index(tmp_path, name, step):
    obs = np.arange(8.0).reshape(2, 2, 2)
    log = pd.DataFrame({"episode": [1, "a"], "step": step, "obs": list(obs), "action": pd.Categorical(["up", "=x"])})
    write_logs(log.set_index("episode"), tmp_path / name)
    back = read_logs(tmp_path / name)
    assert back[["episode", "step", "action"]].to_dict("list") == {
        "episode": ["1", "a"],
        "step": list(step),
        "action": ["up", "=x"],
    }
    assert batch(back, "obs") == obs.tolist()


def test_a_spreadsheet_finds_no_formula(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1"]
    write_logs(pd.DataFrame({"episode": formulas, "=note": formulas}), tmp_path / "log.csv")
    with (tmp_path / "log.csv").open(newline="") as file:
        assert {cell[0] for row in csv.reader(file) for cell in row} == {"e", "'"}
    assert read_logs(tmp_path / "log.csv").to_dict("list") == {"episode": formulas, "=note": formulas}


def test_a_refusal_leaves_the_old_file(tmp_path):
    (tmp_path / "log.csv").write_text("old")
    with pytest.raises(LogError, match="mixes types"):
        write_logs(pd.DataFrame({"episode": [1, "1"]}), tmp_path / "log.csv")
    with pytest.raises(ValueError, match="End its name in"):
        write_logs(pd.DataFrame({"episode": [1]}), tmp_path / "log.xlsx")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
