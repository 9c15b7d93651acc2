"""A whole report, beside other ways to the bare estimates: python benchmarks/evaluating.py [PYTHON_WITH_SCOPE_RL]

SCOPE-RL 0.2.1 needs an environment of its own, with CPU torch installed first, and numpy==1.26.4.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from timing import seconds

import ope

GAMMA = 0.99
SCOPE_RL = """
import sys, time, numpy as np
from scope_rl.ope import discrete
log = {name: values.item() if not values.ndim else values for name, values in np.load(sys.argv[1]).items()}
estimators = [getattr(discrete, name)() for name in
    ("TrajectoryWiseImportanceSampling", "PerDecisionImportanceSampling", "SelfNormalizedTIS", "SelfNormalizedPDIS")]
start = time.perf_counter()
values = [estimator.estimate_policy_value(**log) for estimator in estimators]
for estimator in estimators:
    estimator.estimate_interval(**log, ci="bootstrap", n_bootstrap_samples=100, random_state=0)
print(time.perf_counter() - start, values[1])
"""


def log_of(lengths, states=1000, seed=0):
    """A walk on a ring of `states`, and the target's table. The longer the episodes, the nearer the two policies."""
    rng = np.random.default_rng(seed)
    episode = np.repeat(np.arange(len(lengths)), lengths)
    step = np.arange(len(episode)) - np.searchsorted(episode, episode)
    action = rng.integers(2, size=len(step))
    obs = (np.cumsum(action + rng.integers(3, size=len(step))) - action) % states
    tilt = rng.uniform(-0.3, 0.3, states) / np.sqrt(max(lengths))
    table = np.column_stack([0.5 - tilt, 0.5 + tilt])
    columns = {"episode": episode, "step": step, "obs": obs, "action": action, "reward": rng.normal(obs % 7 / 7)}
    return pd.DataFrame(columns | {"behavior_prob": 0.5, "target_prob": table[obs, action]}), table


def with_pandas(logs, sort=False):
    """The four estimates, with no checks, intervals or diagnostics."""
    logs = logs.sort_values(["episode", "step"]) if sort else logs
    episode, step = logs["episode"], logs["step"]
    weight = (logs["target_prob"] / logs["behavior_prob"]).groupby(episode).cumprod()
    earned = logs["reward"] * GAMMA**step
    frame = pd.DataFrame({"weight": weight, "earned": earned, "weighted": weight * earned, "step": step})
    whole = frame.groupby(episode).agg({"weight": "last", "earned": "sum", "step": "last"})
    by_step = frame.groupby("step")[["weight", "weighted"]].sum()
    leaving = np.bincount(whole["step"] + 1, whole["weight"], len(by_step) + 1)[:-1]
    total = whole["weight"] @ whole["earned"]
    wpdis = (by_step["weighted"] / (by_step["weight"] + leaving.cumsum())).sum()
    return total / len(whole), by_step["weighted"].sum() / len(whole), total / whole["weight"].sum(), wpdis


def shapes():
    rng = np.random.default_rng(1)
    yield "200 episodes of 8 steps", log_of([8] * 200)[0], False
    yield "20,000 of 50", log_of([50] * 20_000)[0], False
    yield "200,000 of 50", log_of([50] * 200_000)[0], False
    yield "150,000 ragged, 30 on average", log_of(rng.geometric(1 / 30, 150_000))[0], False
    yield "4 million of 1", log_of([1] * 4_000_000)[0], False
    yield "40 of 60,000", log_of([60_000] * 40)[0], False
    yield "250,000 of 6, and one of 80,000", log_of([6] * 250_000 + [80_000])[0], False
    shuffled = log_of(rng.geometric(1 / 25, 80_000))[0].sample(frac=1, random_state=0)
    yield "80,000 ragged, shuffled, text ids", shuffled.assign(episode="id" + shuffled["episode"].astype(str)), True


def against_pandas():
    print("| Log | Rows | `evaluate` | Faster than pandas | Over one read of the columns |\n|---|---|---|---|---|")
    for name, logs, sort in shapes():
        logs = logs.drop(columns=["obs", "action"])
        report = ope.evaluate(logs, gamma=GAMMA)
        np.testing.assert_allclose(report.to_frame()["value"], with_pandas(logs, sort), rtol=1e-8)
        ours, theirs, read = seconds(
            lambda logs=logs: ope.evaluate(logs, gamma=GAMMA).to_dict(),
            lambda logs=logs, sort=sort: with_pandas(logs, sort),
            lambda logs=logs: [column.to_numpy().sum() for _, column in logs.select_dtypes("number").items()],
        )[:, 0]
        print(
            f"| {name} | {len(logs):,} | {ours * 1e3:.3g} ms | {theirs / ours:.1f}x | {ours / read:.0f}x |", flush=True
        )


def with_a_model():
    logs, table = log_of([50] * 20_000)
    modelled, tabled, plain = seconds(
        lambda: ope.evaluate(logs, table, gamma=GAMMA),
        lambda: ope.evaluate(logs, table, gamma=GAMMA, estimators=["is", "pdis", "wis", "wpdis"]),
        lambda: ope.evaluate(logs, gamma=GAMMA),
    )[:, 0]
    print(f"\nWith the tabular model, 1,000 states and a million rows: {modelled * 1e3:.0f} ms, which is")
    print(f"{modelled / tabled:.1f}x the same target without it, and {modelled / plain:.1f}x a column for the target.")


def against_scope_rl(python):
    logs, table = log_of([100] * 100_000)
    with tempfile.TemporaryDirectory() as folder:
        arrays = {"action": logs["action"], "reward": logs["reward"], "pscore": logs["behavior_prob"]}
        file = Path(folder, "log.npz")
        np.savez(file, **arrays, evaluation_policy_action_dist=table[logs["obs"]], step_per_trajectory=100, gamma=GAMMA)
        printed = subprocess.run([python, "-c", SCOPE_RL, file], capture_output=True, text=True, check=True).stdout
    theirs, pdis = map(float, printed.split()[-2:])
    np.testing.assert_allclose(ope.evaluate(logs, gamma=GAMMA)["pdis"].value, pdis, rtol=1e-8)
    ours = seconds(lambda: ope.evaluate(logs, gamma=GAMMA).to_dict())[0, 0]
    print(f"\nSCOPE-RL's four estimates and intervals, 10 million rows: {theirs:.1f} s, {theirs / ours:.0f}x ours.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ope.ReliabilityWarning)
    against_pandas()
    with_a_model()
    ours, theirs = seconds(
        *(lambda m=m: subprocess.run([sys.executable, "-c", f"import {m}"]) for m in ("ope", "pandas"))
    )
    print(f"\n`import ope` takes {ours[0] / theirs[0]:.2f}x `import pandas`.")
    if len(sys.argv) > 1:
        against_scope_rl(sys.argv[1])
