"""What bandit and offline-RL libraries mean by their logs. Tests of the real ones run where those are installed."""

import json
import re
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import norm

import ope
from ope_datasets.files import read_logs
from ope_datasets.formats import from_d3rlpy, from_open_bandit, from_scope_rl, vowpal_wabbit
from ope_datasets.log.schema import LogError


@pytest.mark.parametrize(
    "text",
    [
        "1:2:0.4 | a c\n3:0.5:0.2 | b d\n",
        "2:-1:1 |user age:25 |time morning",
        "\ufeff1:0:0.5 'first|f a\r\n2:1:.5 second|f b\r\n2:1",
        "shared |User u=a\n|Action x\n0:-1.0:5e-2 |Action y\n\nshared |User u=b\n",
        "1:2:0.4 2 3 | a\n| b\n",
        "ca 185.1:0.6:6.2e-05 | a\n",
        "ccb shared |U a\nccb action |A x\nccb slot 0:1:0.5 |S\n",
        "1 | price:.23 age:2\n-1 2 'tag| price:.18\n",
    ],
)
def test_vowpal_wabbits_text_is_refused_by_name(text):
    with pytest.raises(LogError, match="Vowpal Wabbit's plain text"):
        vowpal_wabbit.refuse_plain_text(text.encode())


@pytest.mark.parametrize(
    "text",
    [
        "",
        "episode|step|reward\n1|0|0.5\n",
        "label | reward\n1:2:0.4 | 1\n1:2:0.4 | 1\n",
        "| episode | reward |\n| 1 | 0.5 |\n",
        "|step|reward\n10:30:01|0|1\n10:30:00.5|1|1\n",
        "shared|reward\n1|0.5\n",
        "2024 | export v:2\nepisode|reward\n1|1\n",
        "episode,reward\n1:2:0.4 | a,1\n",
        "1|0|0.5\n2|0|0.5\n",
        "1" * 60_000,
    ],
    ids=lambda text: text[:20],
)
def test_a_csv_is_not_taken_for_it(text):
    vowpal_wabbit.refuse_plain_text(text.encode())


@pytest.mark.parametrize(
    ("event", "name"),
    [
        ({"_label_ca": {"cost": 0.6, "pdf_value": 0.06, "action": 185.1}}, "continuous-action"),
        ({"_outcomes": [{"_label_cost": 1, "_a": [1, 0], "_p": [0.5, 0.5]}]}, "several slots"),
        ({"_label_cost": 1, "_outcomes": [{"_a": [1, 0], "_p": [0.5, 0.5]}]}, "several slots"),
    ],
)
def test_other_kinds_of_event_are_refused_by_name(event, name):
    assert re.search(vowpal_wabbit.DSJSON, json.dumps(event).encode())
    with pytest.raises(LogError, match=f"Line 3 .*Vowpal Wabbit's.* {name}"):
        vowpal_wabbit.from_dsjson([(3, event)])


def test_the_real_vowpal_wabbit_reads_an_event_as_we_do():
    workspace = pytest.importorskip("vowpalwabbit").Workspace("--cb_adf --dsjson --quiet")
    event = {"_label_cost": -2, "_label_probability": 0.25, "_label_Action": 3, "_labelIndex": 1, "a": [3, 1, 2]}
    event |= {"c": {"_multi": [{"f": 1}, {"f": 2}, {"f": 3}]}, "p": [0.25, 0.5, 0.25]}
    row = vowpal_wabbit.from_dsjson([(1, event)]).iloc[0]
    (label,) = workspace.parse(json.dumps(event))[1 + row["action"]].get_label().costs  # the first is the shared one
    assert (-label.cost, label.probability) == (row["reward"], row["behavior_prob"])


def test_open_bandits_continuous_feedback_has_densities():
    feedback = {"action": [0.1, 0.0], "position": None, "reward": [1, 0], "pscore": [4, 0.5]}
    log = from_open_bandit(feedback)
    assert "behavior_prob" not in log and np.exp(log["behavior_logprob"]).tolist() == pytest.approx([4, 0.5])
    with pytest.raises(LogError, match="no action_dist"):
        from_open_bandit(feedback, np.ones((2, 1, 1)))
    with pytest.raises(LogError, match="Slate feedback"):
        from_open_bandit(feedback | {"slate_id": [0, 0]})
    choices = feedback | {"n_actions": 2, "action": [1.0, 0.0]}
    assert from_open_bandit(choices, [[0.1, 0.9]] * 2)["target_prob"].tolist() == [0.9, 0.1]


