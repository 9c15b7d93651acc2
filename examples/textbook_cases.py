"""Three cases in which the effective sample size misleads, and the verdicts that each gets over many seeds.

Run: python examples/textbook_cases.py
"""

import warnings
from collections import Counter

from scipy import stats

import ope
from ope.sampling import draw

SEEDS = 100


def normal_tail(rng, covered=True):
    return draw(stats.norm(), stats.norm(4), 20_000, rng=rng).estimate(lambda x: x > 4, covered=covered)


def light_proposal(rng):
    return draw(stats.t(3), stats.norm(0, 2**0.5), 10_000, rng=rng).estimate(lambda x: x**2, self_normalize=True)


def rare_outcome(rng, q):
    return draw(stats.bernoulli(0.1), stats.bernoulli(q), 2000, rng=rng).estimate(lambda x: 10 * x)


CASES = {
    "P(Z > 4) = 3.167e-05: a tiny ESS, and the right answer": normal_tail,
    "The same, without the statement that the event is covered": lambda rng: normal_tail(rng, covered=False),
    "E[X²] = 3 under Student's t: a large ESS, and a wrong answer": light_proposal,
    "A rare outcome, mean 1, drawn with q = 0.1": lambda rng: rare_outcome(rng, 0.1),
    "With q = 0.001: high variance": lambda rng: rare_outcome(rng, 0.001),
    "With q = 0: missing support": lambda rng: rare_outcome(rng, 0),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", ope.ReliabilityWarning)
    for title, case in CASES.items():
        found = [case(rng) for rng in range(SEEDS)]
        print(f"# {title}\n{found[0]}\nOver {SEEDS} seeds: {dict(Counter(each.verdict for each in found))}\n")
