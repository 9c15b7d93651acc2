import json
import runpy
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ope
from ope.cli import main
from ope.workflows.comparing import scores, trials
from ope_envs.linear_quadratic import LinearGaussian

GRAPH, BANDIT = "ope/Graph-v0", "ope/RareOutcome-v0"
EXAMPLES = Path(__file__).parents[3] / "examples"


def logged_mean(logs, target, gamma):
    return (logs["reward"] * gamma ** logs["step"]).sum() / logs["episode"].nunique()


def test_accuracy_by_hand():
    runs = pd.DataFrame({"value": [0, 2, 4, np.nan], "low": [-1, 1.5, 0, -np.inf], "high": [1, 2.5, 8, np.inf]})
    figures = scores.accuracy(runs.assign(reliable=[1.0, 1.0, 0.0, 0.0], truth=1.0, truth_se=0.0))
    expected = {"bias": 1, "bias_se": 2 / 3**0.5, "sd": 2, "rmse": (11 / 3) ** 0.5, "coverage": 0.75, "width": 5}
    expected |= {"reliable": 0.5, "reliable_coverage": 0.5, "undefined": 0.25}
    assert {name: figures[name] for name in expected} == pytest.approx(expected)


def test_monte_carlo_errors_match_the_spread_of_repeated_comparisons():
    rng = np.random.default_rng(0)

    def once():
        value, half = rng.normal(0.5, 1, 200), rng.uniform(1, 2, 200)
        runs = pd.DataFrame({"value": value, "low": value - half, "high": value + half, "reliable": 1.0 * (half > 1.3)})
        return scores.accuracy(runs.assign(truth=0.0, truth_se=0.0))

    table = pd.DataFrame([once() for _ in range(200)])
    for name in ("bias", "sd", "rmse", "coverage", "width", "reliable"):
        assert table[f"{name}_se"].mean() == pytest.approx(table[name].std(), rel=0.2), name


def test_selection_by_hand():
    runs = pd.DataFrame(
        {
            "repeat": [0, 0, 0, 1, 1, 1],
            "target": list("abc") * 2,
            "value": [1, 2, 3, 3, 2, np.nan],
            "truth": [0.0, 1.0, 4.0] * 2,
            "true_gain": [-1.0, 0.0, 3.0] * 2,
            "better": [0, 0, 1, 0, 1, 1],
        }
    )
    expected = {"rank_correlation": 0, "regret_1": 2, "regret_2": 1.5, "false_better": 0.5, "true_better": 1}
    assert {name: scores.selection(runs)[name] for name in expected} == pytest.approx(expected)


def test_errors_follow_the_theory():
    found = ope.compare(BANDIT, [0.2, 0.8], episodes=[50, 800], repeats=100, estimators=["is", logged_mean], jobs=1)
    table = found.table.set_index(["estimator", "episodes"])
    assert (found.truth, found.truth_se, found.selection) == (pytest.approx(1), 0, None)
    for size in (50, 800):
        ours, own = table.loc["is", size], table.loc["logged_mean", size]
        assert abs(ours["rmse"] - np.sqrt((1 / 0.2 - 1) / size)) < 4 * ours["rmse_se"]
        assert ours["coverage"] >= 0.88
        assert abs(own["bias"] - 1) < 4 * own["bias_se"]
        assert own[["coverage", "width", "reliable"]].isna().all()


def test_our_estimates_and_calls_are_those_of_evaluate_and_rank():
    targets = {"worse": [0.3, 0.7], "same": [0.6, 0.4], "better": [0.8, 0.2]}
    logs = []

    def spy(log, target, gamma):
        logs.append(log)
        return ope.evaluate(log, target, gamma=gamma).best

    found = ope.compare(
        GRAPH, target=targets, gamma=0.9, horizon=3, episodes=400, repeats=3, estimators=["best", spy], jobs=1
    )
    best, spied = (found.runs[found.runs["estimator"] == name] for name in ("best", "spy"))
    figures = ["value", "low", "high", "reliable"]
    assert best[figures].to_numpy() == pytest.approx(spied[figures].to_numpy())
    assert best["better"].tolist()[:3] == ope.rank(logs[0], targets, gamma=0.9)["better"][list(targets)].tolist()
    assert found.truth["better"] == pytest.approx(0.6 * 2.71)
    chosen = found.selection.set_index("estimator")
    assert chosen.loc["best", ["rank_correlation", "regret_1", "true_better"]].tolist() == pytest.approx([1, 0, 1])
    assert np.isnan(chosen.loc["spy", "false_better"])
    assert "regret_1" in repr(found)


def test_sweeps_of_horizon_and_clip():
    found = ope.compare(GRAPH, episodes=100, repeats=10, estimators="pdis", horizon=[2, 8], clip=[1, None])
    table = found.table.set_index(["horizon", "clip"])
    assert found.truth.to_dict() == pytest.approx({2: 1.2, 8: 4.8})
    assert table.loc[(8, 1), "bias"] < -1 < table.loc[(8, np.inf), "bias"]
    assert found.plot(x="horizon").lines[0].get_ydata().tolist() == table["rmse"][:, np.inf].tolist()
    assert [text.get_text() for text in found.plot(x="clip", y="bias", horizon=2).get_xticklabels()] == ["1", "none"]
    with pytest.raises(ValueError, match="no rows with horizon=3"):
        found.plot(horizon=3)