def test_the_real_open_bandit_pipeline():
    pytest.importorskip("obp", "0.5")
    from obp import dataset
    from obp.ope import InverseProbabilityWeighting

    made = dataset.SyntheticBanditDataset(3, beta=1).obtain_batch_bandit_feedback(200)
    target = np.tile([[0.2], [0.3], [0.5]], (200, 1, 1))
    theirs = InverseProbabilityWeighting().estimate_policy_value(**made, action_dist=target)
    assert ope.evaluate(from_open_bandit(made, target), estimators=["is"])["is"].value == pytest.approx(theirs)
    narrow = dataset.SyntheticContinuousBanditDataset(min_action_value=0, max_action_value=0.25)
    assert np.allclose(from_open_bandit(narrow.obtain_batch_bandit_feedback(9))["behavior_logprob"], np.log(4))
    with pytest.raises(LogError, match="Slate feedback"):
        from_open_bandit(dataset.SyntheticSlateBanditDataset(3, 2).obtain_batch_bandit_feedback(4))


@pytest.mark.parametrize(("low", "high"), [(-np.inf, np.inf), (-1.23456, np.inf), (-9, 1.9), (-9, 1.9 - 1e-10)])
def test_scope_rls_clipped_actions_draw_a_warning(low, high):
    draws = np.random.default_rng(0).normal(size=(30, 2))  # one is over 1.9
    data = {
        "n_trajectories": 1, "step_per_trajectory": 30, "action_type": "continuous", "state": np.zeros(30),
        "action": draws.clip(low, high), "pscore": norm.pdf(draws), "reward": np.ones(30), "done": np.zeros(30),
        "terminal": np.zeros(30),
    }  # fmt: skip
    with warnings.catch_warnings(record=True, action="always") as caught:
        from_scope_rl(data)
    assert ["record_unclipped_action" in str(each.message) for each in caught] == [True] * bool(np.isfinite(low))


def test_the_real_scope_rl():
    pytest.importorskip("scope_rl")
    from d3rlpy.algos import RandomPolicyConfig
    from scope_rl.dataset import SyntheticDataset
    from scope_rl.policy import GaussianHead

    env = pytest.importorskip("gym").make("Pendulum-v1", disable_env_checker=True)  # which fails on NumPy 2
    base = RandomPolicyConfig().create()
    base.predict = lambda obs: np.zeros((len(obs), 1))
    source, head = SyntheticDataset(env, 50), GaussianHead(base, "noisy", np.array([2.0]), random_state=0)
    with pytest.warns(UserWarning, match="record_unclipped_action"):
        from_scope_rl(source.obtain_episodes(head, n_trajectories=2))
    unclipped = source.obtain_episodes(head, n_trajectories=2, record_unclipped_action=True)
    with warnings.catch_warnings(action="error"):
        assert ope.self_test(from_scope_rl(unclipped), ope.Gaussian([0], [2]))


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize(
    ("actions", "stated", "column", "kind"),
    [
        ([0, 1, 1], None, "action", "i"),
        ([0, 1, 1], "CONTINUOUS", "action_0", "f"),
        ([-1, 1, 1], None, "action_0", "f"),
        ([0, 0.5, 1], None, "action_0", "f"),
    ],
)
def test_d3rlpys_whole_actions_may_be_continuous(real, actions, stated, column, kind):
    obs, actions, rewards = np.zeros((3, 2)), np.float32(actions)[:, None], np.ones((3, 1))
    if real:
        d3rlpy = pytest.importorskip("d3rlpy")
        space = stated and d3rlpy.ActionSpace[stated]
        dataset = d3rlpy.dataset.MDPDataset(obs, actions, rewards, np.array([0, 0, 1]), action_space=space)
    else:
        episode = SimpleNamespace(observations=obs, actions=actions, rewards=rewards, terminated=True)
        info = SimpleNamespace(action_space=SimpleNamespace(name=stated or "DISCRETE"))
        dataset = SimpleNamespace(episodes=[episode], dataset_info=info)
    found = from_d3rlpy(dataset)[column]
    assert (found.dtype.kind, found.tolist()) == (kind, actions.ravel().tolist())


def test_reading_refuses_vowpal_wabbits_other_logs_by_name(tmp_path):
    (tmp_path / "log.txt").write_text("1:2:0.4 | a c\n3:0.5:0.2 | b d\n")
    with pytest.raises(LogError, match="plain text"):
        read_logs(tmp_path / "log.txt")
    (tmp_path / "log.json").write_text('{"_label_ca": {"cost": 0.6, "pdf_value": 6e-5, "action": 185.1}}\n')
    with pytest.raises(LogError, match="continuous-action"):
        read_logs(tmp_path / "log.json")
