"""What reaches the terminal, the shell and the disk."""

import os
import subprocess
import sys

import pytest
from click.testing import CliRunner
from logs import coin_log

import ope
from ope.cli import main

NAME, SHOWN = "new\x1b[2J\x9b\u202eé", r"new\x1b[2J\x9b\u202eé"


def assert_shown(text):
    assert SHOWN in text and not {"\x1b", "\x9b", "\u202e"} & set(text)


def command(*arguments, stdout=subprocess.PIPE, **environment):
    line = [sys.executable, "-m", "ope", *arguments]
    return subprocess.run(line, stdout=stdout, stderr=subprocess.PIPE, env=os.environ | environment)


@pytest.fixture
def logs(tmp_path, monkeypatch):
    """A log, which is also logs.csv in the current folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    frame = coin_log([2] * 200, target=0.7).assign(obs=0)
    frame.to_csv("logs.csv", index=False)
    return frame


@pytest.mark.parametrize(
    "answer",
    [
        lambda logs: ope.rank(logs, {NAME: 0.5}),
        lambda logs: ope.rank(logs, {NAME: 0.5, "other": 0.5}).pairs,
        lambda logs: ope.breakdown(logs.assign(day=NAME), by="day"),
        lambda logs: ope.breakdown(logs.assign(**{NAME: 1}), by=NAME)._repr_html_(),
        lambda logs: ope.evaluate(logs.assign(episode=NAME + logs.episode.astype(str))).diagnostics.top_episodes,
    ],
)
def test_a_printout_shows_control_characters_as_text(logs, answer):
    assert_shown(str(answer(logs)))


def test_so_do_comparisons_plots_and_pages(logs):
    pytest.importorskip("matplotlib"), pytest.importorskip("jinja2")
    targets, estimators = {"other": [0.5, 0.5], NAME: [0.6, 0.4]}, {NAME: lambda *_, gamma: float("nan"), "is": "is"}
    found = ope.compare("ope/ModelFail-v0", None, targets, estimators=estimators, episodes=10, repeats=2)
    ax = found.plot()
    for text in repr(found), ax.get_title(), ax.get_legend().get_texts()[-1].get_text():
        assert_shown(text)
    assert_shown(ope.rank(logs.assign(episode=NAME + logs.episode.astype(str)), {NAME: 0.5}).to_html(labels=True))


@pytest.mark.parametrize(
    "source", [f"raise ValueError({NAME!r})", f"import warnings; warnings.warn({NAME!r}); policy = [0.5, 0.5]"]
)
def test_so_do_errors_and_warnings(logs, tmp_path, source):
    (tmp_path / f"{tmp_path.name}.py").write_text(source, "utf-8")
    assert_shown(CliRunner().invoke(main, ["rank", "logs.csv", "-t", f"{tmp_path.name}:policy"], color=True).stderr)


@pytest.mark.parametrize(
    ("encoding", "arguments", "expected"),
    [
        ("cp1252", ["rank", "logs.csv", "-t", "新é=target_prob"], b"'\\u65b0\xe9' beats"),
        ("cp437", ["rank", "logs.csv", "-t", "新=target_prob"], b"'\\u65b0' beats"),
        ("koi8-r", ["plan", "logs.csv", "--margin", "0.1"], b"\\xb10.1 needs"),
        ("ascii", ["rank", "logs.csv", "-t", "新=target_prob"], b"' beats"),
    ],
)
def test_any_encoding_gets_the_report(logs, encoding, arguments, expected):
    done = command(*arguments, PYTHONIOENCODING=encoding)
    assert (done.returncode, done.stderr) == (0, b"") and expected in done.stdout


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def policy(obs): raise RuntimeError('no weights')", "RuntimeError(no weights)"),
        ("def policy(obs): raise EOFError", "EOFError"),
        ("def policy(obs): raise ValueError", "ValueError"),
        ("def policy(obs): raise SystemExit(1)", "SystemExit(1)"),
        ("import json; json.loads(None)", "TypeError"),
        ("import click; raise click.ClickException('no weights')", "no weights"),
        ("import sys; sys.exit()", "SystemExit"),
    ],
)
def test_a_failing_policy_is_never_taken_for_an_answer(logs, tmp_path, source, cause):
    (tmp_path / f"{tmp_path.name}.py").write_text(source)
    result = CliRunner().invoke(main, ["rank", "logs.csv", "-t", f"{tmp_path.name}:policy", "--require-better"])
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr and f"{tmp_path.name}.py, line 1" in result.stderr


def test_nor_is_ctrl_c(logs, tmp_path):
    (tmp_path / "interrupted.py").write_text("raise KeyboardInterrupt")
    result = CliRunner().invoke(main, ["rank", "logs.csv", "-t", "interrupted:policy", "--require-better"])
    assert result.exit_code == 130


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes")
def test_nor_is_a_closed_pipe(logs):
    reader, writer = os.pipe()
    os.close(reader)
    done = command("rank", "logs.csv", "-t", "target_prob", "--require-better", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("out.html", "evaluate logs.csv --html out.html"),
        ("out.html", "rank logs.csv -t target_prob --html out.html"),
        ("out.html", "explore out.html --draws 10"),
        ("out.png", "compare ope/ModelFail-v0 -n 10 --repeats 2 -e is --plot out.png"),
        ("out.json", None),
    ],
)
def test_a_write_that_does_not_reach_the_disk_leaves_the_old_file(logs, tmp_path, monkeypatch, name, write):
    pytest.importorskip("matplotlib"), pytest.importorskip("jinja2")

    def full(descriptor):
        raise OSError("No space left on device")

    (tmp_path / name).write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    if write is None:
        with pytest.raises(OSError, match="No space"):
            ope.Stream(return_range=(0, 1)).save(name)
    else:
        assert "No space" in CliRunner().invoke(main, write.split()).stderr
    assert (tmp_path / name).read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"logs.csv", name}


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="Name a file"):
        ope.Stream(return_range=(0, 1)).save(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()
