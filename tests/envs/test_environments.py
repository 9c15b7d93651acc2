import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

import ope
from ope.policies import Deterministic
from ope_envs.exact import NoExactValue, default_policies
from ope_envs.tabular import TabularEnv
from ope_envs.toys import Graph

OURS = [name for name in gym.registry if name.startswith("ope/")]
TAXI = "Taxi-v4" if "Taxi-v4" in gym.registry else "Taxi-v3"
CLIFF = "CliffWalking-v1" if "CliffWalking-v1" in gym.registry else "CliffWalking-v0"
NEWER = pytest.mark.skipif(not hasattr(gym.make(TAXI).unwrapped, "fickle_passenger"), reason="needs a later gymnasium")
VARIANTS = [
    *((name, {}) for name in OURS),
    ("ope/Graph-v0", {"horizon": 5, "slip": 0.25, "sparse": True, "noise": 1.0}),
    ("ope/Graph-v0", {"horizon": 1, "slip": 0.25}),
    ("ope/Gridworld-v0", {"slip": 0.2, "max_episode_steps": 12}),
]
THEIRS = [
    ("FrozenLake-v1", {"max_episode_steps": 20}),
    (TAXI, {}),
    pytest.param(TAXI, {"is_rainy": True}, marks=NEWER),
    (CLIFF, {"is_slippery": True, "max_episode_steps": 15}),
]


def plain_returns(env, policy, episodes, gamma):
    """Rollouts that use nothing of `collect`."""
    rng, returns = np.random.default_rng(0), np.zeros(episodes)
    env.reset(seed=1)
    for episode in range(episodes):
        obs, discount, done = env.reset()[0], 1.0, False
        while not done:
            is_table = isinstance(policy, np.ndarray)
            action = policy[obs].cumsum().searchsorted(rng.random()) if is_table else policy.sample(obs[None], rng)[0]
            obs, reward, *ends, _ = env.step(action)
            returns[episode] += discount * reward
            discount, done = discount * gamma, any(ends)
    return returns


def assert_near(returns, value):
    assert abs(returns.mean() - value) <= 4 * returns.std() / np.sqrt(len(returns)) + 1e-9


@pytest.mark.filterwarnings("ignore:.*Box")  # LinearQuadratic is unbounded
@pytest.mark.parametrize("name", OURS)
def test_passes_check_env_and_renders(name):
    env = gym.make(name, render_mode="ansi")
    check_env(env.unwrapped)
    env.reset(seed=0)
    assert env.render().strip()
    assert env.unwrapped.teaches
    assert gym.envs.registration.EnvSpec.from_json(env.spec.to_json()).id == name


@pytest.mark.parametrize(("name", "settings"), VARIANTS + THEIRS)
def test_exact_value_matches_plain_rollouts(name, settings):
    env = gym.make(name, **settings)
    target = default_policies(env)[1]
    assert_near(plain_returns(env, target, 800, 0.95), ope.exact_value(env, target, gamma=0.95))


@pytest.mark.parametrize(("name", "settings"), VARIANTS)
def test_exact_value_matches_the_native_vector_form(name, settings):
    env, vector = gym.make(name, **settings), gym.make_vec(name, 1000, **settings)
    behavior = default_policies(env)[0]
    assert not isinstance(vector, gym.vector.SyncVectorEnv)
    assert_near(
        ope.collect(vector, behavior, 10_000).groupby("episode")["reward"].sum(), ope.exact_value(env, behavior)
    )


@pytest.mark.parametrize(
    ("name", "settings", "gamma", "value"),
    [
        ("ope/Graph-v0", {"horizon": 4}, 0.98, 2.3290),
        ("ope/Graph-v0", {}, 0.98, 8.2861),
        ("ope/GraphPOMDP-v0", {}, 0.98, 8.2861),
        ("ope/ModelWin-v0", {}, 1, 0.92),
        ("ope/ModelFail-v0", {}, 1, -0.76),
        ("ope/InfiniteVariance-v0", {}, 1, 1),
        ("ope/RareOutcome-v0", {}, 1, 1),
    ],
)
def test_published_values(name, settings, gamma, value):
    env = gym.make(name, **settings)
    assert ope.exact_value(env, env.unwrapped.target, gamma=gamma) == pytest.approx(value, abs=5e-5)


@given(st.integers(1, 12), st.floats(0, 1), st.floats(0, 1), st.floats(0, 1))
def test_graph_has_its_closed_form(horizon, slip, first, gamma):
    each_step = (2 * first - 1) * (1 - 2 * slip)
    expected = each_step * sum(gamma**step for step in range(horizon))
    assert ope.exact_value(Graph(horizon, slip=slip), [first, 1 - first], gamma=gamma) == pytest.approx(expected)


