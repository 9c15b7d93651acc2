"""The features of our default regression: fixed, so that a whole fit is a few matrix products."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ope.models.fitted_q.transitions import Transitions
from ope.thresholds import CURVED_SHARE, MOST_EDGES, MOST_FEATURES, OWN_FEATURES
from ope.types import Floats
from ope_datasets.log.ordering import Index


def features(data: Transitions, seed: int) -> tuple[Callable[[Index], Floats], Callable[[Index], Floats]]:
    """φ of the action taken at some rows, and its mean over the target's actions there.

    φ holds the standardized inputs and random soft steps in a few of them at a time, which can follow the sharp edges
    at which episodes end. A continuous action is an input; each discrete one has a copy of φ.
    """
    inputs = data.obs if data.discrete else np.hstack([data.obs, data.action])
    centre, scale, dimensions = inputs.mean(axis=0), inputs.std(axis=0) + 1e-12, inputs.shape[1]
    room = MOST_FEATURES // (data.action.shape[1] if data.discrete else 1) - 1 - dimensions
    curved = dimensions * (dimensions + 1) <= room and _is_curved((inputs - centre) / scale, data.reward)
    left, right = np.triu_indices(dimensions if curved else 0)

    rng, steps = np.random.default_rng(seed), min(max(room - len(left), 0), MOST_EDGES)
    used = rng.random((dimensions, steps)).argsort(axis=0) <= np.arange(steps) % min(dimensions, 4)
    directions, offsets = rng.standard_normal((dimensions, steps)) * used, rng.uniform(0, 3, steps)
    directions /= np.linalg.norm(directions, axis=0)

    def expand(inputs: Floats) -> Floats:
        z = (inputs - centre) / scale
        edges = np.tanh(3 * (z @ directions - offsets), dtype=np.float32) / max(steps, 1) ** 0.5
        return np.hstack([np.full((len(z), 1), 10.0), z, z[:, left] * z[:, right], edges])  # 10 spares the intercept

    def of(rows: Index, action: Floats) -> Floats:
        if not data.discrete:
            return expand(np.hstack([data.obs[rows], action]))
        copies = OWN_FEATURES * action + (1 - OWN_FEATURES) / action.shape[1] ** 0.5
        each = copies[:, :, None] * expand(data.obs[rows])[:, None, :]
        return np.reshape(each, (len(rows), each.shape[1] * each.shape[2]))

    def averaged(rows: Index) -> Floats:
        if data.discrete:
            return of(rows, data.chances[rows])
        return np.asarray(sum(of(rows, draw) for draw in data.choices[rows].swapaxes(0, 1)) / data.choices.shape[1])

    return lambda rows: of(rows, data.action[rows]), averaged


def _is_curved(z: Floats, reward: Floats) -> bool:
    """Whether products of inputs explain enough of the reward's variance. If not, they only extrapolate wildly."""
    z, reward = z[:: len(z) // 20_000 + 1], reward[:: len(z) // 20_000 + 1]
    left, right = np.triu_indices(z.shape[1])
    linear = np.column_stack([np.ones(len(z)), z])
    designs = linear, np.hstack([linear, z[:, left] * z[:, right]])
    without, with_products = (np.var(reward - x @ np.linalg.lstsq(x, reward)[0]) for x in designs)
    return bool(without - with_products > CURVED_SHARE * reward.var() > 1e-12 * np.mean(reward**2))
