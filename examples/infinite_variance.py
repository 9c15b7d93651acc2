"""Sutton and Barto's Example 5.5: ordinary importance sampling has infinite variance, and the report flags it.

The true value is 1. Weighted sampling is exact as soon as one episode has any weight.

Run: python examples/infinite_variance.py
"""

import warnings

import ope

ALWAYS_LEFT, COIN = [1.0, 0.0], [0.5, 0.5]


def reports(runs, episodes):
    logs = (ope.collect("ope/InfiniteVariance-v0", COIN, episodes, rng=run) for run in range(runs))
    return [ope.evaluate(log, ALWAYS_LEFT, estimators=["is", "wis"]) for log in logs]


if __name__ == "__main__":
    warnings.simplefilter("ignore", ope.ReliabilityWarning)  # the verdicts are printed
    print(f"True value: {ope.exact_value('ope/InfiniteVariance-v0', ALWAYS_LEFT):g}. Ten logs of 1,000,000 episodes:")
    for report in reports(runs=10, episodes=1_000_000):
        print(f"wis {report['wis'].value:.4f}   {report['is']}   {', '.join(each.code for each in report.findings)}")
