import tracemalloc

import numpy as np
import pandas as pd
import pytest
from logs import coin_log, small_log, with_lengths

import ope
from ope_datasets.log.checks import problems

WPDIS = pytest.approx(31 / 15, rel=1e-6)
TIMES = pd.to_datetime(["2026-03-01 10:00", "2026-01-01 09:00", "2026-01-05 07:30"])


@pytest.mark.parametrize(
    "logs",
    [
        small_log(step=[1, 1, 2]),
        small_log(step=[0.0, 0.0, 1.0]),
        small_log(step=np.array([0, 0, 1], np.uint8)),
        small_log(step=TIMES),
        small_log(step=TIMES.tz_localize("Asia/Tokyo")),
        small_log(step=TIMES.astype(str)),
        small_log(step=TIMES - TIMES[1]),
        small_log(episode=[2**62 + 1, 2**62, 2**62]),
        small_log(episode=pd.array([2**62 + 1, 2**62, 2**62], "Int64")),
        small_log(episode=[-5, 7, 7]),
        small_log(episode=["007", "7", "7"]),
        small_log(episode=[1, "1", "1"]),
        small_log(episode=[(1, "a"), (1, "b"), (1, "b")]),
        small_log(episode=TIMES[[0, 1, 1]]),
        small_log(episode=pd.Categorical(["A", "B", "B"], ["unused", "B", "A"])),
        small_log()
        .astype({"reward": "float32", "behavior_prob": "float32", "target_prob": "float16"})
        .assign(target_prob=np.float32([0.8, 0.2, 1])),
        small_log().astype({"reward": "category", "step": "category"}),
        small_log().convert_dtypes(),
        small_log(terminated=[True, False, True], truncated=False).convert_dtypes(dtype_backend="pyarrow"),
        small_log(terminated=[1, 0, 1], truncated=[1, 0, 0]),
        small_log(target_logprob=np.log([0.8, 0.2, 1])),
        small_log(behavior_logprob=np.log(0.5)).drop(columns="behavior_prob"),
        small_log().set_axis([4, 4, 4]),
    ],
)
def test_any_labels_types_and_order(logs):
    untouched = logs.copy(deep=True)
    for order in [0, 1, 2], [2, 0, 1]:
        report = ope.evaluate(logs.iloc[order])
        assert report["wpdis"].value == WPDIS
        assert len(report.to_dict()["diagnostics"]["top_episodes"]) >= 1
    pd.testing.assert_frame_equal(logs, untouched)


def test_other_names():
    logs = small_log().rename(columns={"episode": "stay", "reward": "outcome"}).assign(reward=np.nan)
    assert ope.evaluate(logs, columns={"episode": "stay", "reward": "outcome"})["wpdis"].value == WPDIS
    assert ope.evaluate(small_log(step=9).iloc[[1, 0, 2]], columns={"step": None})["wpdis"].value == WPDIS
    assert ope.evaluate(small_log(), columns={"episode": None})["is"].value == pytest.approx(6.8 / 3)


