"""Draw the figures of docs/images, in a minute or two.

Run: python examples/figures.py
"""

import warnings
from pathlib import Path

import gymnasium as gym
from matplotlib import pyplot

import ope

IMAGES = Path(__file__).parents[1] / "docs" / "images"
SHOWN = ["is", "pdis", "wis", "wpdis", "best"]


def save(figure, name):
    figure.savefig(IMAGES / name, dpi=110)


def sweep(**options):
    return ope.compare(gym.make("ope/Graph-v0", horizon=64, slip=0.25), estimators=SHOWN, **options)


def errors():
    figure, (by_size, by_horizon) = pyplot.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    sweep(horizon=16).plot(by_size).get_legend().remove()
    sweep(episodes=256, horizon=[2, 4, 8, 16, 32, 64]).plot(by_horizon)
    save(figure, "errors.png")


def clipping():
    figure, (error, bias) = pyplot.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    found = sweep(episodes=256, horizon=32, clip=[2, 8, 32, 128, None])
    found.plot(error).get_legend().remove()
    found.plot(bias, y="bias")
    save(figure, "clipping.png")


def report():
    warnings.simplefilter("ignore", ope.ReliabilityWarning)  # the figure shows it
    save(ope.evaluate(ope.load_sample("exploding")).plot()[0, 0].figure, "report.png")


if __name__ == "__main__":
    errors()
    clipping()
    report()
