"""Toy environments with exact answers, registered under `ope/` once this package and gymnasium are imported."""

from types import ModuleType

import wrapt

TIME_LIMITS = {
    "Graph": None, "GraphPOMDP": None, "Gridworld": 25, "ModelWin": 20, "ModelFail": None,
    "InfiniteVariance": None, "RareOutcome": None, "LinearQuadratic": 10,
}  # fmt: skip


def _register(gym: ModuleType) -> None:
    for name, limit in TIME_LIMITS.items():
        gym.register(
            f"ope/{name}-v0",
            f"ope_envs.toys:{name}",
            max_episode_steps=limit,
            vector_entry_point=f"ope_envs.vectors:{name}",
        )


wrapt.register_post_import_hook(_register, "gymnasium")  # so that evaluating a log does not import gymnasium
