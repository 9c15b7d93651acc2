"""RLlib's logs, in the shapes that Ray 2.61 writes."""

from pathlib import PurePath

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.stats import norm

import ope
from ope.cli import main
from ope_datasets.formats import rllib
from ope_datasets.log.schema import LogError

pytestmark = pytest.mark.filterwarnings("error")


def steps(lengths, worker=1):
    episode = np.repeat(np.arange(len(lengths)), lengths)
    place = np.arange(len(episode), dtype="float32")[:, None]
    return pd.DataFrame(
        {"eps_id": [f"{worker}-{index}" for index in episode], "agent_id": None, "obs": list(place), "actions": 1,
         "rewards": 1.0, "new_obs": list(place + 1), "terminateds": np.diff(episode, append=-1) != 0,
         "truncateds": False, "action_logp": -0.5, "weights_seq_no": 0}
    )  # fmt: skip


def written(rows, stops, name, worker=1, parts=3):
    """A buffer that is never emptied, written in `parts` files at each of `stops`."""
    return [
        (PurePath(name.format(worker=worker, write=write, part=part)), rows.iloc[places].reset_index(drop=True))
        for write, stop in enumerate(stops, 1)
        for part, places in enumerate(np.array_split(np.arange(stop), parts))
    ]


RAYS = "env/run-{worker:06}-{write:05}/f{worker}e{write}_{part:06}_000000-0.parquet"


@pytest.mark.parametrize("stops", [(99, 200, 445), (10, 20, 445), (200, 445, 445), (445, 445)])
@pytest.mark.parametrize(
    ("name", "parts"),
    [(RAYS, 3), (RAYS.rpartition("/")[2], 3), ("run-{worker}-{write}/{part}.parquet", 2), ("{worker}-{write}.pq", 1)],
)
def test_rows_that_are_written_again_count_once(stops, name, parts):
    lengths = [45, 100, 300]
    files = [file for worker in (1, 2) for file in written(steps(lengths, worker), stops, name, worker, parts)]
    log = rllib.from_rows(rllib.joined(files))
    assert log["step"].tolist() == [step for length in lengths * 2 for step in range(length)]
    assert list(log) == [
        "episode", "step", "obs", "action", "reward", "next_obs", "behavior_logprob", "terminated", "truncated",
    ]  # fmt: skip


@pytest.mark.parametrize("size", [1, 2, 5])
def test_equal_steps_in_files_of_a_fixed_size_all_count(size):
    rows = steps([13, 4]).drop(columns=["obs", "new_obs"])
    files = [(PurePath(f"run-1-{at}/a.parquet"), rows[at : at + size]) for at in range(0, 17, size)]
    assert rllib.from_rows(rllib.joined(files))["step"].tolist() == [*range(13), *range(4)]


def test_observations_may_be_dictionaries_or_missing_numbers():
    cells = [{"a": np.array([at, np.nan])} for at in range(7)]
    rows = steps([2, 4]).assign(obs=cells[:-1], new_obs=[{"a": cell["a"].copy()} for cell in cells[1:]])
    assert len(rllib.from_rows(rllib.joined(written(rows, (3, 6), RAYS)))) == 6


def test_rows_out_of_order_are_noticed():
    with pytest.raises(LogError, match=r"'1-0' has rows after its end.*each worker's last"):
        rllib.from_rows(rllib.joined(written(steps([5, 7]), (8, 12), "{write}-{part}.parquet")))
    with pytest.warns(UserWarning, match="steps seem to be missing"):
        rllib.from_rows(steps([5]).drop(index=2))


def test_recordings_are_told_by_their_columns():
    assert rllib.is_recording(steps([1]).columns) and rllib.is_recording(["item"])
    assert not rllib.is_recording(["eps_id", "step", "reward", "item"])
    with pytest.raises(LogError, match=r"a\.parquet has no.*output_write_episodes=False"):
        rllib.joined([(PurePath("a.parquet"), pd.DataFrame({"item": [b"blob"]}))])
    assert rllib.from_rows(steps([2]).assign(target_prob=0.5))["target_prob"].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("blank", [{"action_logp": 0.0, "action_prob": 1.0}, {"action_prob": 1.0}])
def test_placeholders_are_not_probabilities(blank):
    rows = steps([4]).drop(columns="action_logp").assign(**blank)
    with pytest.warns(UserWarning, match="has no probabilities.*DQN"):
        assert not rllib.from_rows(rows).filter(like="behavior").size


def test_a_choice_may_be_certain_now_and_then_but_not_a_density():
    rows = steps([4]).assign(action_logp=[0, 0, 0, -1.0])
    assert rllib.from_rows(rows)["behavior_logprob"].tolist() == [0, 0, 0, -1]
    with pytest.warns(UserWarning, match="0 in 3 of 4 rows"):
        assert "behavior_logprob" not in rllib.from_rows(rows.assign(actions=0.5), wants_action=False)


