"""A folder is read whole and once, or refused by name. Names and numbers are settled for the whole log."""

import gzip
import json
import tempfile
from contextlib import nullcontext
from decimal import Decimal

import dask.dataframe as dd
import pandas as pd
import pytest
from click.testing import CliRunner

import ope
from ope.cli import main
from ope.engines import opening
from ope_datasets.files import paths, read_logs, write_logs
from ope_datasets.log.schema import LogError

LOG = pd.DataFrame({"episode": [0, 1], "step": 0, "reward": [1.0, 3.0], "behavior_prob": 0.5, "target_prob": 0.5})


def put(file, content=LOG):
    file.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        file.write_text(content, encoding="utf-8")
    elif file.suffix in (".csv", ".jsonl"):
        write_logs(content, file)
    else:
        content.to_parquet(file)
    return file


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture(params=["in memory", "streamed"])
def engine(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(opening, "IN_MEMORY_BYTES", 0)


def test_any_column_shows_the_decimal_mark(tmp_path):
    file = put(tmp_path / "a.csv", "episode;step;reward;old;new\n1;0;1.200;0,5;0,5\n2;0;1.200;0,5;0,5\n")
    report = json.loads(run("evaluate", file, "--behavior", "old", "--target", "new", "--json").stdout)
    assert report["best"]["value"] == pytest.approx(1200)
    assert read_logs(file, keep=["reward"])["reward"].tolist() == [1200] * 2
    frame = pd.read_csv(file, sep=";", dtype=str)
    write_logs(frame, tmp_path / "text.parquet")
    write_logs(frame, tmp_path / "text.jsonl")
    for logs in (frame, dd.from_pandas(frame, 2), tmp_path / "text.parquet", tmp_path / "text.jsonl"):
        assert ope.evaluate(logs, "new", behavior="old").best.value == pytest.approx(1200)


def test_any_file_shows_the_decimal_mark_and_the_order_of_dates(tmp_path):
    put(tmp_path / "a.csv", "episode;step;reward\na;01/02/2024;1.200\n")
    put(tmp_path / "b.csv", "episode;step;reward\nb;13/02/2024;0,5\n")
    frame = read_logs(tmp_path)
    assert (frame["reward"].tolist(), frame["step"].dt.month.tolist()) == ([1200, 0.5], [2, 2])
    put(tmp_path / "c.csv", "episode;step;reward\nc;13/02/2024;0.5\n")
    with pytest.raises(LogError, match=r"a.csv: Line 2: column 'reward' holds '1.200'"):
        read_logs(tmp_path)


def test_a_number_among_text_keeps_its_value(tmp_path):
    file = put(tmp_path / "a.jsonl", '{"reward": 1.234}\n{"reward": "0,5"}\n')
    assert read_logs(file)["reward"].tolist() == [1.234, 0.5]
    assert ope.evaluate(LOG.assign(reward=[1.234, "0,5"])).behavior.value == pytest.approx(0.867)


def test_names_are_read_alike_everywhere(tmp_path, engine):
    frame = LOG.assign(**{"Sample Weight": [9, 1], "New Prob": 0.5}).rename(columns={"reward": "REWARD "})
    files = put(tmp_path / "a.csv", frame), put(tmp_path / "a.parquet", frame)
    indexed = frame.set_index("episode")
    for logs in (frame, indexed, frame.set_index(["episode", "step"]), dd.from_pandas(indexed, 2), *files):
        assert ope.evaluate(logs, "new_prob").best.value == pytest.approx(1.2)
    with pytest.raises(LogError, match="'REWARD ' and 'Reward' could both be 'reward'"):
        ope.evaluate(frame.assign(Reward=0))


@pytest.mark.parametrize("labels", [["1.1", "1.10"], ["1E3", "1000"], ["1,1", "1,10"]])
@pytest.mark.parametrize("name", ["action", "obs", "site"])
def test_labels_that_are_one_number_stay_apart(tmp_path, labels, name):
    for part, label in enumerate(labels):
        put(tmp_path / f"{part}.csv", f"reward;{name}\n1;{label}\n")
    with pytest.warns(UserWarning, match="read as labels") if name != "site" else nullcontext():
        assert read_logs(tmp_path)[name].tolist() == labels
    assert read_logs(tmp_path, columns={"obs": [name]})["obs_0"].nunique() == 1


def test_measurements_stay_numbers(tmp_path):
    frame = read_logs(put(tmp_path / "a.csv", "obs_0,action\n1.5,-0.0\n1.50,0\n2,2.0\n2.00,2\n"))
    assert frame.to_dict("list") == {"obs_0": [1.5, 1.5, 2, 2], "action": [0, 0, 2, 2]}
    for rest in (["-1"], [f"{index}.25" for index in range(30)]):
        assert read_logs(put(tmp_path / "a.csv", "\n".join(["obs", "0.5", "0.50", *rest])))["obs"].dtype == float


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("other", ["2", 2.0])
def test_one_label_in_two_files(tmp_path, ending, other, engine):
    for part, label in enumerate([2, other, "2"]):
        rows = LOG.assign(episode=LOG.episode + 2 * part, obs=0, action=label, cluster=label)
        put(tmp_path / f"{part}.{ending}", rows.to_csv(index=False) if ending == "csv" else rows)
    assert read_logs(tmp_path)[["action", "cluster"]].nunique().tolist() == [1, 1]
    report = ope.evaluate(tmp_path, pd.Series({2: 1.0}))
    assert (report["is"].value, report.facts.clusters) == (pytest.approx(4), 1)


def days(folder, ending, name=int):
    for day in (1, 2):
        times = pd.to_datetime([f"2024-01-0{day} 09:0{minute}" for minute in range(4)])
        rows = pd.DataFrame({"id": [*map(name, [0, 0, 1, 1])], "step": times, "reward": 1.0, "behavior_prob": 1.0})
        put(folder / f"day{day}.{ending}", rows)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("name", [int, lambda id: id + 1, "run-{:03}".format])
@pytest.mark.parametrize("step", [{}, {"step": None}])
def test_files_that_each_count_their_own_episodes(tmp_path, ending, name, step, engine):
    days(tmp_path, ending, name)
    with pytest.raises(LogError, match=r"day1.* and .*day2.*\['file', 'id'\].*\['id'\]"):
        ope.evaluate(tmp_path, 1.0, columns={"episode": "id"} | step)
    for key, value in [(["file", "id"], 2), (["id"], 4)]:
        assert ope.evaluate(tmp_path, 1.0, columns={"episode": key} | step).behavior.value == value


def test_the_advice_on_restarts_works_on_the_command_line(tmp_path):
    days(tmp_path, "csv")
    assert "--column episode=file,id" in run("check", tmp_path, "-c", "episode=id").stderr
    assert "in 4 episodes" in run("check", tmp_path, "-c", "episode=file,id").stdout
    assert "in 2 episodes" in run("check", tmp_path, "-c", "episode=id,").stdout


def test_episodes_that_span_files_need_no_option(tmp_path):
    rows = pd.DataFrame({"episode": sorted([*range(9)] * 10), "step": pd.date_range("2024", periods=90), "reward": 1})
    for name, order in {"cut": rows, "dealt": rows.sample(frac=1, random_state=0)}.items():
        for start in (0, 35, 70):
            put(tmp_path / name / f"{start}.parquet", order[start : start + 35])
        assert read_logs(tmp_path / name)["episode"].value_counts().tolist() == [10] * 9


def test_stray_spaces_split_no_episode(tmp_path, engine):
    rows = LOG.assign(episode=["a", "a "], step=pd.to_datetime(["2024-01-01", "2024-01-02"]))
    rows.to_csv(tmp_path / "a.csv", index=False)
    rows.to_json(tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso")
    for name in ("a.csv", "a.jsonl"):
        assert ope.evaluate(tmp_path / name).facts.episodes == 1
    for logs in (rows, dd.from_pandas(rows, 2), put(tmp_path / "a.parquet", rows), LOG.assign(cluster=["a", " a"])):
        with pytest.raises(LogError, match="only by spaces"):
            ope.evaluate(logs)


def test_whole_spreadsheet_dates_as_steps(tmp_path):
    rows = LOG.assign(episode=0, step=[45730, 45726])
    for logs in (rows, put(tmp_path / "a.csv", rows), rows.assign(step=rows.step + 0.5)):
        assert ope.evaluate(logs, gamma=0.5).behavior.value == 3.5
    with pytest.raises(LogError, match="If they are dates or times"):
        ope.evaluate(rows.assign(step=[20250314, 20250318]))


@pytest.mark.parametrize(
    ("mark", "name"),
    [("_delta_log/0.json", "Delta Lake"), ("metadata/v1.metadata.json", "Iceberg"), (".hoodie/a.commit", "Hudi")],
)
def test_tables_that_keep_deleted_files_are_refused(tmp_path, mark, name):
    table = tmp_path / "table"
    put(table / mark, "{}")
    files = [put(table / "data" / f"{part}.parquet") for part in "ab"]
    for path in (table, tmp_path, table / "data", table / "**/*.parquet", files):
        with pytest.raises(LogError, match=f"is an? {name} table.*Load it with"):
            ope.evaluate(path)
    assert len(read_logs(files[0])) == 2


def test_a_real_delta_table(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake(tmp_path, LOG.assign(reward=0.0))
    deltalake.write_deltalake(tmp_path, LOG, mode="overwrite")
    with pytest.raises(LogError, match=r"deltalake.DeltaTable\(folder\).to_pandas\(\)"):
        ope.evaluate(tmp_path, columns={"episode": None})
    assert ope.evaluate(deltalake.DeltaTable(tmp_path).to_pandas()).best.value == pytest.approx(2)


def test_sparks_unfinished_copies_are_not_counted(tmp_path):
    files = [put(tmp_path / "day=1/a.parquet"), put(tmp_path / "_temporary/0/day=1/a.parquet")]
    assert len(read_logs(tmp_path)) == len(read_logs(tmp_path / "**/*.parquet")) == 2
    assert len(read_logs(tmp_path / "_temporary/**/*.parquet")) == 2
    with pytest.raises(LogError, match="unfinished"):
        read_logs(files)


def test_links_are_followed_once(tmp_path):
    put(tmp_path / "logs/a.csv"), put(tmp_path / "elsewhere/b.csv")
    for name, target in {"linked": "elsewhere", "again": "elsewhere", "circle": "logs"}.items():
        (tmp_path / "logs" / name).symlink_to(tmp_path / target)
    assert len(read_logs(tmp_path / "logs")) == 4
    (tmp_path / "logs/lost").symlink_to(tmp_path / "unmounted")
    with pytest.raises(LogError, match="lost links to nothing"):
        read_logs(tmp_path / "logs")


@pytest.mark.parametrize("content", [LOG, LOG.to_csv(index=False)], ids=["parquet", "csv"])
def test_hives_files_have_no_suffix(tmp_path, content):
    put(tmp_path / "day=1/000000_0", content), put(tmp_path / "day=2/000000_0", content)
    assert read_logs(tmp_path)["day"].tolist() == [1, 1, 2, 2]


def test_a_file_that_may_be_part_of_the_log_is_never_passed_over(tmp_path):
    content = put(tmp_path / "a.csv").read_text()
    put(tmp_path / "README", "Exported on Monday\n"), put(tmp_path / "b", content)
    with pytest.warns(UserWarning, match="README"):
        assert len(read_logs(tmp_path)) == 4
    (tmp_path / "README").unlink()
    with pytest.raises(LogError, match=r"a.csv.1 looks like the log's other files"):
        read_logs(put(tmp_path / "a.csv.1", content).parent)
    (tmp_path / "a.csv.1").rename(tmp_path / "a.csv.gz").write_bytes(gzip.compress(content.encode()))
    with pytest.raises(LogError, match="packed copy"):
        read_logs(tmp_path)


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_hives_default_partition_is_a_missing_value(tmp_path, ending, engine):
    put(tmp_path / f"cluster=7/a.{ending}")
    put(tmp_path / f"cluster=__HIVE_DEFAULT_PARTITION__/a.{ending}", LOG.assign(episode=[2, 3]))
    assert read_logs(tmp_path)["cluster"].isna().tolist() == [False, False, True, True]
    with pytest.raises(LogError, match="'cluster' has no value"):
        ope.evaluate(tmp_path)


@pytest.mark.parametrize(("word", "encoding"), [("Москва", "cp1251"), ("Łódź", "cp1250"), ("東京", "cp932")])
@pytest.mark.parametrize("rows_before", [0, 200_000])
def test_other_code_pages_are_named_and_not_garbled(tmp_path, word, encoding, rows_before):
    file = tmp_path / "a.csv"
    file.write_bytes(("reward,obs\n" + "1,abcd\n" * rows_before + f"1,{word}\n").encode(encoding))
    with pytest.raises(LogError, match=f"{word}.*--encoding"):
        read_logs(file)
    assert read_logs(file, encoding=encoding)["obs"].iloc[-1] == word
    assert run("check", file, "-c", "episode=", "--encoding", encoding).exit_code == 0
    with pytest.raises(LogError, match=f"Line {rows_before + 2} is not utf-8"):
        read_logs(file, encoding="utf-8")


@pytest.mark.parametrize("command", [["evaluate"], ["rank", "-t", "target_prob"]])
def test_a_page_replaces_no_input(tmp_path, command):
    file = put(tmp_path / "logs/a.csv")
    before, policy = file.read_text(), put(tmp_path / "policy.csv", "0.5,0.5\n")
    (tmp_path / "link.html").symlink_to(file)
    for path in (file.parent, file.parent / "*.csv"):
        for page in (file, tmp_path / "link.html", policy):
            assert run(*command, path, "--html", page).exit_code == 2
    assert (file.read_text(), policy.read_text()) == (before, "0.5,0.5\n")
    for flag in ([], ["--labels"]):
        assert run(*command, file, "--html", tmp_path / "page.html", *flag).exit_code == 0
        assert (">Episode<" in (tmp_path / "page.html").read_text(encoding="utf-8")) == bool(flag)


def test_collecting_replaces_no_policy(tmp_path):
    policy = put(tmp_path / "policy.csv", "0.5,0.5\n")
    assert run("collect", "ope/Graph-v0", "--behavior", policy, "-o", policy).exit_code == 2
    assert policy.read_text() == "0.5,0.5\n"


def test_a_group_keeps_the_decimal_mark_of_the_whole_log():
    logs = LOG.assign(reward=["1.200", "0,5"], site=["a", "b"])
    assert ope.breakdown(logs, by="site")["behavior"].tolist() == [1200, 0.5]


def test_other_columns_keep_their_names(tmp_path):
    names = {"click": 1, "reward_1": 2, "cluster key id": 3, "x": 4, "Obs 0": 5}
    frame = read_logs(put(tmp_path / "a.csv", pd.DataFrame([names])), columns={"reward": "click", "obs": ["x"]})
    assert list(frame) == ["reward", "reward_1", "cluster key id", "obs_0", "other_Obs 0"]


@pytest.mark.parametrize("note", ["3,7", "192.168.100.101", "(2)"])
def test_text_that_could_be_a_number_changes_none(tmp_path, note):
    logs = pd.DataFrame({"episode": "1,2", "reward": [1.125, 2.375], "note": note})
    logs.to_csv(tmp_path / "pandas.csv", index=False)
    assert read_logs(tmp_path / "pandas.csv")["reward"].tolist() == [1.125, 2.375]
    for name in ("a.csv", "a.tsv"):
        write_logs(logs, tmp_path / name)
        assert read_logs(tmp_path / name).to_dict("list") == logs.to_dict("list")


def test_probabilities_show_the_decimal_mark_before_other_columns_do(tmp_path):
    for content in ("reward;behavior_prob;app\n1.200;0,5;2.1\n", 'reward,old\n1.200,"0,5"\n'):
        assert read_logs(put(tmp_path / "a.csv", content), keep=["reward"])["reward"].tolist() == [1200]


@pytest.mark.parametrize("users", [["u", "u "], ["7", "7.0"], ["7", " 7"]])
@pytest.mark.parametrize("key", ["user", ["day", "user"]])
def test_a_slip_in_an_id_is_joined_or_refused(tmp_path, users, key, engine):
    rows = LOG.assign(user=users, day=1, step=pd.to_datetime(["2024-01-01", "2024-01-02"]))
    assert ope.evaluate(put(tmp_path / "a.jsonl", rows), columns={"episode": key}).facts.episodes == 1
    for logs in (rows, put(tmp_path / "a.parquet", rows)):
        with pytest.raises(LogError, match="only by spaces"):
            ope.evaluate(logs, columns={"episode": key})


@pytest.mark.parametrize("ending", ["parquet", "jsonl"])
def test_long_ids_are_never_rounded(tmp_path, ending):
    ids = pd.array([2**53 + 1, None, 2**53 + 3], "Int64")
    write_logs(pd.DataFrame({"user": ids}), tmp_path / f"a.{ending}")
    assert read_logs(tmp_path / f"a.{ending}")["user"].tolist() == ids.tolist()
    decimals = LOG.assign(episode=[Decimal(f"{10**17 + id}.000") for id in range(2)])
    assert read_logs(put(tmp_path / "b.parquet", decimals))["episode"].tolist() == [10**17, 10**17 + 1]


def test_a_partition_of_one_text_file(tmp_path):
    put(tmp_path / "day=1/obs=pixels/a.csv", LOG.assign(obs_0=0.5))
    assert list(read_logs(tmp_path))[-2:] == ["obs_0", "day"]


def test_packed_files_are_unpacked_one_at_a_time(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    held, unpack = [], paths._unpack
    monkeypatch.setattr(paths, "_unpack", lambda *both: held.append(len(list(scratch.iterdir()))) or unpack(*both))
    for name, row in {"a": "1.200;1", "b": "3;0,5", "c": "4;1"}.items():
        (tmp_path / f"{name}.csv.gz").write_bytes(gzip.compress(f"reward;old\n\n{row}\n".encode()))
    assert read_logs(tmp_path / "*.gz", keep=["reward"])["reward"].tolist() == [1200, 3, 4]
    assert max(held) == 1
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"reward;old\n\nlots;1\n"))
    with pytest.raises(LogError, match=r"^[^:]*a.csv.gz: Line 3: column 'reward' holds 'lots'"):
        read_logs(tmp_path / "*.gz")
