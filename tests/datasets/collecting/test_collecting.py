from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from hypothesis import given
from hypothesis import strategies as st

import ope
from ope_datasets.collecting import collection
from ope_datasets.log.table import Table
from ope_envs.exact import default_policies

COIN = [0.25, 0.75]
HAS_MODES = hasattr(gym.vector, "AutoresetMode")
NEEDS_MODES = pytest.mark.skipif(not HAS_MODES, reason="gymnasium 1.0 has one autoreset mode")
EACH_MODE = ["NextStep", *(pytest.param(mode, marks=NEEDS_MODES) for mode in ("SameStep", "Disabled"))]
MODES = pytest.mark.parametrize("mode", EACH_MODE)
FORMS = pytest.mark.parametrize("form", ["single", *EACH_MODE])
CLIFF = "CliffWalking-v1" if "CliffWalking-v1" in gym.registry else "CliffWalking-v0"


class Counter(gym.Env):
    """Observes its step number and pays 1 a step, for `length` steps; or, with a `long` length, either at random."""

    def __init__(self, length=3, long=None, start=0, stop_at=None):
        self.lengths, self.start, self.stop_at, self.calls = [length, long or length], start, stop_at, 0
        self.observation_space = spaces.Discrete(max(self.lengths) + 1, start=start)
        self.action_space = spaces.Discrete(2, start=start)

    def observe(self):
        return self.t + self.start

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.length = 0, self.lengths[self.np_random.integers(2)]
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.t, self.calls = self.t + 1, self.calls + 1
        if self.calls == self.stop_at:
            raise KeyboardInterrupt
        return self.observe(), 1, self.t == self.length, False, {}


class Shaped(Counter):
    def __init__(self, space, show):
        super().__init__()
        self.observation_space, self.show = space, show

    def observe(self):
        return self.show(self.t)


def build(form, make=Counter, copies=3):
    mode = {"autoreset_mode": form} if HAS_MODES else {}
    return make() if form == "single" else SyncVectorEnv([make] * copies, copy=False, **mode)


def assert_whole(logs, lengths):
    assert logs.groupby("episode")["reward"].sum().tolist() == lengths
    assert logs["episode"].unique().tolist() == list(range(len(lengths)))
    assert logs["step"].tolist() == logs["obs"].tolist() == (logs["next_obs"] - 1).tolist()
    assert (logs["terminated"] ^ logs["truncated"]).tolist() == (logs["step"].shift(-1, fill_value=0) == 0).tolist()


@FORMS
@given(st.integers(1, 4), st.integers(1, 9), st.integers(1, 5), st.none() | st.integers(1, 5))
def test_episodes_are_whole(form, copies, episodes, length, horizon):
    logs = ope.collect(build(form, partial(Counter, length), copies), COIN, episodes, horizon=horizon)
    steps = min(length, horizon or length)
    assert_whole(logs, [steps] * episodes)
    assert logs["terminated"].sum() == episodes * (steps == length)
    assert logs["behavior_prob"].tolist() == [COIN[action] for action in logs["action"]]


@MODES
@pytest.mark.parametrize("horizon", [None, 4])
def test_short_episodes_are_not_favoured(mode, horizon):
    env = build(mode, partial(Counter, 1, 8), 10)
    lengths = pd.concat(
        ope.collect(env, COIN, 15, horizon=horizon, rng=seed).value_counts("episode") for seed in range(40)
    )
    assert set(lengths) == {1, horizon or 8}
    assert (lengths == 1).mean() == pytest.approx(0.5, abs=0.07)


def test_the_policys_stream_is_not_the_environments():
    class Guess(Counter):
        def step(self, action):
            return 1, action == (self.np_random.random() > 0.5), True, False, {}

        def reset(self, *, seed=None, options=None):
            gym.Env.reset(self, seed=seed)
            return 0, {}

    hits = [ope.collect(Guess(), [0.5, 0.5], 1, rng=seed)["reward"][0] for seed in range(200)]
    assert np.mean(hits) == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("env", ["FrozenLake-v1", "ope/Gridworld-v0"])
