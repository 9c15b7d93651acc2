"""Columns, paths, workbooks, other libraries' frames and limits."""

import gzip
from datetime import datetime
from decimal import Decimal

import duckdb
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ope_datasets.files import as_frame, format_of, limits, list_files, read_logs, write_logs
from ope_datasets.log.schema import LogError

THEIRS = pd.DataFrame(
    {"Stay": ["a", "b", "a"], "step": [5, 5, 5], "click": [1.0, 0, 2], "reward": [9.0, 9, 9],
     "New Policy": [0.1, 0.2, 0.3], "x_0": [1.5, 2, 3], "x_1": [4.5, 5, 6]}
)  # fmt: skip
COLUMNS = {"episode": "stay", "step": None, "reward": "click", "obs": "x"}


@pytest.fixture(params=["csv", "parquet", "feather", "jsonl", "xlsx"])
def theirs(request, tmp_path):
    file = tmp_path / f"log.{request.param}"
    THEIRS.to_excel(file, index=False) if request.param == "xlsx" else write_logs(THEIRS, file)
    return file


def test_columns_come_back_under_our_names(theirs):
    frame = read_logs(theirs, columns=COLUMNS)
    assert set(frame) == {"episode", "step", "reward", "obs_0", "obs_1", "New Policy", "other_step", "other_reward"}
    assert frame[["step", "reward"]].to_dict("list") == {"step": [0, 0, 1], "reward": [1, 0, 2]}


def test_only_the_columns_to_keep_are_loaded(theirs):
    frame = read_logs(theirs, columns=COLUMNS, keep=["episode", "step", "reward", "cluster", "new_policy", "click"])
    assert set(frame) == {"episode", "step", "reward", "new_policy", "click"}
    assert frame["new_policy"].tolist() == [0.1, 0.2, 0.3]


def test_every_row_an_episode(theirs):
    frame = read_logs(theirs, columns={"episode": None}, keep=["episode", "step", "reward"])
    assert frame.to_dict("list") == {"reward": [9, 9, 9], "episode": [0, 1, 2], "step": [0, 0, 0]}


def test_a_missing_column_lists_all_that_the_file_has(theirs):
    with pytest.raises(LogError, match=r"no column 'episode'. It has: 'Stay', .*'x_1'"):
        read_logs(theirs, keep=["episode", "reward"])
    with pytest.raises(LogError, match="Did you mean 'click'"):
        read_logs(theirs, columns={"reward": "clicks"})


def test_the_format_shows_without_a_suffix(theirs):
    bare = theirs.rename(theirs.with_suffix(""))
    assert format_of(bare) == theirs.suffix[1:].replace("xlsx", "excel")


def test_a_file_cut_in_half(theirs):
    theirs.write_bytes(theirs.read_bytes()[: theirs.stat().st_size // 2 + 9])
    with pytest.raises(LogError, match=theirs.name):
        read_logs(theirs)


def test_an_episode_may_span_files(tmp_path):
    for name, rows in {"part-1": "7,1\n", "part-2": "7,2\n007,0\n", "part-3": "", "part-10": "7,3\n"}.items():
        (tmp_path / f"{name}.csv").write_text("episode,reward\n" + rows)
    (tmp_path / "_SUCCESS").touch()
    files = list_files(tmp_path)
    for path in (tmp_path, tmp_path / "part-*.csv", files, files + files):
        frame = read_logs(path, columns={"step": None})
        assert frame.to_numpy().tolist() == [["7", 1, 0], ["7", 2, 1], ["007", 0, 0], ["7", 3, 2]]


def test_folders_that_hold_more_than_one_log(tmp_path):
    (tmp_path / "a.csv").write_text("reward,sample_weight\n1,2\n")
    (tmp_path / "a.csv.1").write_text("reward\n1\n")
    with pytest.warns(UserWarning, match="a.csv.1"):
        read_logs(tmp_path)
    with pytest.raises(LogError, match=r"Only one of .* has 'sample_weight'"):
        read_logs(tmp_path / "a.*")
    write_logs(THEIRS, tmp_path / "a.parquet")
    with pytest.raises(LogError, match="csv and parquet"):
        read_logs(tmp_path)
    with pytest.raises(FileNotFoundError, match="No file matches"):
        read_logs(tmp_path / "*.tsv")


def test_partition_folders_give_columns(tmp_path):
    pd.DataFrame({"cluster": ["007", "7"], "reward": [1.0, 2]}).to_parquet(tmp_path, partition_cols=["cluster"])
    assert sorted(read_logs(tmp_path).to_numpy().tolist()) == [[1, "007"], [2, "7"]]


def test_a_stored_index_gives_columns(tmp_path):
    THEIRS.set_index(["Stay", "step"]).to_parquet(tmp_path / "log.parquet")
    assert set(read_logs(tmp_path / "log.parquet")) == set(THEIRS)


def workbook(file, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file


def test_workbooks(tmp_path):
    file, noon = tmp_path / "log.xlsx", datetime(2024, 1, 2, 12)
    header = [None, "Episode", "Step", "Reward", "Terminated"]
    rows = [["Export"], [], header, [None, "007", noon, 1.234, True], [], [None, 7, "2024-01-02", "0,5", 0]]
    frame = read_logs(workbook(file, notes=[["reward", "is in dollars"]], data=rows))
    assert frame.to_numpy().tolist() == [["007", noon, 1.234, True], ["7", noon.replace(hour=0), 0.5, False]]
    with pytest.raises(LogError, match="Line 7: column 'reward' holds 'lots'"):
        read_logs(workbook(file, data=[*rows, [None, 8, noon, "lots", 0]]))
    with pytest.raises(LogError, match="Sheets 'may' and 'june' both hold a log"):
        read_logs(workbook(file, may=rows, june=rows))


DATA = {"episode": ["a", "b"], "reward": [0.1, 2.0]}


@pytest.mark.parametrize(
    "make",
    [
        lambda: pl.DataFrame(DATA),
        lambda: pl.LazyFrame(DATA),
        lambda: pl.DataFrame(DATA).cast({"episode": pl.Categorical}),
        lambda: pa.table(DATA),
        lambda: pa.record_batch(DATA),
        lambda: duckdb.sql("select * from (values ('a', 0.1), ('b', 2.0)) t(episode, reward)"),
    ],
)
def test_other_libraries_frames(make):
    frame = as_frame(make())
    assert frame.to_dict("list") == DATA
    assert frame["reward"].dtype == float


def test_whole_decimals_stay_apart():
    for big in (10**17, 10**25):
        assert as_frame(pa.table({"episode": [Decimal(big), Decimal(big + 1)]}))["episode"].nunique() == 2


@pytest.mark.parametrize("thing", [DATA, [1], None, pd.Series([1]), pl.Series([1])])
def test_anything_else_is_refused(thing):
    with pytest.raises(TypeError, match="pandas, Polars, Arrow or DuckDB"):
        as_frame(thing)


@pytest.mark.parametrize(
    ("limit", "value", "name", "message"),
    [
        ("LINE_LENGTH", 20, "log.csv", "Line 1 is over"),
        ("COLUMNS", 6, "log.csv", "7 columns"),
        ("VALUES", 20, "log.parquet", "21 values"),
    ],
)
def test_limits(tmp_path, monkeypatch, limit, value, name, message):
    write_logs(THEIRS, tmp_path / name)
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(LogError, match=message):
        read_logs(tmp_path / name)


def test_a_file_that_unpacks_without_end(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED", 1000)
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(b"reward\n" * 10**6))
    with pytest.raises(LogError, match="unpacks to over"):
        read_logs(tmp_path / "log.csv.gz")