def drawn(draws, mean, std, squash=False):
    draws = np.asarray(draws, dtype=float)
    density, inputs = norm.logpdf(draws, mean, std), np.append(mean, np.log(std))
    if squash:
        density, draws = density + 2 * np.log(np.cosh(draws)), np.tanh(draws)
    return steps([len(draws)]).assign(
        actions=list(draws.astype("float32")), action_logp=density.sum(axis=1), action_dist_inputs=[inputs] * len(draws)
    )


def test_a_draw_is_stretched_and_a_clipped_one_has_the_mass_of_its_tail():
    log = rllib.from_rows(drawn([[0.5], [1.5], [-3]], [0.2], [1]), action_bounds=(0, 4))
    assert np.stack(log["action"]).tolist() == [[3], [4], [0]]
    assert np.exp(log["behavior_logprob"]).tolist() == pytest.approx([norm.pdf(0.3) / 2, norm.sf(0.8), norm.cdf(-1.2)])


@pytest.mark.parametrize(("squash", "std"), [(False, [1, 0.5]), (True, [1, 0.5]), (True, [5, 0.5])])
def test_densities_are_those_of_a_gaussian_with_the_same_bounds(squash, std):
    mean, low, high = [0.3, -0.8], [0, -3], [1, 5]
    rows = drawn(np.random.default_rng(0).normal(mean, std, (500, 2)), mean, std, squash)
    log = rllib.from_rows(rows, action_bounds=(low, high))
    policy = ope.Gaussian(mean, std, low=low, high=high, rescale=not squash, squash=squash)
    assert ope.self_test(log, policy, tolerance=1e-4)


def test_continuous_actions_need_bounds_only_where_they_are_wanted():
    rows = drawn([[0.5], [1.5]], [0], [1])
    with pytest.raises(LogError, match=r"action_bounds=.*normalize_actions=False"):
        rllib.from_rows(rows)
    assert "action" not in rllib.from_rows(rows, wants_action=False)
    log = rllib.from_rows(rows, action_bounds=(-np.inf, np.inf))
    assert np.stack(log["action"]).tolist() == [[0.5], [1.5]] and log["behavior_logprob"].equals(rows["action_logp"])


def test_what_cannot_be_converted_is_refused():
    rows = drawn([[0.5], [1.5]], [0], [1])
    for faulty, bounds, message in [
        (rows.drop(columns="action_dist_inputs"), (-2, 2), "does not give the Gaussian"),
        (rows.assign(action_logp=-7.0), (-2, 2), "does not give the Gaussian"),
        (rows.assign(actions=[{"a": [0.5], "b": 1}] * 2), (-2, 2), "one Box"),
        (rows, ([0, 0], [1, 1]), "2 pairs of bounds"),
        (rows, (2, -2), "low under high"),
        (rows, 2, "must be .low, high."),
        (steps([2]), (-2, 2), "shows none"),
    ]:
        with pytest.raises(LogError, match=message):
            rllib.from_rows(faulty, action_bounds=bounds)


def test_batches_keep_what_the_conversion_needs():
    batch = {"eps_id": [7], "t": [0], "actions": [1.5], "rewards": [1], "action_prob": [norm.pdf(1.5)]}
    rows = rllib.batch_rows([(1, {"policy_batches": {"only": batch | {"action_dist_inputs": [[0, 0]]}}})])
    log = rllib.from_rows(rllib.joined([(PurePath("a.json"), rows)]), action_bounds=(-2, 2))
    assert log[["action", "behavior_logprob"]].iloc[0].tolist() == pytest.approx([2, norm.logsf(1)])


@pytest.fixture
def recording(tmp_path):
    for path, rows in written(steps([45, 100, 300]), (99, 200, 445), RAYS):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        rows.to_parquet(tmp_path / path)
    return tmp_path


def test_a_recording_is_read_once_through_every_door(recording):
    by_hand = {"episode": "eps_id", "step": None, "reward": "rewards", "behavior_logprob": "action_logp"}
    assert len(ope.read_logs(recording)) == len(ope.read_logs(recording, format="rllib")) == 445
    for columns in (None, by_hand):
        with pytest.warns(ope.ReliabilityWarning):
            assert ope.evaluate(recording, 0.5, columns=columns).behavior.value == pytest.approx(445 / 3)
    assert "445 rows" in CliRunner().invoke(main, ["check", str(recording), "--format", "rllib"]).stdout


def test_bounds_reach_the_reader_and_the_command(tmp_path):
    steps([2]).assign(actions=[[0.5], [-0.25]]).to_parquet(file := tmp_path / "a.parquet")
    with pytest.raises(LogError, match="--action-bounds"):
        ope.read_logs(file)
    assert np.ravel(ope.read_logs(file, action_bounds=(0, 8))["action"].tolist()).tolist() == [6, 3]
    assert CliRunner().invoke(main, ["check", str(file), "--action-bounds", "0", "8"]).exit_code == 0
