"""Each toy's vector entry point, under the toy's name. A spec names it in text, so that it can be saved as JSON."""

from collections.abc import Callable
from typing import Any

from ope_envs import TIME_LIMITS, toys


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in TIME_LIMITS:
        raise AttributeError(name)
    toy = getattr(toys, name)
    return lambda num_envs, max_episode_steps=None, **settings: toy(**settings).as_vector(num_envs, max_episode_steps)