def test_time_limits_and_termination_are_honoured():
    greedy = ope.EpsilonGreedy(default_policies("FrozenLake-v1")[1])
    assert ope.exact_value("FrozenLake-v1", greedy) == pytest.approx(0.740, abs=5e-4)
    assert ope.exact_value(gym.make("FrozenLake-v1").unwrapped, greedy) == pytest.approx(14 / 17)
    nested = gym.wrappers.TimeLimit(gym.make("FrozenLake-v1", max_episode_steps=30), 500)
    assert ope.exact_value(ope.Recorder(nested), greedy) == ope.exact_value("FrozenLake-v1", greedy, horizon=30)
    assert ope.exact_value(TAXI, ope.EpsilonGreedy(default_policies(TAXI)[1])) == pytest.approx(7.93)
    assert ope.exact_value(CLIFF, ope.EpsilonGreedy(default_policies(CLIFF)[1])) == -13


def test_an_endless_policy_needs_a_horizon_unless_it_earns_nothing():
    up = [1, 0, 0, 0]
    with pytest.raises(ValueError, match="never end"):
        ope.exact_value(CLIFF, up)
    assert ope.exact_value(CLIFF, up, horizon=7) == -7
    assert ope.exact_value(CLIFF, up, gamma=0.9) == pytest.approx(-10)
    assert ope.exact_value(gym.make("FrozenLake-v1").unwrapped, [0, 0, 0, 1]) == 0


def test_every_form_of_policy_gives_one_value():
    table = default_policies("FrozenLake-v1")[1]
    forms = [table.tolist(), lambda obs: table[obs], ope.TabularPolicy(table), pd.DataFrame(table).iloc[::-1, ::-1]]
    values = [ope.exact_value("FrozenLake-v1", form) for form in forms]
    assert values == pytest.approx([ope.exact_value("FrozenLake-v1", table)] * 4)


def test_linear_quadratic_by_hand_and_for_the_users_own_policies():
    name = "ope/LinearQuadratic-v0"
    assert ope.exact_value(name, ope.Gaussian(2.0, 3.0), horizon=1) == pytest.approx(-(2 + 0.1 * (4 + 9)))
    own = ope.Gaussian(lambda obs: obs @ [-0.5, -0.9], 0.5)
    assert ope.exact_value(name, own) == pytest.approx(ope.exact_value(name, default_policies(name)[1]))
    affine = Deterministic(lambda obs: 1 - obs[:, 1:])
    assert_near(plain_returns(gym.make(name), affine, 300, 1), ope.exact_value(name, affine))
    for bent in (ope.Gaussian(lambda obs: np.tanh(obs[:, 0]), 1), ope.Gaussian(0, 1, high=1)):
        with pytest.raises(NoExactValue, match="linear"):
            ope.exact_value(name, bent)


class Tipping(Graph):
    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward + 100, *rest


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        pytest.param(lambda: gym.make(TAXI, fickle_passenger=True), "fickle", marks=NEWER),
        (lambda: gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), abs), "TransformReward"),
        (lambda: "Blackjack-v1", "Blackjack"),
        (lambda: gym.make_vec("FrozenLake-v1", 2), "single"),
        (Tipping, "Tipping"),
    ],
)
def test_refuses_where_the_table_would_mislead(make, reason):
    with pytest.raises(NoExactValue, match=reason):
        ope.exact_value(make(), [0.5, 0.5])


def test_collect_runs_a_subclasss_own_step():
    assert ope.collect(Tipping(), [0.5, 0.5], 3)["reward"].min() == 99


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ope.exact_value("FrozenLake-v1", np.full((15, 4), 0.25)), "16 observations"),
        (lambda: ope.exact_value("FrozenLake-v1", np.ones((16, 4))), "not a distribution"),
        (lambda: ope.exact_value("FrozenLake-v1", [0.25] * 4, gamma=2), "gamma"),
        (lambda: ope.exact_value("FrozenLake-v1", [0.25] * 4, horizon=0), "horizon"),
        (lambda: ope.exact_value("Frozen-v1", [1]), "doesn't exist"),
        (lambda: TabularEnv({0: {0: [(0.5, 0, 1, True)]}}, [1]), r"P\[0\]\[0\]"),
        (lambda: Graph(slip=2), "at least 0"),
        (lambda: Graph().step(-1), "no action -1"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
