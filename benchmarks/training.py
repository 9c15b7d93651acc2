"""What scoring and recording cost a training loop, and whether the intervals read along the way hold.

Run: python benchmarks/training.py [update] [callbacks] [stream] [frozen_lake]
Times are CPU times on one thread, the least of several runs taken in turn.
"""

import runpy
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import ope


def least_times(*jobs, repeats):
    def cpu_time(job):
        start = time.process_time()
        job()
        return time.process_time() - start

    return np.min([[cpu_time(job) for job in jobs] for _ in range(repeats)], axis=0)


def update():
    """`Monitor.update` on 100,000 rows, over the forward pass of a 64 × 64 network on them."""
    import torch
    from stable_baselines3 import PPO
    from torch import nn

    from ope.integrations import sb3
    from ope.integrations import torch as pytorch

    def compare(name, logs, forward, policy):
        monitor, obs = ope.Monitor(logs), torch.tensor(logs.filter(regex="^obs_").to_numpy(), dtype=torch.float32)
        with torch.no_grad():
            ours, whole, batched = least_times(
                lambda: monitor.update(policy),
                lambda: forward(obs),
                lambda: [forward(part) for part in obs.split(pytorch.BATCH_ROWS)],
                repeats=20,
            )
        print(
            f"{name}: update {1e3 * ours:.1f} ms, {ours / whole:.2f}x one forward pass ({1e3 * whole:.1f} ms), "
            f"{ours / batched:.2f}x that in cache-sized batches ({1e3 * batched:.1f} ms)"
        )

    torch.set_num_threads(1)
    logs = ope.collect("CartPole-v1", [0.5, 0.5], 4600)
    print(f"CartPole, {len(logs):,} rows")
    for activation in nn.Tanh, nn.ReLU:
        net = nn.Sequential(nn.Linear(4, 64), activation(), nn.Linear(64, 64), activation(), nn.Linear(64, 2))
        compare(activation.__name__, logs, net, pytorch.as_policy(net))
    for name in "CartPole-v1", "Pendulum-v1":
        model = PPO("MlpPolicy", name, device="cpu")
        played = logs if name == "CartPole-v1" else ope.collect(name, sb3.as_policy(model), 500)
        compare(f"PPO on {name}", played, model.policy.get_distribution, sb3.as_policy(model))


def callbacks():
    """Training time with both callbacks, scoring a 100,000-row log three times, over that without them."""
    import torch
    from stable_baselines3 import DQN, PPO

    from ope.integrations.sb3 import MonitorCallback, RecorderCallback

    torch.set_num_threads(1)
    monitor = ope.Monitor(ope.collect("CartPole-v1", [0.5, 0.5], 4600))
    for algorithm in PPO, DQN:

        def learn(*watchers, algorithm=algorithm):
            algorithm("MlpPolicy", "CartPole-v1", seed=0, device="cpu").learn(4096, list(watchers))

        plain, watched = least_times(
            learn, lambda: learn(RecorderCallback(), MonitorCallback(monitor, 2048)), repeats=2
        )
        print(f"{algorithm.__name__}: {watched / plain:.2f}x ({plain:.1f} s without)")


def stream(runs=100, batches=200, episodes=20, steps=4):
    """Action 1 earns 1, and the target takes it with probability 0.7. The logger chases the running estimate."""
    rows, truth, missed, widths = np.arange(episodes * steps), 0.7 * steps, 0, []
    for run in range(runs):
        rng, running, ever = np.random.default_rng(run), ope.Stream(return_range=(0, steps)), False
        for _ in range(batches):
            chance = 0.8 if running.value > truth else 0.45
            action = rng.random(len(rows)) < chance
            batch = {"episode": rows // steps, "step": rows % steps, "reward": action * 1.0}
            batch |= {"behavior_prob": np.where(action, chance, 1 - chance), "target_prob": np.where(action, 0.7, 0.3)}
            low, high = running.add(pd.DataFrame(batch)).interval
            ever |= not low <= truth <= high
        missed += ever
        widths.append(high - low)
    print(f"Stream: ever missed in {missed} of {runs} runs of {batches} readings; final width {np.mean(widths):.2f}")


def frozen_lake(seeds=20):
    """The coverage of the example's intervals, by verdict."""
    train = runpy.run_path(Path(__file__).parents[1] / "examples/frozen_lake_training.py")["train"]
    looks = pd.concat(monitor.history.assign(exact=exact) for monitor, exact in map(train, range(seeds)))
    covered = looks["exact"].between(looks["low"], looks["high"])
    print(covered.groupby(looks["verdict"]).agg(intervals="size", coverage="mean"))


if __name__ == "__main__":
    warnings.simplefilter("ignore", ope.ReliabilityWarning)
    parts = {part.__name__: part for part in (update, callbacks, stream, frozen_lake)}
    for name in sys.argv[1:] or parts:
        parts[name]()
