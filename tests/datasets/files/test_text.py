"""Text files as people save and type them."""

import gzip
import io
import sys

import numpy as np
import pandas as pd
import pytest

from ope_datasets.files import read_logs
from ope_datasets.log.schema import LogError

CLEAN = """episode,step,reward,behavior_prob,terminated,note
007,0,1.25,0.5,True,café
7,0,3000.5,0.5,False,x
7,1,-2,0.125,True,x
Zoë,0,0.5,0.25,True,y
"""
EXPECTED = {
    "episode": ["007", "7", "7", "Zoë"],
    "step": [0, 0, 1, 0],
    "reward": [1.25, 3000.5, -2, 0.5],
    "behavior_prob": [0.5, 0.5, 0.125, 0.25],
    "terminated": [True, False, True, True],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_logs(tmp_path / name, **options)

    return read


SAME_LOG = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "macOS accents": CLEAN.replace("ë", "e\u0308"),
    "gzip": gzip.compress(CLEAN.encode()),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("3000", "3.000"),
    "thousands spaces": EUROPEAN.replace("3000", "3\xa0000"),
    "thousands commas": CLEAN.replace("3000.5", '"3,000.5"'),
    "percent": CLEAN.replace("0.125", "12.5%"),
    "accountant's minus": CLEAN.replace("-2", "(2)"),
    "trailing minus": CLEAN.replace("-2", "2-"),
    "typographic minus": CLEAN.replace("-2", "−２"),
    "titles": "Rewards, by week\n\nsep=,\nExport,,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n7,1", "\n\n  \n,,,,,\n7,1") + ",,,,,\n",
    "rows of separators": CLEAN + ",,,,,\n",
    "header as words": "Episode ,STEP, Reward,Behaviour Prob,Terminated,Note\n" + BODY,
    "spaces": CLEAN.replace(",", " , "),
    "quotes after spaces": CLEAN.replace(",x", ', "a, b"'),
    "quoted id": CLEAN.replace("Zoë", '"Zoë"'),
    "line break in a cell": CLEAN.replace("café", '"a\nb"'),
    "flags": CLEAN.replace("True", "TRUE", 1).replace("True", "1", 1).replace("False", "no"),
    "steps with a point": CLEAN.replace(",0,", ",0.0,"),
    "trailing separators": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "joined files": CLEAN.replace("Zoë", HEADER + "\nZoë"),
}


@pytest.mark.parametrize("variant", SAME_LOG)
def test_a_file_as_people_save_it_gives_the_same_log(read, variant):
    assert read(SAME_LOG[variant])[list(EXPECTED)].to_dict("list") == EXPECTED


FAULTS = {
    "": "log.csv: It is empty",
    " \n\n": "It is empty",
    HEADER: "log.csv: It has no rows",
    CLEAN[:-12]: "log.csv: Line 5 has 4 cell",
    CLEAN.replace(",False,x", ""): "Line 3 has 4 cell",
    CLEAN.replace("3000.5", "3,000.5"): "Line 3 has 7 cell",
    CLEAN.replace("1.25,0.5,True,café", "1,25,0.5,True,"): "Line 2 has 7 cell",
    CLEAN.replace("café", '"café'): "Line 2 has a quotation mark",
    "Title\n\n" + CLEAN.replace("-2", "about 2"): "Line 6: column 'reward' holds 'about 2'",
    CLEAN.replace("False", "maybe"): "Line 3: column 'terminated' holds 'maybe'",
    CLEAN.replace("7,1,", "7,one,"): "Line 4: column 'step' holds 'one'",
    CLEAN + "Total,1,3000.25,1.375,,\n": "Line 6 is a row of totals",
    BODY + CLEAN: "Line 1 holds data",
    CLEAN.replace("note", "reward"): "Columns 3 and 6 are both called 'reward'",
    CLEAN.replace("007", "1.23457E+15"): "rounded this id",
    "episode;step;reward\na;0;1,234\nb;0;2\n": "Line 2: column 'reward' holds '1,234'. It may have thousands",
    "episode;reward\na;1.234\nb;0,5\nc;0.5\n": "Line 2: .* It may have thousands",
    gzip.compress(CLEAN.encode(), mtime=0)[:-12]: "log.csv: It is damaged or cut short",
    b"\x80\x04K\x01.": "pickle",
}


@pytest.mark.parametrize(("content", "message"), FAULTS.items(), ids=FAULTS.values())
def test_a_fault_is_named_with_its_place(read, content, message):
    with pytest.raises(LogError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("reward", "prob", "expected"),
    [
        ("1.234", "0,5", 1234),
        ("1,234", "0,5", 1.234),
        ("1.234", "0.5", 1.234),
        ("1,234", "0.5", 1234),
        ("1.234", "1", 1.234),
    ],
)
def test_other_columns_settle_the_decimal_mark(read, reward, prob, expected):
    assert read(f"reward;behavior_prob\n{reward};{prob}\n")["reward"].tolist() == [expected]


@pytest.mark.parametrize(
    "ids",
    [
        ["7", "007"],
        ["0", "-0"],
        ["7", "+7"],
        ["16", "0x10"],
        ["1.1", "1.10"],
        ["NA", "null"],
        ["9" * 20, "9" * 19 + "8"],
    ],
)
def test_ids_stay_text(read, ids):
    assert read("episode,cluster\n" + "".join(f"{id},{id}\n" for id in ids)).to_dict("list") == {
        "episode": ids,
        "cluster": ids,
    }


