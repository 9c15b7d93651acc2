"""Write the sample logs that ship in `ope_datasets.samples`.

Run: python datasets/make_samples.py
"""

import gymnasium as gym
import numpy as np

import ope
from ope_datasets.atomic import replacing
from ope_datasets.samples import FOLDER


def sample(env, behavior, episodes, description):
    target = env.unwrapped.target
    logs = ope.collect(env, behavior, episodes)
    logs["target_prob"] = target[logs["obs"], logs["action"]]
    logs.attrs = {
        "description": description,
        "truth": ope.exact_value(env, target),
        "target": target.tolist(),
        "behavior": behavior.tolist(),
    }
    return logs


def healthy():
    env = gym.make("ope/Gridworld-v0")
    story = "Walks in a gridworld by a policy that moves at random 20% of the time. The target does so 10% of the time."
    return sample(env, env.unwrapped.behavior, 1000, story)


def exploding():
    story = "16 choices in a row, of which the logging policy gets 20% right and the target 80%. Weights explode."
    return sample(gym.make("ope/Graph-v0", horizon=16), np.tile([0.2, 0.8], (32, 1)), 500, story)


def missing_support():
    behavior = np.tile([0.6, 0.4], (8, 1))
    behavior[1] = [1.0, 0.0]
    story = "4 choices in a row. In one state the logging policy never makes a mistake that the target sometimes makes."
    return sample(gym.make("ope/Graph-v0", horizon=4), behavior, 1000, story)


if __name__ == "__main__":
    for make in (healthy, exploding, missing_support):
        with replacing(FOLDER / f"{make.__name__}.parquet") as path:
            make().to_parquet(path, compression="zstd")
