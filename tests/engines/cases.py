"""Orders of rows, options and faults that every engine must treat as memory does."""

import numpy as np
import pandas as pd
import pytest
from logs import about, figures

import ope
from ope.estimators import Estimator, mean, normalized, start

TABLE = np.array([[0.5, 0.5], [0.4, 0.6], [0.3, 0.7]])
SWITCH = normalized(start) + mean(lambda batch: (batch.weights * (batch.weights <= 1.2), batch.residuals))


def scrambled(logs):
    return logs.sample(frac=1, random_state=0, ignore_index=True)


ORDERS = {
    "sorted": lambda logs: logs,
    "text labels": lambda logs: logs.assign(episode="e" + logs.episode.astype(str)),
    "overlapping in time": lambda logs: logs.iloc[np.argsort(logs.episode + logs.step, kind="stable")],
    "by step": lambda logs: logs.sort_values("step", kind="stable"),
    "scrambled": scrambled,
    "scrambled categories": lambda logs: scrambled(logs).astype({"episode": str}).astype({"episode": "category"}),
}
OPTIONS = {
    "adjoining clusters": {"columns": {"cluster": "user"}},
    "scattered clusters": {"columns": {"cluster": "visitor", "sample_weight": "kept"}},
    "own model": {"columns": {"q_value": "q", "state_value": "v"}, "gamma": 0.9},
    "table": {"target": TABLE, "behavior": np.full((3, 2), 0.5), "horizon": 6},
    "bandit": {"target": TABLE, "columns": {"episode": None}},
    "clustered bandit": {"columns": {"episode": None, "cluster": "visitor"}},
    "declared": {"target": TABLE, "estimators": Estimator("switch", SWITCH, "biased"), "columns": {"cluster": "user"}},
    "row order": {"columns": {"step": None}},
    "smoothed": {"clip": "auto", "estimators": ["wis", "psis"]},
}


def changed(logs, rows, **values):
    return logs.assign(**{name: logs[name].mask(rows, value) for name, value in values.items()})


def second_step(logs):
    """Of one episode late in the log."""
    return logs.index == logs.index[logs.step == 1][150]


def counted_from_one(logs):
    """As `collect` writes the log of an environment whose spaces start at 1."""
    spaces = {"obs_space": "Discrete(3, start=1)", "action_space": "Discrete(2, start=1)"}
    return logs.assign(obs=logs.obs + 1, action=logs.action + 1, **spaces)


def timed(logs):
    return logs.assign(step=pd.to_datetime(logs.step, unit="s"))


# Each gives a faulty log and its `columns`.
FAULTS = {
    "reward": lambda logs: (changed(logs, second_step(logs), reward=np.nan), None),
    "many probabilities": lambda logs: (changed(logs, logs.episode % 50 == 49, behavior_prob=0.0), None),
    "missing steps": lambda logs: (logs[(logs.episode < 100) | (logs.step != 1)], None),
    "label used again": lambda logs: (changed(logs, logs.episode == 290, episode=3), None),
    "changing cluster": lambda logs: (
        timed(changed(logs, second_step(logs), user=0)),
        {"cluster": "user"},
    ),
}


def assert_same(found, expected):
    assert figures(found.to_dict()) == about(expected.to_dict())


def refusal(logs, **options):
    """The error's first sentence, without its count."""
    with pytest.raises(ope.LogError) as caught:
        ope.evaluate(logs, **options)
    return str(caught.value).split(". ")[0].split(" (")[0]
