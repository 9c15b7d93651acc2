"""The default regression's features: 10, the standardized inputs, perhaps their products, and soft steps."""

from itertools import combinations_with_replacement
from types import SimpleNamespace

import numpy as np
import pytest
from definitions.reports import close

from ope.models.fitted_q.features import features


def normal(rows, inputs):
    return np.random.default_rng(0).normal(size=(rows, inputs))


def of_actions(obs, reward, actions):
    """Rows × copies × features, the rows taking each action in turn."""
    action = np.eye(actions)[np.arange(len(obs)) % actions]
    taken, _ = features(SimpleNamespace(obs=obs, action=action, reward=reward, discrete=True), seed=0)
    return taken(np.arange(6)).reshape(6, actions, -1)


def has_products(obs, reward, actions=1):
    z, phi = ((obs - obs.mean(axis=0)) / obs.std(axis=0))[:6], of_actions(obs, reward, actions)[:, 0]
    phi, inputs = 10 * phi / phi[:, :1], obs.shape[1]
    assert phi[:, 1 : 1 + inputs] == close(z, 1e-6)
    products = np.transpose([a * b for a, b in combinations_with_replacement(z.T, 2)])
    return np.allclose(phi[:, 1 + inputs : 1 + inputs + products.shape[1]], products, atol=1e-6)


@pytest.mark.parametrize("rows", [500, 20_000])  # from the second on, only some rows are looked at
@pytest.mark.parametrize("offset", [0, 1e7])
@pytest.mark.parametrize(("share", "kept"), [(0.0, False), (0.03, False), (0.25, True)])
def test_products_are_kept_if_they_explain_a_tenth_of_the_reward(share, kept, offset, rows):
    x, y, noise = normal(rows, 3).T
    reward = share**0.5 * x * y + ((1 - share) / 2) ** 0.5 * (x + noise)
    assert has_products(np.column_stack([x, y]) + offset, reward) == kept


@pytest.mark.parametrize(("inputs", "kept"), [(13, True), (14, False)])
def test_products_take_at_most_half_of_the_room(inputs, kept):
    """Each of two actions has 200 features. 13 inputs leave 186 for 91 products, and 14 leave 185 for 105."""
    obs = normal(300, inputs)
    assert has_products(obs, obs[:, 0] ** 2, actions=2) == kept


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("actions", [2, 5])
def test_soft_steps_fill_what_is_left_of_400(actions, power):
    obs = normal(300, 3)
    assert of_actions(obs, obs[:, 0] ** power, actions)[0].size == 400


def test_each_action_has_a_part_of_its_own_and_shares_the_rest():
    obs = normal(300, 2)
    intercepts = of_actions(obs, obs[:, 0], actions=4)[:4, :, 0]
    assert intercepts == close(10 * (0.3 * np.eye(4) + 0.7 / 2))


def test_a_soft_step_rises_outwards_within_three_deviations_of_the_mean():
    """With one input, each is tanh(3 (±z − offset)) / √200."""
    obs = np.array([[0.0], [0.1], [-0.1], [1.0], [-1.0], [0.0]]) + 5
    steps = of_actions(obs, obs[:, 0], actions=1)[:, 0, 2:] * 200**0.5
    assert steps.shape == (6, 200)
    assert (steps[0] < 0).all()
    near = steps[0] > -0.99
    offsets, directions = -np.arctanh(steps[0, near]) / 3, np.sign(steps[1] - steps[2])[near]
    assert near.mean() == pytest.approx(np.arctanh(0.99) / 3 / 3, abs=0.1)
    assert steps[:, near] == close(np.tanh(3 * ((obs - 5) / obs.std() * directions - offsets)), 1e-4)
