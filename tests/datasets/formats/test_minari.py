"""Minari's spaces, and datasets that are written whole or not at all."""

import subprocess
import sys
from collections import OrderedDict

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

from ope_datasets.collecting.spaces import flattener
from ope_datasets.formats import from_minari, to_minari
from ope_datasets.log.schema import LogError
from ope_datasets.log.starts import Starts
from ope_datasets.log.table import Table

minari = pytest.importorskip("minari")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
STORAGES = ["hdf5", "arrow"]


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return tmp_path


def env_of(action_space, observation_space=None):
    env = gym.Env()
    env.action_space, env.observation_space = action_space, observation_space or spaces.Discrete(3)
    return env


def log_of(action):
    return pd.DataFrame(
        {"episode": [0, 1], "step": 0, "obs": 1, "action": action, "reward": 1.0, "next_obs": 2, "terminated": True}
    )


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("storage", STORAGES)
def test_parts_lie_in_the_order_of_the_space(storage):
    inner = spaces.Dict(OrderedDict(z=spaces.Discrete(9), y=spaces.Box(0, 1, (2, 2))))
    seen = spaces.Dict(OrderedDict(position=spaces.Box(0, 1, (2,)), goal=spaces.Tuple([inner, spaces.Discrete(5)])))
    inner.seed(0), seen.seed(0)
    obs, actions = [seen.sample() for _ in range(3)], [inner.sample() for _ in range(2)]

    def stacked(values):
        if isinstance(values[0], dict):
            return {key: stacked([value[key] for value in values]) for key in sorted(values[0])}
        return tuple(map(stacked, zip(*values, strict=True))) if isinstance(values[0], tuple) else np.array(values)

    episode = minari.data_collector.EpisodeBuffer(
        observations=stacked(obs), actions=stacked(actions), rewards=[1, 2], terminations=[0, 1], truncations=[0, 0]
    )
    dataset = minari.create_dataset_from_buffers("parts-v0", [episode], env_of(inner, seen), data_format=storage)
    for log in from_minari(dataset), from_minari("parts-v0"):
        np.testing.assert_array_equal(log.filter(regex=r"^obs_\d"), [flattener(seen)(each) for each in obs[:2]])
        np.testing.assert_array_equal(log.filter(regex=r"^action_\d"), [flattener(inner)(each) for each in actions])


def test_starts_travel_in_the_spaces():
    env = env_of(spaces.Discrete(3, start=-1), spaces.Discrete(2, start=1))
    log = from_minari(to_minari(log_of([-1, 1]), "first-v0", env))
    assert Table(log).starts == Starts((range(1, 3),), -1)
    assert not to_minari(log, "second-v0", env)[0].infos
    assert "action_space" not in from_minari(to_minari(log_of([0, 1]), "third-v0", env_of(spaces.Discrete(2))))


@pytest.mark.parametrize(
    ("space", "good", "bad"),
    [
        (spaces.Discrete(2), 1.0, 0.7),
        (spaces.Discrete(2), 1, 2),
        (spaces.Discrete(2), 1, "left"),
        (spaces.Discrete(2, start=1), 2, 0),
        (spaces.MultiDiscrete([2, 3]), [1, 2], [2, 1]),
        (spaces.MultiBinary(2), [1, 0], [1, 257]),
        (spaces.Box(0, 255, (1,), np.uint8), [255], [-1]),
        (spaces.Box(-np.inf, np.inf, (1,)), [0.1], [1e60]),
    ],
)
def test_values_that_the_space_cannot_hold_are_refused(root, space, good, bad):
    with pytest.raises(LogError, match=r"'action' is .* at episode 1, step 0.*cannot hold"):
        to_minari(log_of([good, bad]), "log-v0", env_of(space))
    assert not contents(root)
    assert to_minari(log_of([good, good]), "log-v0", env_of(space))[1].actions[0] == pytest.approx(good)


def test_draws_beyond_a_box_are_stored_as_they_are():
    with pytest.warns(UserWarning, match="lies outside.*episode 1"):
        assert to_minari(log_of([0.5, 3.0]), "log-v0", env_of(spaces.Box(-2, 2, (1,))))[1].actions.tolist() == [[3]]
    with pytest.raises(LogError, match="1 number"):
        to_minari(log_of([0.5, 1.0]), "log-v1", env_of(spaces.Box(-2, 2, (2,))))


@pytest.mark.parametrize("storage", STORAGES)
def test_an_interrupted_write_leaves_nothing(root, monkeypatch, storage):
    env = env_of(spaces.Discrete(2))
    kind = type(to_minari(log_of([0, 1]), "group/kept-v0", env, data_format=storage).storage)
    assert list(minari.list_local_datasets()) == [minari.load_dataset("group/kept-v0").id] == ["group/kept-v0"]
    before, update = contents(root), kind.update_episodes

    def interrupted(self, episodes):
        update(self, episodes[:1])
        if episodes:
            assert list(minari.list_local_datasets()) == ["group/kept-v0"]  # all that a killed process would leave
            raise KeyboardInterrupt

    monkeypatch.setattr(kind, "update_episodes", interrupted)
    for name, error in [("other/new-v0", KeyboardInterrupt), ("group/kept-v0", ValueError), ("../a", ValueError)]:
        with pytest.raises(error):
            to_minari(log_of([1, 0]), name, env, data_format=storage)
        assert contents(root) == before


FULL_DISK = """
import resource, sys, pandas
from ope_datasets.formats import to_minari
logs = pandas.DataFrame(dict(episode=range(40), step=0, obs=0, action=0, reward=1.0, next_obs=1, terminated=True))
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
to_minari(logs, "log-v0", "FrozenLake-v1", data_format=sys.argv[1])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize(("storage", "room"), [("hdf5", 200_000), ("arrow", 900)])
def test_a_full_disk_leaves_no_dataset(root, storage, room):
    run = subprocess.run([sys.executable, "-B", "-c", FULL_DISK, storage, str(room)], capture_output=True, text=True)
    assert run.returncode and "File too large" in run.stderr
    assert not contents(root)
