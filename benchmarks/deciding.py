"""How often the deciding tools are right, against exact answers, and how long ranking takes beside `evaluate`.

Run: python benchmarks/deciding.py [calls] [bounds] [bands] [speed]
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import ope

CONTEXTS, CANDIDATES = 8, 20
PAYS = {  # the reward of a step that is won
    "even": lambda rng, shape: np.ones(shape),
    "rare": lambda rng, shape: 1.0 * (rng.random(shape) < 0.03),
    "skewed": lambda rng, shape: rng.lognormal(0, 1.5, shape),
    "skewed cost": lambda rng, shape: -rng.lognormal(0, 1.5, shape),
}


def coin_log(rng, episodes, steps, targets, pay="even"):
    """Each step shows a random context, and the logger tosses a fair coin. Action 1 wins 70% of the time, 0 wins 30%.

    A target is its chance of action 1 in each context, so its value depends only on the mean of those.
    """
    shape = episodes, steps
    obs, action = rng.integers(CONTEXTS, size=shape), rng.integers(2, size=shape)
    reward = (rng.random(shape) < 0.3 + 0.4 * action) * PAYS[pay](rng, shape)
    episode, step = np.indices(shape)
    columns = {"episode": episode, "step": step, "reward": reward, "behavior_prob": np.full(shape, 0.5)}
    columns |= {name: np.where(action, chance[obs], 1 - chance[obs]) for name, chance in targets.items()}
    return pd.DataFrame({name: column.ravel() for name, column in columns.items()})


def equals(rng, spread):
    """Different candidates, each exactly as good as the logger."""
    shifts = spread * rng.uniform(0.5, 1, (CANDIDATES, CONTEXTS // 2))
    return {f"p{index}": 0.5 + rng.permutation([*shift, *-shift]) for index, shift in enumerate(shifts)}


def calls(rng, repeats=200):
    print(f"Share of {repeats} logs in which one of {CANDIDATES} equals of the logger is called better")
    cases = [(1000, 1, 0.4), (100, 1, 0.5), (1000, 5, 0.2), (300, 10, 0.3), (300, 40, 0.4)]
    for episodes, steps, spread in cases:
        wrong = {}
        for pay in PAYS:
            targets = equals(rng, spread)
            logs = (coin_log(rng, episodes, steps, targets, pay) for _ in range(repeats))
            wrong[pay] = np.mean([ope.rank(log, list(targets))["better"].any() for log in logs])
        print(f"  {episodes} episodes of {steps} steps:", *(f"{pay} {share:.1%} " for pay, share in wrong.items()))
    targets = equals(rng, 0.2) | {"p0": np.full(CONTEXTS, 0.6)}
    found = [ope.rank(coin_log(rng, 1000, 5, targets), list(targets))["better"]["p0"] for _ in range(repeats)]
    print(f"One that is 8% better, among them, is found in {np.mean(found):.1%} (1000 episodes of 5 steps)")


def coin_cases(rng, repeats):
    """Logs from healthy to hopeless, each with the exact law of the target's return."""
    for episodes, steps, chance in (1000, 1, 0.9), (1000, 5, 0.65), (30, 5, 0.65), (300, 10, 0.75), (300, 30, 0.9):
        logs = [coin_log(rng, episodes, steps, {"target_prob": np.full(CONTEXTS, chance)}) for _ in range(repeats)]
        yield f"  {episodes} episodes of {steps} steps:", logs, steps, stats.binom(steps, 0.3 + 0.4 * chance)


def bounds(rng, repeats=200):
    print("Coverage (mean width, as a share of the range)")
    for name, logs, steps, law in coin_cases(rng, repeats):
        methods = {
            method: partial(ope.bound, return_range=(0, steps), method=method)
            for method in ("betting", "bernstein", "hoeffding")
        } | {"bootstrap": partial(ope.bootstrap, resamples=400), "evaluate": lambda log: ope.evaluate(log).best}
        print(name, end="")
        for method, interval in methods.items():
            low, high = np.array([(found.low, found.high) for found in map(interval, logs)]).T
            covers = np.mean((low <= law.mean()) & (law.mean() <= high))
            print(f"  {method} {covers:.1%} ({np.mean(high - low) / steps:.3f})", end="")
        print()


def bands(rng, repeats=400):
    print("Share of logs whose bands hold the whole CDF, three quantiles, two CVaRs and the variance, all at once")
    for name, logs, steps, law in coin_cases(rng, repeats):
        returns, levels, tails = np.arange(steps + 1), [0.1, 0.5, 0.9], np.array([0.05, 0.25])
        cvars = np.diff(np.minimum(law.cdf(returns), tails[:, None]), prepend=0) @ returns / tails
        truths = law.cdf(returns), law.ppf(levels), cvars, law.var()
        held = []
        for found in map(ope.return_distribution, logs):
            ends = found.cdf_band(returns), found.quantile_band(levels), found.cvar_band(tails), found.variance_band
            held.append(all(np.all((a - 1e-9 <= x) & (x <= b + 1e-9)) for (a, b), x in zip(ends, truths, strict=True)))
        print(name, f"{np.mean(held):.1%}")


def seconds(call):
    def once():
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return min(once() for _ in range(3))


def speed(rng):
    for episodes, steps in (2000, 10), (100_000, 20), (2_000_000, 1):
        targets = equals(rng, 0.1)
        log = coin_log(rng, episodes, steps, targets).assign(day=lambda log: log["episode"] % 7)
        apart = seconds(lambda log=log, targets=targets: [ope.evaluate(log, name) for name in targets])
        together = seconds(partial(ope.rank, log, list(targets)))
        print(f"{episodes:,} episodes of {steps} steps: rank {together:.3f} s, {together / apart:.2f}x evaluating each")
        others = {
            "bound": partial(ope.bound, return_range=(0, steps)),
            "return_distribution": ope.return_distribution,
            "sensitivity": ope.sensitivity,
            "breakdown": partial(ope.breakdown, by="day"),
            "bootstrap": partial(ope.bootstrap, resamples=100),
        }
        for name, call in others.items():
            taken = seconds(partial(call, log, "p0"))
            print(f"  {name} {taken:.3f} s, {taken / apart * CANDIDATES:.1f}x one evaluate")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ope.ReliabilityWarning)
    parts = {part.__name__: part for part in (calls, bounds, bands, speed)}
    for name in sys.argv[1:] or parts:
        parts[name](np.random.default_rng(0))
