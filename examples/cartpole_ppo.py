"""PPO on CartPole, scored offline as it trains, beside its value in fresh rollouts. Needs the `sb3` and `plot` extras.

Run: python examples/cartpole_ppo.py [picture.png]
"""

import sys

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

import ope
from ope.integrations.sb3 import MonitorCallback, RecorderCallback, as_policy

ENV, HORIZON = "CartPole-v1", 50


def new_model(seed):
    env = make_vec_env(ENV, 8, seed=seed, env_kwargs={"max_episode_steps": HORIZON})
    return PPO("MlpPolicy", env, n_steps=128, n_epochs=2, seed=seed, device="cpu")


class Rollouts(BaseCallback):
    """What the monitor is trying to tell without an environment: the mean return of 2,000 fresh episodes."""

    def __init__(self):
        super().__init__()
        self.values = {}

    def _on_rollout_start(self):
        logs = ope.collect(ENV, as_policy(self.model), 2000, horizon=HORIZON, rng=self.model.num_timesteps)
        self.values[self.model.num_timesteps] = logs["reward"].sum() / 2000

    _on_training_end = _on_rollout_start

    def _on_step(self):
        return True


def train(logged_steps=10_000, steps=20_000):
    """The monitor after training, and the value in rollouts by step. The held-out log is an earlier, shorter run's."""
    recorder, rollouts = RecorderCallback(), Rollouts()
    new_model(seed=1).learn(logged_steps, recorder)
    monitor = ope.Monitor(recorder.to_frame())
    new_model(seed=100).learn(steps, [MonitorCallback(monitor, every=1000), rollouts])
    return monitor, rollouts.values


if __name__ == "__main__":
    torch.set_num_threads(1)
    monitor, values = train()
    history = monitor.history.assign(rollouts=list(values.values()))
    print(history[["step", "value", "low", "high", "rollouts", "ess", "verdict"]][::2])
    ax = monitor.plot()
    ax.plot(values.keys(), values.values(), "k--", label="value in rollouts")
    ax.set_title(f"PPO on CartPole ({HORIZON} steps), judged from the log of an earlier run")
    ax.legend()
    ax.figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "cartpole_ppo.png")
