"""Minari datasets. They have no field for probabilities, so ours travel in each step's info."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ope_datasets.extras import needs_extra
from ope_datasets.formats.arrays import frame_of, numbering
from ope_datasets.schema import VECTOR_ROLES, Columns, LogError


def is_dataset(folder: Path) -> bool:
    return any(
        (data / "metadata.json").is_file() and b"minari_version" in (data / "metadata.json").read_bytes()
        for data in (folder, folder / "data")
    )


def from_minari(dataset: Any) -> pd.DataFrame:
    """A log from a `MinariDataset`, its folder, or the id of a local one. Numbers in the infos become columns."""
    if isinstance(dataset, str | os.PathLike):
        dataset = _open(dataset)
    episodes = [_columns(episode) for episode in dataset.iterate_episodes()]
    if not episodes:
        raise LogError("The dataset has no episodes.")
    shared = [name for name in episodes[0] if all(name in episode for episode in episodes)]
    columns = {name: np.concatenate([episode[name] for episode in episodes]) for name in shared}
    return frame_of(numbering([len(episode["reward"]) for episode in episodes]) | columns)


def _open(place: str | os.PathLike[str]) -> Any:
    with needs_extra("minari"):
        from minari import MinariDataset
        from minari.dataset.minari_storage import MinariStorage
        from minari.storage import get_dataset_path

    folder = Path(place) if Path(place).is_dir() else get_dataset_path(os.fspath(place))
    if not is_dataset(folder):
        raise FileNotFoundError(f"{str(place)!r} is neither the folder nor the id of a local Minari dataset.")
    data = folder / "data" if (folder / "data").is_dir() else folder
    if not {"observation_space", "action_space"} <= MinariStorage.read_raw_metadata(data).keys():
        raise LogError(
            "The dataset does not state its spaces, so opening it would run the environment code that it names. "
            "If you trust it, pass minari.load_dataset(...) to from_minari."
        )
    return MinariDataset(data)


def _columns(episode: Any) -> dict[str, NDArray[Any]]:
    steps, obs = len(episode.rewards), _flat(episode.observations)
    # Infos start with the reset's, so action t's is at t + 1. Datasets built by hand may lack the first.
    infos = {
        key: values[-steps:]
        for key, values in (episode.infos or {}).items()
        if isinstance(values, np.ndarray) and values.shape in ((steps,), (steps + 1,)) and values.dtype.kind in "biuf"
    }
    return {key: values for key, values in infos.items() if key not in ("episode", "step")} | {
        "episode": np.full(steps, episode.id),
        "obs": obs[:-1],
        "action": _flat(episode.actions),
        "reward": episode.rewards,
        "next_obs": obs[1:],
        "terminated": episode.terminations,
        "truncated": episode.truncations,
    }


def _flat(values: Any) -> NDArray[Any]:
    """The values of a Dict or Tuple space side by side, in the order of their keys."""
    if isinstance(values, dict):
        values = tuple(values[key] for key in sorted(values))
    if isinstance(values, tuple):
        return np.hstack([part.reshape(len(part), -1) for part in map(_flat, values)])
    return np.asarray(values)


def to_minari(logs: pd.DataFrame, dataset_id: str, env: Any, *, columns: Columns | None = None, **metadata: Any) -> Any:
    """Store a log as a new local `MinariDataset`, and return it. Episodes are numbered anew, from 0.

    `env`, an environment or its id, gives the spaces. `metadata` goes to `minari.create_dataset_from_buffers`.
    """
    with needs_extra("minari"):
        from minari import create_dataset_from_buffers
        from minari.data_collector import EpisodeBuffer
    import gymnasium

    from ope_datasets.checks import Log

    log = Log(logs, columns)
    env = gymnasium.make(env) if isinstance(env, str) else env
    table, spaces = log.table, (env.observation_space, env.action_space, env.observation_space)
    if any(space.shape is None for space in spaces):
        raise LogError("Only array and discrete spaces can be written. Wrap the environment in FlattenObservation.")
    obs, action, next_obs = (
        table.batch(role).reshape(len(logs), *space.shape).astype(space.dtype)
        for role, space in zip(VECTOR_ROLES, spaces, strict=True)
    )
    reward, terminated = log.reward.values, table.flags("terminated")
    unspoken = ("episode", "step", "reward", "terminated", "truncated", "cluster", *VECTOR_ROLES)
    infos = {role: table.numbers(role).values for role in table.names if role not in unspoken}
    if "cluster" in table:
        infos["cluster"] = table.codes("cluster")
    buffers = []
    for start, length in zip(log.starts, log.lengths, strict=True):
        rows = log.rows(np.arange(start, start + length))
        buffers.append(
            EpisodeBuffer(
                observations=np.concatenate([obs[rows], next_obs[rows[-1:]]]),
                actions=action[rows],
                rewards=reward[rows].tolist(),
                terminations=terminated[rows].tolist(),
                truncations=[*[False] * (length - 1), not terminated[rows[-1]]],
                infos={role: [np.nan, *values[rows].tolist()] for role, values in infos.items()},
            )
        )
    return create_dataset_from_buffers(dataset_id, buffers, env, jpeg_encoding=False, **metadata)
