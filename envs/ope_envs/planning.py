"""Dynamic programming on a transition table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ope_envs.toy import Array

if TYPE_CHECKING:
    from ope_envs.tabular import TabularEnv

PLANNING_GAMMA = 0.99  # under 1, so that value iteration converges, and prefers the short way to a goal


def optimal_q(env: TabularEnv, gamma: float = PLANNING_GAMMA) -> Array:
    """Value iteration: Q(s, a) = Σ p · (r + γ max Q(s′, ·)), where an outcome that terminates has no future."""
    if not 0 <= gamma < 1:
        raise ValueError(f"Value iteration needs `gamma` from 0 to under 1, not {gamma}.")
    q = rewards = (env.probs * env.rewards).sum(axis=2)
    onward = gamma * env.probs * ~env.terminated
    while True:
        q, previous = rewards + (onward * q.max(axis=1)[env.next_states]).sum(axis=2), q
        if not np.abs(q - previous).max() > 1e-12 * np.abs(q).max():
            return np.asarray(q)


def epsilon_greedy(env: TabularEnv, epsilon: float) -> Array:
    """The table that is ε-greedy on the optimal action values.

    States that look alike share one row, which is greedy on their summed values.
    """
    q = np.zeros((env.observations.max() + 1, env.actions))
    np.add.at(q, env.observations, optimal_q(env))
    best = np.isclose(q, q.max(axis=1, keepdims=True), rtol=1e-9, atol=0)
    return np.asarray(epsilon / env.actions + (1 - epsilon) * best / best.sum(axis=1, keepdims=True))


def policy_value(env: TabularEnv, table: Array, gamma: float, horizon: int | None) -> float:
    """The value of a policy's table: V = r + γ M V, applied `horizon` times from V = 0, or else solved."""
    from scipy import sparse

    chances = table[env.observations, :, None] * env.probs
    rewards = (chances * env.rewards).sum(axis=(1, 2))
    onward = (chances > 0) & ~env.terminated
    moves = sparse.csr_array(
        (chances[onward], (onward.nonzero()[0], env.next_states[onward])), shape=(len(rewards), len(rewards))
    )
    values = np.zeros(len(rewards))
    if horizon is not None:
        for _ in range(horizon):
            values, previous = rewards + gamma * (moves @ values), values
            if np.array_equal(values, previous):
                break
        return float(env.initial_state_distrib @ values)

    # Only states that are visited, and still have something to earn, count. Undiscounted, each needs a way out.
    counted = _reached(moves, env.initial_state_distrib > 0) & _reached(moves.T, rewards != 0)
    ending = ((chances > 0) & env.terminated).any(axis=(1, 2))
    if gamma == 1 and not _reached(moves.T, ending | ~counted).all():
        raise ValueError("Under this policy an episode may never end. Give a `horizon`, or a `gamma` under 1.")
    if counted.any():
        system = sparse.eye_array(counted.sum()) - gamma * moves[counted][:, counted]
        values[counted] = sparse.linalg.spsolve(system.tocsc(), rewards[counted])
    return float(env.initial_state_distrib @ values)


def _reached(moves: Any, sources: Array) -> Array:
    """Which states can be reached from any of `sources`."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    moves = csr_array(moves)  # SciPy before 1.15 takes only 32-bit indices here
    moves = csr_array((moves.data, moves.indices.astype(np.int32), moves.indptr.astype(np.int32)), moves.shape)
    return np.asarray(np.isfinite(dijkstra(moves, indices=sources.nonzero()[0], unweighted=True, min_only=True)))