@pytest.mark.parametrize(
    ("logs", "message"),
    [
        (small_log().drop(1), "Episode 'B' starts at step 1, so step 0 is missing"),
        (small_log().iloc[[0, 1, 2, 2]], "Episode 'B' has step 1 more than once"),
        (small_log(step=[0, 0, 2]), "Episode 'B' jumps to step 2, so step 1 is missing"),
        (small_log(step=[0, 0, 2**62]), "Episode 'B' jumps"),
        (small_log(step=[5, 5, 6]), "starts at step 5"),
        (small_log(step=[-1, -1, 0]), "starts at step -1"),
        (small_log(step=[0, 0, 0.5]), "'step' is 0.5 at episode 'B'.*whole numbers"),
        (small_log(step=TIMES[[0, 1, 1]]), "has that time"),
        (small_log(step=["01/02/2026"] * 3), "to_datetime"),
        (with_lengths([2, 2, 2], reward=1, behavior_prob=1, target_prob=1).assign(episode=[0, 0, 1, 1, 0, 0]), "once"),
        (small_log(episode=["A", None, "B"]), "'episode' has no value at .*row 1"),
        (small_log(target_prob=[0.8, -0.223, 1]), "is -0.223 at episode 'B', step 0.*target_logprob"),
        (small_log(target_prob=[0.8, 1.5, 1]), "target_logprob"),
        (small_log(behavior_prob=[0.5, 0.5, 0]), "'behavior_prob' is 0.0 at episode 'B', step 1, row 2"),
        (small_log(behavior_prob=np.float32([0.5, 0.5, 0])), "'behavior_prob' is 0.0"),
        (small_log(reward=[1, np.nan, 2]), "'reward' has no value at episode 'B', step 0"),
        (small_log(reward=pd.array([1, None, 2], "Int64")), "'reward' has no value"),
        (small_log(reward=[1, np.inf, 2]), "'reward' is inf"),
        (small_log(reward=["1", "high\x1b[2J", "2"]), r"'reward' is 'high\\x1b"),
        (small_log(target_logprob=0.0), "disagrees"),
        (small_log(terminated=[True, True, True]), "episode 'B', step 0.*goes on"),
        (small_log(terminated=pd.array([True, None, True])), "'terminated' has no value"),
        (small_log(terminated=[True, False, False], truncated=False), "episode 'B'.*unfinished.*close_unfinished"),
        (small_log(cluster=[1, 1, 2]), "'cluster' is 2 at episode 'B'.*constant"),
        (small_log(sample_weight=[1, 0, 0]), "'sample_weight' is 0"),
        (small_log().rename(columns={"reward": "rewards"}), "no column 'reward'.*Did you mean 'rewards'"),
        (small_log().drop(columns="episode"), "'episode': None"),
        (small_log().drop(columns="behavior_prob"), "fit_behavior"),
        (small_log().drop(columns="target_prob"), "`target`"),
        (small_log(q_value=1.0), "state_value"),
        (small_log()[["reward", *small_log()]], "2 columns named 'reward'"),
        (small_log()[:0], "no rows"),
    ],
)
def test_errors_name_the_place_and_the_remedy(logs, message):
    with pytest.raises(ope.LogError, match=message):
        ope.evaluate(logs)


@pytest.mark.parametrize(
    "options",
    [
        {"gamma": 1.5},
        {"gamma": np.nan},
        {"horizon": 0},
        {"horizon": 2.5},
        {"clip": -1},
        {"clip_ratio": "auto"},
        {"confidence_level": 95},
        {"reward_range": (1, 0)},
        {"estimators": ["ips"]},
        {"columns": {"stay": "episode"}},
        {"target": 2.0},
        {"model": "forest"},
    ],
)
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ope.evaluate(small_log(), **options)


def test_every_problem_is_found_at_once():
    logs = coin_log([3] * 5).drop(4).assign(reward=lambda log: log.reward.mask(log.step == 0), target_prob=2.0)
    found = problems(pd.concat([logs, logs[-1:]]))
    for expected, problem in zip(["more than once", "jumps", "5 rows", "target_logprob"], found, strict=True):
        assert expected in problem
    assert problems(small_log()) == []


def test_memory_follows_the_rows():
    logs = coin_log([2] * 30_000 + [30_000], target=0.5)
    logs["episode"] *= 10**13
    ope.evaluate(logs)
    tracemalloc.start()
    ope.evaluate(logs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * logs.memory_usage().sum()


@pytest.mark.parametrize("dtype", ["str", "string", "string[python]"])
def test_long_runs_of_text_ids(dtype):
    logs = coin_log([6] * 2000)
    named = logs.assign(episode=("user " + logs.episode.astype(str)).astype(dtype))
    halves = pd.concat([named[named.step < 3], named[named.step >= 3]])
    assert ope.evaluate(halves)["wis"].value == pytest.approx(ope.evaluate(logs)["wis"].value)
    with pytest.raises(ope.LogError, match="'episode' has no value"):
        ope.evaluate(named.assign(episode=named.episode.mask(named.index == 7001)))