def test_without_a_table_the_truth_comes_from_rollouts():
    doubled = gym.wrappers.TransformReward(gym.make(GRAPH, horizon=2), lambda reward: 2 * reward)
    found = ope.compare(doubled, episodes=20, repeats=3, estimators="is", rollouts=2000)
    assert abs(found.truth - 2.4) < 4 * found.truth_se < 0.4
    assert "from rollouts" in repr(found)


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "Blackjack-v1", "ope/LinearQuadratic-v0"])
def test_any_environment_has_default_policies(name):
    found = ope.compare(name, episodes=30, repeats=2, horizon=3, rollouts=30, estimators="wis")
    assert np.isfinite(found.table["rmse"]).all()


def test_the_seed_alone_fixes_the_result(monkeypatch):
    def table(**options):
        return ope.compare("FrozenLake-v1", **{"episodes": 10, "repeats": 4, "estimators": ["is"]} | options).table

    alone = table(jobs=1)
    assert not table(rng=1).equals(alone)
    pd.testing.assert_frame_equal(table(episodes=[10, 20])[:1], alone)
    monkeypatch.setattr(trials, "WORTH_SHARING", 0)
    pd.testing.assert_frame_equal(table(jobs=2), alone)
    lock = threading.Lock()
    with pytest.warns(UserWarning, match="one core"):
        pd.testing.assert_frame_equal(table(jobs=2, estimators=["is", lambda *_, gamma: lock.locked()])[:1], alone)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimators": ["wsi"]}, "wis"),
        ({"estimators": [lambda: 0, lambda: 1]}, "names of their own"),
        ({"estimators": {"mine": lambda *_, gamma: "high"}}, "'mine' must return a number"),
        ({"episodes": [10, 0]}, "episodes"),
        ({"repeats": 0}, "repeats"),
        ({"gamma": 2}, "gamma"),
        ({"target": "target_prob"}, "table"),
        ({"target": {}}, "empty"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ope.compare(GRAPH, **options)


def run(line):
    return CliRunner().invoke(main, line.split())


def test_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    collected = run(f"collect {GRAPH} --set horizon=4 --set sparse=False --behavior 1/2,1/2 -n 2000 -o log.csv")
    assert "2.4" in collected.stderr
    assert json.loads(run("evaluate log.csv --json").stdout)["best"]["value"] == pytest.approx(2.4, abs=0.3)
    compared = run(f"compare {GRAPH} -n 10,20 --repeats 2 -e wis --clip 5,none --horizon 2,3 --json --plot a.svg")
    content = json.loads(compared.stdout)
    assert [row["truth"] for row in content["truth"]] == pytest.approx([1.2, 1.8])
    assert len(content["table"]) == 8
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.svg", "log.csv"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("collect CliffWalking -o a.csv", "--horizon"),
        (f"collect {GRAPH} -o a.docx", ".parquet"),
        (f"collect {GRAPH} -o a.csv --set colour=red", "colour"),
        (f"collect {GRAPH} -o a.csv --behavior greedy", "not a policy"),
        (f"compare {GRAPH} --plot a.docx", ".png"),
        (f"compare {GRAPH} -e math:mine", "math:mine"),
        ("compare Frozen-v1", "doesn't exist"),
    ],
)
def test_commands_refuse_bad_input_and_write_nothing(line, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run(line)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr


def test_blackjack_example():
    example = runpy.run_path(str(EXAMPLES / "blackjack.py"))
    assert example["true_value"]() == pytest.approx(-0.277204, abs=5e-7)
    errors = example["squared_errors"](runs=60, episodes=10)
    assert (errors["wis"] < errors["is"]).all()
    returns = ope.collect(example["make_env"](), example["TARGET"], 3000).groupby("episode")["reward"].sum()
    assert abs(returns.mean() + 0.277204) < 4 * returns.sem()


def test_infinite_variance_example():
    reports = runpy.run_path(str(EXAMPLES / "infinite_variance.py"))["reports"](runs=10, episodes=1000)
    assert [report["wis"].value for report in reports] == pytest.approx([1] * 10)
    assert all(report["is"].verdict != "reliable" and report.findings for report in reports)


FAR_APART = "ope/LinearQuadratic-v0", LinearGaussian((-0.2, -0.6), 0.8), LinearGaussian((-0.7, -1.1), 0.3)


@pytest.mark.parametrize("setting", [(GRAPH,), FAR_APART])
def test_best_is_that_of_evaluate(setting):
    def evaluated(logs, target, gamma):
        best = ope.evaluate(logs, target, gamma=gamma).best
        assert best.name == "auto"
        return best

    runs = ope.compare(*setting, estimators=["best", evaluated], episodes=40, repeats=3).runs.set_index("estimator")
    ours, theirs = (runs.loc[name, ["value", "low", "high"]].to_numpy() for name in ("best", "evaluated"))
    assert ours == pytest.approx(theirs)


def test_an_estimator_that_runs_on_some_logs_only_is_left_out():
    always, sometimes = (ope.compare(*FAR_APART, episodes=each, repeats=2).table for each in (40, [10, 40]))
    assert "dm" in set(always["estimator"])
    assert set(sometimes["estimator"]) == {"is", "pdis", "wis", "wpdis", "best"}  # 10 episodes are too few for a model
