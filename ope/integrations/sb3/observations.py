"""Between the environment's own observations, which a log holds flat, and those that a model sees."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecNormalize, VecTransposeImage, unwrap_vec_wrapper

from ope_datasets.spaces import Array, Space


class Observations:
    """Undoes and redoes the two wrappers that change what a model sees: VecNormalize and VecTransposeImage."""

    def __init__(self, model: Any, normalizer: VecNormalize | None) -> None:
        self.seen_space = seen = model.observation_space
        self.normalizer = normalizer if normalizer is not None and normalizer.norm_obs else None
        if self.normalizer is not None and _shapes(self.normalizer.observation_space) != _shapes(seen):
            raise ValueError(
                f"The model sees {seen}, but VecNormalize gives {self.normalizer.observation_space}. "
                "Make it the outermost wrapper of those that change observations."
            )
        if model.env is None and any(map(is_image_space, _parts(seen).values())):
            raise ValueError("Load the model with `env=`: only that tells where its images have their channels.")
        transposer = model.env and unwrap_vec_wrapper(model.env, VecTransposeImage)
        self.space: Space = transposer.venv.observation_space if transposer else seen

    def for_model(self, flat: Array) -> Any:
        """A batch of logged observations, shaped and normalized. The model's `obs_to_tensor` transposes images."""
        parts, flat = _parts(self.space), flat.reshape(len(flat), -1)
        edges = np.cumsum([math.prod(shape) for shape in _shapes(self.space).values()])
        if flat.shape[1] != edges[-1]:
            raise ValueError(f"The model takes observations of {self.space}, but these have {flat.shape[1]} number(s).")
        obs = {
            key: cells.reshape(len(flat), *(part.shape or ())).astype(part.dtype, copy=False)
            for (key, part), cells in zip(parts.items(), np.split(flat, edges[:-1], axis=1), strict=True)
        }
        shaped = obs.get(None, obs)
        return shaped if self.normalizer is None else self.normalizer.normalize_obs(shaped)

    def latest(self, seen: Any) -> Any:
        """The environment's own form of the batch that it has just returned."""
        return self._channels_last(seen) if self.normalizer is None else self.normalizer.get_original_obs()

    def final(self, seen: Any) -> Any:
        """The same for an episode's last observation, of which VecNormalize keeps no original."""
        return self._channels_last(seen) if self.normalizer is None else self.normalizer.unnormalize_obs(seen)

    def _channels_last(self, seen: Any) -> Any:
        if self.space is self.seen_space:
            return seen
        own, given = _shapes(self.space), seen if isinstance(seen, dict) else {None: seen}
        obs = {
            key: given[key] if shape == own[key] else np.moveaxis(given[key], -3, -1)
            for key, shape in _shapes(self.seen_space).items()
        }
        return obs.get(None, obs)


def _parts(space: Space) -> dict[Any, Space]:
    """A Dict's parts, or else the whole space under the key None."""
    return dict(space.spaces) if isinstance(space, spaces.Dict) else {None: space}


def _shapes(space: Space) -> dict[Any, tuple[int, ...]]:
    return {key: part.shape or () for key, part in _parts(space).items()}
