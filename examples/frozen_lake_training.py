"""Policy gradient on FrozenLake in NumPy, scored offline at every step, beside the exact value.

Run: python examples/frozen_lake_training.py [picture.png]
"""

import sys

import numpy as np

import ope

ENV, GAMMA = "FrozenLake-v1", 0.99


def policy_gradient(logits, logs):
    """REINFORCE: the mean over episodes of Σ (return-to-go − baseline) × ∇ log π(action | state)."""
    earned = logs["reward"] * GAMMA ** logs["step"]
    to_go = earned[::-1].groupby(logs["episode"]).cumsum()[::-1]
    advantage = (to_go - to_go.groupby(logs["obs"]).transform("mean")).to_numpy()
    scores = np.eye(4)[logs["action"]] - ope.Softmax(logits).probs(logs["obs"])
    gradient = np.zeros_like(logits)
    np.add.at(gradient, logs["obs"], advantage[:, None] * scores)
    return gradient / logs["episode"].nunique()


def train(seed=0, steps=25):
    """The monitor after training, and the exact value of each checkpoint."""
    rng, logits, exact = np.random.default_rng(seed), np.zeros((16, 4)), []
    held_out = ope.collect(ENV, ope.Softmax(logits), 10_000, rng=rng)
    monitor = ope.Monitor(held_out, gamma=GAMMA)
    for step in range(steps):
        policy = ope.Softmax(logits)
        monitor.update(policy, step)
        exact.append(ope.exact_value(ENV, policy, gamma=GAMMA))
        logits = logits + 20 * policy_gradient(logits, ope.collect(ENV, policy, 300, rng=rng))
    return monitor, exact


if __name__ == "__main__":
    monitor, exact = train()
    print(monitor.history.assign(exact=exact)[["step", "value", "low", "high", "exact", "ess", "verdict"]][::4])
    print(f"Best: step {monitor.best.step}, {monitor.best.estimate}")
    ax = monitor.plot()
    ax.plot(exact, "k--", label="exact value")
    ax.set_title("Policy gradient on FrozenLake, judged from 10,000 random episodes")
    ax.legend()
    ax.figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "frozen_lake_training.png")
