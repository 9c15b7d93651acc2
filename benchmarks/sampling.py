"""How well the adaptive proposal and `ope.plan` do, and the cost of `ope.sampling.estimate` beside bare NumPy.

Run: python benchmarks/sampling.py
"""

import timeit
import warnings
from functools import partial

import gymnasium as gym
import numpy as np
from scipy import stats

import ope
from ope import sampling

NORMAL = stats.norm()
EVENTS = {
    "Z > 6": (NORMAL, lambda x: x, 6, NORMAL.sf(6)),
    "|Z| > 6": (NORMAL, abs, 6, 2 * NORMAL.sf(6)),
    "sum of 50 normals > 5 sd": (stats.norm(np.zeros(50)), lambda x: x.sum(axis=1) / 50**0.5, 5, NORMAL.sf(5)),
    "largest of 8 normals > 5": (stats.norm(np.zeros(8)), lambda x: x.max(axis=1), 5, 1 - NORMAL.cdf(5) ** 8),
}
PILOTS = (
    ("Graph", {"horizon": 4}),
    ("Graph", {}),
    ("Gridworld", {}),
    ("LinearQuadratic", {}),
    ("RareOutcome", {"q": 0.05}),
)


def rare_events(seeds=20):
    for name, (target, score, threshold, truth) in EVENTS.items():
        samples = (sampling.cross_entropy(target, score, threshold, rng=seed) for seed in range(seeds))
        found = [sampling.estimate(score(s.points) >= threshold, s.log_weights, covered=True) for s in samples]
        errors = np.abs([each.value / truth - 1 for each in found])
        print(f"{name}: median error {np.median(errors):.1%}, worst {errors.max():.1%} of {seeds} seeds")


def plans(seeds=40):
    """Ask each reliable pilot of 1,000 episodes for 0.3 of its own margin, and collect what it says."""
    for name, settings in PILOTS:
        env = gym.make(f"ope/{name}-v0", **settings)
        behavior, target, ratios, alarms = env.unwrapped.behavior, env.unwrapped.target, [], 0
        for seed in range(seeds):
            pilot = ope.collect(env, behavior, 1000, rng=seed)
            if (first := ope.evaluate(pilot, target).best).verdict == "reliable":
                margin = 0.3 * (first.high - first.low) / 2
                episodes = ope.plan(pilot, target, margin=margin).episodes
                report = ope.evaluate(ope.collect(env, behavior, episodes, rng=seeds + seed), target)
                ratios.append((report.best.high - report.best.low) / 2 / margin)
                alarms += any(finding.code == "missing_mass" for finding in report.findings)
        close = np.count_nonzero(np.abs(np.subtract(ratios, 1)) <= 0.25)
        print(f"{name} {settings}: margin got / asked has median {np.median(ratios):.2f}", end="; ")
        print(f"{close} of {len(ratios)} within 25%; {alarms} widened by a chance `missing_mass`")


def bare(values, log_weights):
    products = np.exp(log_weights) * values
    return products.mean(), products.std()


def costs():
    for draws in (1000, 100_000, 1_000_000, 10_000_000):
        sample = sampling.draw(NORMAL, stats.norm(0.5), draws)
        calls = (partial(function, sample.points, sample.log_weights) for function in (sampling.estimate, bare))
        ours, theirs = (min(timeit.repeat(call, number=1, repeat=3)) for call in calls)
        print(f"{draws:,} draws: {1000 * ours:.1f} ms, {ours / theirs:.0f} times a bare mean and standard error")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ope.ReliabilityWarning)
    rare_events()
    plans()
    costs()
