"""Sutton and Barto's Example 5.4: on few episodes, weighted importance sampling has far less error than ordinary.

The player holds 13 with a usable ace, and the dealer shows a 2. The target sticks on 20 or 21.
The logging policy flips a coin.

Run: python examples/blackjack.py
"""

import warnings
from functools import cache

import gymnasium as gym
import numpy as np
import pandas as pd

import ope

DECK = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10)
TARGET = np.zeros((32, 11, 2, 2))  # the player's sum, the dealer's card, a usable ace; stick or hit
TARGET[20:, :, :, 0] = TARGET[:20, :, :, 1] = 1


class FixedHand(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        _, info = self.env.reset(seed=seed, options=options)
        self.unwrapped.player, self.unwrapped.dealer[0] = [1, 2], 2
        return (13, 2, 1), info


def make_env():
    return FixedHand(gym.make("Blackjack-v1"))


def true_value():
    """By recursion over an infinite deck. A hand is its sum with aces as 1, and whether it has an ace."""

    def total(hard, ace):
        return hard + 10 if ace and hard <= 11 else hard

    @cache
    def dealer(hard, ace, to_beat):
        if total(hard, ace) >= 17:
            return 1 if hard > 21 else np.sign(to_beat - total(hard, ace))
        return np.mean([dealer(hard + card, ace or card == 1, to_beat) for card in DECK])

    @cache
    def player(hard):
        if total(hard, True) >= 20:
            return -1 if hard > 21 else dealer(2, False, total(hard, True))
        return np.mean([player(hard + card) for card in DECK])

    return player(3)


def squared_errors(runs, episodes):
    """The mean squared error of each estimator, after 1, 10, 100, ... episodes."""
    truth, rows = true_value(), []
    for run in range(runs):
        logs = ope.collect(make_env(), [0.5, 0.5], episodes, rng=run)
        for size in 10 ** np.arange(int(np.log10(episodes)) + 1):
            report = ope.evaluate(logs[logs["episode"] < size], TARGET, estimators=["is", "wis"])
            # Where no episode has any weight, `wis` is NaN. The book counts that as an estimate of 0.
            rows.append({"episodes": size} | {e.name: np.nan_to_num(e.value) for e in report.estimates.values()})
    return ((pd.DataFrame(rows).set_index("episodes") - truth) ** 2).groupby("episodes").mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore", ope.ReliabilityWarning)  # the first logs are too small, on purpose
    print(f"True value: {true_value():.6f}\nMean squared error over 100 runs:")
    print(squared_errors(runs=100, episodes=1000).round(4))