def test_an_id_pasted_from_a_web_page(read):
    assert read("cluster,reward\nAnn Lee,1\nAnn\xa0Lee ,1\n")["cluster"].tolist() == ["Ann Lee"] * 2


def test_other_columns_keep_leading_zeros_and_long_ids(read):
    frame = read(f"reward,user,card,age,score\n1,007,{10**19},3,0.5\n0,7,{10**19 + 1},4,NA\n")
    assert frame["user"].tolist() == ["007", "7"]
    assert frame["card"].nunique() == 2
    assert frame["age"].tolist() == [3, 4]
    np.testing.assert_array_equal(frame["score"], [0.5, np.nan])


def test_a_missing_value_is_left_for_the_checks(read):
    frame = read("episode,step,reward,terminated\na,0,n/a,\n,1,1,true\n")
    assert frame.isna().to_numpy().tolist() == [[False, False, True, True], [True, False, False, False]]


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M", "%Y/%m/%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M",
     "%m/%d/%y %H:%M", "%d %b %Y %H:%M"],
)  # fmt: skip
def test_timestamps_as_steps(read, spelling):
    moments = pd.to_datetime(["2024-02-01 09:30", "2024-01-31 15:00"])
    assert read("episode,step\n" + "".join(f"a,{t:{spelling}}\n" for t in moments))["step"].tolist() == list(moments)


def test_a_spreadsheets_serial_dates_as_steps(read):
    assert read("episode,step\na,45366.5\n")["step"].tolist() == [pd.Timestamp("2024-03-15 12:00")]


def test_time_zones_give_the_order(read):
    steps = read("episode,step\na,2024-11-03T01:30-04:00\na,2024-11-03T01:10-05:00\n")["step"]
    assert steps[1] - steps[0] == pd.Timedelta(minutes=40)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("01/02/2024", "02/01/2024", "Day and month cannot be told apart"),
        ("13/02/2024", "02/13/2024", "Day and month cannot be told apart"),
        ("2024-01-01 10:00", "2024-01-01 11:00Z", "time zone"),
        ("10:00 01/02/2024", "10:00 02/01/2024", "a date and time"),
        ("23:50", "00:10", "a date and time"),
    ],
)
def test_unclear_times_are_refused(read, first, second, message):
    with pytest.raises(LogError, match=f"Line 2.*{message}"):
        read(f"episode,step\na,{first}\na,{second}\n")


def test_vectors_as_pandas_prints_them(read):
    frame = read('obs,next_obs,action\n[1.  2.5],"(1, 2.5)",[left]\n')
    assert frame["obs"][0].tolist() == frame["next_obs"][0].tolist() == [1, 2.5]
    assert frame["action"][0] == "[left]"
    with pytest.raises(LogError, match="cut short"):
        read("obs,reward\n[1. ... 2.],1\n")


def test_a_large_file(tmp_path):
    (tmp_path / "log.csv").write_text("Title\n\n" + CLEAN + BODY * 5000, encoding="utf-8")
    assert read_logs(tmp_path / "log.csv")["episode"].tolist() == EXPECTED["episode"] * 5001


def test_a_fault_far_down_a_large_file(tmp_path):
    file, plain = tmp_path / "log.csv", "episode,reward,note\n" + f"a,1,{'x' * 100}\n" * 11_000
    file.write_text(plain + 'b,1,"x\nc,1,y\n')
    with pytest.raises(LogError, match="Line 11002 has a quotation mark"):
        read_logs(file)
    assert len(read_logs(file, keep=["reward"])) == 11_002
    file.write_text(plain + 'b,1,"x\n,y"\n"c",2, "z, z"\n')
    assert read_logs(file)[-2:].to_numpy().tolist() == [["b", 1, "x\n,y"], ["c", 2, "z, z"]]
    file.write_bytes((plain + "José,1,x\nSøren,1,x\n").encode("cp1252"))
    assert read_logs(file)["episode"].unique().tolist() == ["a", "José", "Søren"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input(monkeypatch, pack):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pack(EUROPEAN.encode()))))
    assert read_logs("-")["reward"].tolist() == EXPECTED["reward"]


LINES = '{"Episode": "007", "step": 0, "reward": 1}\n\n{"step": 0, "Episode": "7", "reward": 0.5, "terminated": true}\n'


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        LINES.encode("utf-16"),
        LINES.replace("0.5", '"0.5"'),
        LINES.replace('"7"', "7"),
        f"[{LINES.replace('}', '},', 1)}]",
    ],
)
def test_json_lines(read, content):
    frame = read(content, "log.json")
    assert frame[["episode", "reward"]].to_dict("list") == {"episode": ["007", "7"], "reward": [1, 0.5]}
    assert frame["terminated"].isna().tolist() == [True, False]


def test_json_ids_too_long_for_a_float(read):
    assert read(f'{{"episode": {10**20}}}\n{{"episode": {10**20 + 1}}}\n', "log.jsonl")["episode"].nunique() == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES[:-9], "Line 3 is not JSON"),
        (LINES + "3\n", "Line 4 holds '3'"),
        ("[" * 10**5, "too deep"),
        ("\n", "no rows"),
    ],
    ids=["cut", "number", "deep", "blank"],
)
def test_faults_in_json_lines(read, content, message):
    with pytest.raises(LogError, match=message):
        read(content, "log.jsonl")
