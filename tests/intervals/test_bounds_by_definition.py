"""The bounds that hold at every sample size: by betting, and by the inequalities of Hoeffding and Bernstein."""

from functools import partial

import numpy as np
import pytest
from definitions.episodes import Episodes
from definitions.reports import close
from definitions.weighted import Weighted
from definitions.worlds import FAR, SHAPES, TARGET, walk
from scipy import optimize, special, stats

import ope

LOW, HIGH = -6.0, 14.0
LOG_ODDS = np.linspace(-12, 4, 41)  # of the stakes


def bounds(logs, lower_bound, level):
    """From below, the mean of weight × score; from above, 1 less the mean of weight × (1 − score)."""
    log = Episodes(logs, 0.9)
    count = log.count / log.by_unit(log.count).max()
    w, score = count * log.ratio.prod(axis=1), (log.returns - LOW) / (HIGH - LOW)
    sides = (lower_bound(log.by_unit(w * x), log.by_unit(count), (1 - level) / 2) for x in (score, 1 - score))
    low, high = LOW + next(sides) * (HIGH - LOW), HIGH - next(sides) * (HIGH - LOW)
    assert LOW < low < high < HIGH
    return close((low, high))


def betting(payoffs, sizes, risk, anytime=False):
    """The mean m at which a mixture of the wealths Π (1 + stake × (payoff / m − size)) is 1 / risk."""
    centre, spread = (0.1, 2.5) if anytime else (np.sqrt(2 * np.log(1 / risk) / np.sum(sizes**2)), 1.2)
    prior = stats.t.pdf(LOG_ODDS, 3, np.log(centre), spread)
    # Each payoff is shared between its neighbours on a grid with 64 points from each power of two to the next.
    spacing = 2 ** np.floor(np.log2(payoffs)) / 64
    below, stake = payoffs // spacing * spacing, special.expit(LOG_ODDS)[:, None]
    upper = (payoffs - below) / spacing

    def log_wealth(m):
        at_below, at_above = (np.log(1 + stake * (x / m - sizes)) for x in (below, below + spacing))
        return special.logsumexp(((1 - upper) * at_below + upper * at_above).sum(axis=1), b=prior / prior.sum())

    return optimize.brentq(lambda m: log_wealth(m) - np.log(1 / risk), 1e-9, 1, xtol=1e-14)


def hoeffding(x, width, risk):
    return x.mean() - width * np.sqrt(np.log(1 / risk) / (2 * len(x)))


def bernstein(x, width, risk):
    n, log_odds = len(x), np.log(2 / risk)
    return x.mean() - np.sqrt(2 * x.var(ddof=1) * log_odds / n) - 7 * width * log_odds / (3 * (n - 1))


def best_cap(inequality, payoffs, sizes, risk):
    """The largest m at which, for some cap 2ᵏ with its share of the risk, capped payoff − m × size is surely > 0."""

    def surely(m):
        return max(
            inequality(np.minimum(payoffs, 2**k) - m * sizes, 2**k + np.ptp(sizes), risk / ((k + 1) * (k + 2)))
            for k in range(12)
        )

    return optimize.brentq(surely, 0, 1, xtol=1e-14)


METHODS = {"betting": betting, "hoeffding": partial(best_cap, hoeffding), "bernstein": partial(best_cap, bernstein)}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("shape", "target", "level"),
    [("ragged", TARGET, 0.95), ("ragged", FAR, 0.8), ("weighted", FAR, 0.95), ("clustered", TARGET, 0.9)],
)
def test_bound(method, shape, target, level):
    logs = walk(3000, 3, target=target, **SHAPES[shape])
    found = ope.bound(logs, return_range=(LOW, HIGH), method=method, gamma=0.9, confidence_level=level)
    assert tuple(found) == bounds(logs, METHODS[method], level)


@pytest.mark.parametrize("episodes", [12, 100])
def test_betting_on_few_episodes(episodes):
    logs = walk(episodes)
    assert tuple(ope.bound(logs, return_range=(LOW, HIGH), gamma=0.9)) == bounds(logs, betting, 0.95)


def test_a_stream_bets_with_stakes_that_do_not_depend_on_its_length():
    logs, stream = walk(300), ope.Stream(return_range=(LOW, HIGH), gamma=0.9, confidence_level=0.9)
    batch = logs.groupby("episode").step.transform("max") // 3  # batches of unlike lengths
    for last in range(3):
        stream.add(logs[batch == last])
        so_far = logs[batch <= last]
        assert tuple(stream.interval) == bounds(so_far, partial(betting, anytime=True), 0.9)
        expected = Weighted(Episodes(so_far, 0.9)).estimates()
        assert stream.estimates == close({name: expected[name].value for name in ("is", "pdis", "wis", "wpdis")})
