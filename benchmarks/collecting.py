"""Steps per second of `ope.collect`, beside a plain loop that samples an action and appends a row.

Run: python benchmarks/collecting.py
"""

import time

import gymnasium as gym
import numpy as np
import pandas as pd

import ope
from ope_envs.exact import default_policies

STEPS = 50_000


def plain_loop(env, choose, episodes):
    rng, rows = np.random.default_rng(0), []
    env.reset(seed=1)
    for episode in range(episodes):
        obs, _ = env.reset()
        step, done = 0, False
        while not done:
            action, prob = choose(obs, rng)
            following, reward, terminated, truncated, _ = env.step(action)
            rows.append((episode, step, obs, action, reward, following, terminated, truncated, prob))
            obs, step, done = following, step + 1, terminated or truncated
    return pd.DataFrame(rows)


def chooser(probs):
    """One action from one observation's probabilities: twice as quick as `rng.choice`."""

    def choose(obs, rng):
        row = probs(obs)
        action = int(row.cumsum().searchsorted(rng.random()))
        return action, row[action]

    return choose


def speed(run, *arguments):
    rates = []
    for _ in range(3):
        start = time.process_time()
        rates.append(len(run(*arguments)) / (time.process_time() - start))
    return max(rates)


def lean(obs):
    right = 1 / (1 + np.exp(-10 * obs[..., 2]))
    return np.stack([1 - right, right], axis=-1)


def cases():
    ours = [name for name in gym.registry if name.startswith("ope/") and "Linear" not in name]
    for name in (*ours, "FrozenLake-v1", "Taxi-v4"):
        table = default_policies(name)[0]
        yield name, ope.TabularPolicy(table), table.__getitem__
    table = np.full((32, 11, 2, 2), 0.5)
    yield "Blackjack-v1", table, table.__getitem__
    yield "CartPole-v1", lean, lean


def main():
    print(f"{'environment':24}{'episodes':>9}{'loop, steps/s':>15}{'collect(id)':>13}{'collect(env)':>14}")
    for name, policy, probs in cases():
        episodes = 50 * STEPS // len(ope.collect(name, policy, 50))
        loop = speed(plain_loop, gym.make(name), chooser(probs), episodes)
        by_id, by_env = (speed(ope.collect, env, policy, episodes) / loop for env in (name, gym.make(name)))
        print(f"{name:24}{episodes:9}{loop:15,.0f}{by_id:12.1f}x{by_env:13.1f}x")


if __name__ == "__main__":
    main()