def test_a_seed_fixes_the_log(env):
    first, again, other = (ope.collect(env, [0.25] * 4, 20, rng=seed) for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


BUFFER = np.zeros((2, 2), "float32")
SHAPES = {
    "box": (spaces.Box(0, 9, (2, 2)), lambda t: np.full((2, 2), t, "float32"), [2, 2, 2, 2]),
    "box of one": (spaces.Box(0, 9, (1,)), lambda t: np.float32([t]), [2]),
    "tuple": (spaces.Tuple([spaces.Discrete(4), spaces.Discrete(4, start=-3)]), lambda t: (t, -t), [2, -2]),
    "dict": (
        spaces.Dict(a=spaces.Tuple([spaces.Discrete(4), spaces.Box(0, 9, (1,))]), b=spaces.Discrete(9)),
        lambda t: {"b": 2 * t, "a": (t, np.float32([t / 4]))},
        [2, 0.5, 4],
    ),
}


@FORMS
@pytest.mark.parametrize("shape", SHAPES)
def test_a_policy_sees_in_evaluate_what_it_saw_in_collect(form, shape, tmp_path):
    space, show, third = SHAPES[shape]
    seen = set()

    def policy(obs):
        seen.update((obs.dtype, tuple(row)) for row in obs)
        first = 1 / (2 + np.abs(obs).sum(axis=1, dtype=float))
        return np.column_stack([first, 1 - first])

    logs = ope.collect(build(form, partial(Shaped, space, show)), policy, 4)
    collected, seen = seen, set()
    ope.write_logs(logs, tmp_path / "log.parquet")
    pd.testing.assert_frame_equal(ope.read_logs(tmp_path / "log.parquet"), logs)
    report = ope.evaluate(tmp_path / "log.parquet", policy, estimators=["is"])
    assert seen == collected
    assert report.diagnostics.mean_weight == pytest.approx(1)
    assert Table(logs).batch("obs")[2].tolist() == third
    assert logs["next_obs_0"].tolist() == [1, 2, 3] * 4


def test_an_environment_may_reuse_its_buffer():
    def show(t):
        BUFFER[:] = t
        return BUFFER

    assert ope.collect(Shaped(SHAPES["box"][0], show), COIN, 1)["obs_3"].tolist() == [0, 1, 2]


@FORMS
@pytest.mark.parametrize("start", [-1, 5])
def test_discrete_spaces_may_start_anywhere(form, start):
    table = np.array([[1, 0], [0, 1], [1, 0], [1, 0]])
    explicit = ope.TabularPolicy(table, obs_start=start, action_start=start)
    for policy in (table, ope.TabularPolicy(table), explicit, ope.Mixture([explicit]), lambda obs: table[obs - start]):
        logs = ope.collect(build(form, partial(Counter, start=start)), policy, 2)
        assert (logs[["obs", "action"]] - start).to_numpy().tolist() == [[0, 0], [1, 1], [2, 0]] * 2
        assert set(logs["action_space"]) == {f"Discrete(2, start={start})"}
    assert ope.evaluate(logs, explicit)["is"].value == 3


def test_compare_counts_a_table_as_the_environment_does():
    found = ope.compare(
        Counter(start=5), np.tile(COIN, (4, 1)), np.tile(COIN, (4, 1)), episodes=4, repeats=2, rollouts=5
    )
    assert found.table.set_index("estimator").loc["is", "rmse"] == pytest.approx(0)


@pytest.mark.parametrize("env", ["Pendulum-v1", "ope/LinearQuadratic-v0"])
@pytest.mark.parametrize("episodes", [3, 130])
def test_densities_are_logged_in_logs(env, episodes):
    policy = ope.Gaussian(lambda obs: obs[:, 0], 2.0, low=-2, high=2)
    logs = ope.collect(env, policy, episodes, horizon=4)
    assert len(logs) == 4 * episodes
    assert logs["behavior_logprob"].to_numpy() == pytest.approx(policy.log_prob(logs[["obs_0"]], logs["action_0"]))


def test_a_native_vector_environment_that_ignores_reset_masks_is_cut_rightly():
    logs = ope.collect("CartPole-v1", [0.5, 0.5], 1500, horizon=15)
    ends, inner = logs[logs["terminated"] | logs["truncated"]], ~(logs["terminated"] | logs["truncated"])
    assert len(ends) == 1500
    assert (ends["step"][ends["truncated"]] == 14).all()
    assert (logs["next_obs_0"] == logs["obs_0"].shift(-1))[inner].all()


def test_copies_of_an_environment_keep_what_the_user_changed():
    env = gym.make("CartPole-v1")
    env.unwrapped.force_mag = env.unwrapped.gravity = 0
    logs = ope.collect(env, COIN, 100, horizon=2)
    assert (logs["next_obs_1"] - logs["obs_1"]).abs().max() < 1e-4
    assert logs["obs_0"][::2].is_unique


def test_a_table_with_an_axis_for_each_part_of_a_tuple():
    table = np.zeros((32, 11, 2, 2))
    table[:17, ..., 1] = table[17:, ..., 0] = 1
    logs = ope.collect("Blackjack-v1", table, 50)
    assert (logs["action"] == (logs["obs_0"] < 17)).all()


def test_terminated_wins_over_truncated():
    logs = ope.collect(gym.wrappers.TimeLimit(Counter(), 3), COIN, 1)
    assert (logs["terminated"].sum(), logs["truncated"].sum()) == (1, 0)


@FORMS
def test_an_environment_that_may_never_end_needs_a_horizon(form, monkeypatch):
    cliff = build(form, partial(gym.make, CLIFF))
    with pytest.raises(ValueError, match="horizon"):
        ope.collect(cliff, [0.25] * 4, 1)
    assert len(ope.collect(cliff, [1, 0, 0, 0], 4, horizon=6)) == 24
    monkeypatch.setattr(collection, "LONGEST_EPISODE", 20)
    with pytest.raises(ValueError, match=r"not ended after 20 steps.*horizon"):
        ope.collect(build(form, partial(Counter, 50)), COIN, 1)


@FORMS
def test_whole_episodes_survive_ctrl_c(form):
    with pytest.warns(UserWarning, match="Interrupted"):
        logs = ope.collect(build(form, partial(Counter, stop_at=8)), COIN, 100)
    assert_whole(logs, [3] * (2 if form == "single" else 6))
    with pytest.raises(KeyboardInterrupt):
        ope.collect(build(form, partial(Counter, stop_at=2)), COIN, 100)


def test_weights_from_a_collected_log_recover_the_exact_value():
    behavior, target = default_policies("FrozenLake-v1")
    estimate = ope.evaluate(ope.collect("FrozenLake-v1", behavior, 1000), target, estimators=["wis"])["wis"]
    assert abs(estimate.value - ope.exact_value("FrozenLake-v1", target)) < 4 * estimate.stderr < 0.2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("FrozenLake-v1", np.full((15, 4), 0.25), 1), r"\(16, 4\)"),
        (("FrozenLake-v1", np.ones((16, 4)), 1), "not a distribution"),
        (("CartPole-v1", lambda obs: [0.5, 0.5], 1), "one row"),
        ((Counter(), lambda obs: [[0.5, 0.6]], 1), "not a distribution"),
        ((Counter(), ope.TabularPolicy(COIN, action_start=1), 1), "action_start"),
        ((Counter(), ope.Gaussian(0.5), 1), "not in Discrete"),
        ((Counter(), COIN, 0), "episodes"),
        (("Pendulum-v1", COIN, 1), "`sample` and `log_prob`"),
        (("Pendulum-v1", ope.Gaussian([0, 0]), 1), "shape"),
        (("Taxi-v2", COIN, 1), "Taxi-v[34]"),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        ope.collect(*arguments)


