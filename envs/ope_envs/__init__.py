"""Toy environments with exact answers. Importing this package registers them with gymnasium, under `ope/`."""

import gymnasium as gym

TIME_LIMITS = {
    "Graph": None, "GraphPOMDP": None, "Gridworld": 25, "ModelWin": 20, "ModelFail": None,
    "InfiniteVariance": None, "RareOutcome": None, "LinearQuadratic": 10,
}  # fmt: skip

for _name, _limit in TIME_LIMITS.items():
    gym.register(
        f"ope/{_name}-v0",
        f"ope_envs.toys:{_name}",
        max_episode_steps=_limit,
        vector_entry_point=f"ope_envs.vectors:{_name}",
    )
