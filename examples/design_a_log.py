"""A large cost follows an action that the target rarely takes. Logging it more often than the target does pays.

Run: python examples/design_a_log.py
"""

import numpy as np

import ope
from ope_envs.tabular import TabularEnv

STAGES = 5
TARGET = np.tile([0.99, 0.01], (STAGES + 1, 1))


def shortcut_road():
    """At each stage, action 0 costs 1. Action 1 is free, but half of the time it leads to a crash that costs 200."""
    crash = STAGES
    table = {crash: {action: [(1.0, crash, -200.0, True)] for action in (0, 1)}}
    for stage in range(STAGES):
        onward, last = (stage + 1) % STAGES, stage == STAGES - 1
        table[stage] = {0: [(1.0, onward, -1.0, last)], 1: [(0.5, onward, 0.0, last), (0.5, crash, 0.0, False)]}
    return TabularEnv(table, np.eye(STAGES + 1)[0])


def main():
    env = shortcut_road()
    pilot = ope.collect(env, np.full((STAGES + 1, 2), 0.5), 500, horizon=10)
    designed = ope.design_behavior(pilot, TARGET)
    print("Chance of the shortcut at each stage:", designed.table[:STAGES, 1].round(2))
    print(f"Exact value: {ope.exact_value(env, TARGET, horizon=10):.3f}")
    errors = []
    for name, policy in ("target", TARGET), ("designed", designed):
        found = ope.evaluate(ope.collect(env, policy, 50_000, horizon=10, rng=1), TARGET, estimators=["pdis"])["pdis"]
        errors.append(found.stderr)
        print(f"Logged by the {name} policy: {found}")
    print(f"Variance, as a share of the target's own: {(errors[1] / errors[0]) ** 2:.1%}")


if __name__ == "__main__":
    main()