def drive(env, mode, ticks):
    env.reset(seed=0)
    for _ in range(ticks):
        _, _, terminated, _, _ = env.step(np.ones(env.num_envs, int), prob=np.full(env.num_envs, 0.75))
        if mode == "Disabled" and terminated.any():
            env.reset(options={"reset_mask": terminated})


@MODES
def test_recorder_follows_each_autoreset_mode(mode):
    env = ope.Recorder(build(mode, copies=2))
    assert env.to_frame().empty
    drive(env, mode, 8)
    assert_whole(env.to_frame(), [3] * 4)
    assert env.to_frame()["behavior_prob"].eq(0.75).all()
    assert_whole(env.to_frame(unfinished=True), [3] * 4 + [2, 2] * (mode != "NextStep"))


@NEEDS_MODES
def test_recorder_holds_back_episodes_that_overtook_a_running_one():
    env = ope.Recorder(SyncVectorEnv([partial(Counter, 1, 1), partial(Counter, 1, 1)], autoreset_mode="SameStep"))
    env.unwrapped.envs[1].lengths = [9, 9]
    env.unwrapped.envs[1].observe = lambda: 0
    drive(env, "SameStep", 5)
    with pytest.warns(UserWarning, match="4 finished episodes are left out"):
        assert len(env.to_frame()) == 1


def test_recorder_notices_when_a_masked_reset_resets_every_lane():
    env = ope.Recorder(gym.make_vec("CartPole-v1", 2))
    drive(env, "NextStep", 2)
    env.reset(options={"reset_mask": np.array([True, False])})
    assert env.to_frame()["truncated"].tolist() == [False, True] * 2


def test_recorder_follows_a_masked_reset_that_no_observation_shows():
    env = ope.Recorder(build("NextStep", partial(Shaped, spaces.Discrete(1), lambda t: 0), copies=2))
    drive(env, "NextStep", 2)
    env.reset(options={"reset_mask": np.array([True, False])})
    for _ in range(3):
        env.step(np.ones(2, int))
    lengths = env.to_frame().groupby("episode").size().tolist()
    assert lengths == ([2, 3, 3] if HAS_MODES else [2, 2, 3, 3])


@pytest.mark.parametrize(("lengths", "horizon"), [((3, 3), None), ((2, 5), 2)])
def test_copies_in_other_processes_give_whole_episodes(lengths, horizon):
    with closing(AsyncVectorEnv([partial(Counter, *lengths)] * 2, context="fork")) as env:
        for seed in range(3):
            assert_whole(ope.collect(env, COIN, 6, horizon=horizon, rng=seed), [lengths[0]] * 6)


def test_copies_that_would_reset_twice_are_refused():
    env = AsyncVectorEnv([Counter], shared_memory=False, context="fork")
    with closing(env), pytest.raises(ValueError, match="shared_memory=True"):
        ope.collect(env, COIN, 6)


def test_recorder_in_a_plain_loop():
    env = ope.Recorder(Counter())
    for steps in (3, 0, 2, 1):
        env.reset()
        for _ in range(steps):
            with pytest.raises(ValueError, match="logprob"):
                env.step(1, prob=-0.2)
            env.step(1, logprob=-0.2)
    logs = env.to_frame()
    assert_whole(logs, [3, 2])
    assert logs["behavior_logprob"].eq(-0.2).all()
    assert "behavior_prob" not in logs
    assert_whole(env.to_frame(unfinished=True), [3, 2, 1])


def test_recorder_does_not_log_a_reset_as_a_decision():
    env, plain = ope.Recorder(gym.wrappers.Autoreset(Counter())), ope.Recorder(Counter(1))
    env.reset()
    for _ in range(7):
        env.step(0)
    assert_whole(env.to_frame(), [3, 3])
    plain.reset()
    plain.step(0)
    with pytest.raises(gym.error.ResetNeeded):
        plain.step(0)
