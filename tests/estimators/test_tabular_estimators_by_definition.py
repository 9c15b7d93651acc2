"""`mdr`, and the cross-fitted `dr` and `wdr`, on the tabular model."""

import numpy as np
import pytest
from definitions.intervals import difference
from definitions.jackknife import Statistic
from definitions.reports import assert_same, close, defined, with_table
from definitions.worlds import CLIPS, MOVES, NARROW, SHAPES, TARGET, walk
from logs import codes

import ope


def checked(logs, target=TARGET, rng=0, tolerance=1e-9, **options):
    report = ope.evaluate(logs, target, gamma=0.9, rng=rng, **options)
    assert_same(report, defined(logs, with_table(target, rng), gamma=0.9, **options), tolerance=tolerance)
    return report


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_log(shape):
    checked(walk(**SHAPES[shape]))


@pytest.mark.parametrize("options", [*CLIPS, {"horizon": 4}, {"reward_range": (-3, 8)}], ids=str)
def test_options(options):
    checked(walk(weighted=True), **options)


def test_the_seed_draws_the_halves():
    first, second = checked(walk(), rng=1), checked(walk(), rng=2)
    assert first["dr"].value != close(second["dr"].value)


def test_a_world_without_noise():
    checked(walk(moves=np.eye(4)[MOVES.argmax(axis=2)], noise=0))


@pytest.mark.parametrize("episodes", [8, 12, 25])
def test_halves_that_lack_whole_cells(episodes):
    checked(walk(episodes, 3), tolerance=1e-7)  # the slope's denominator has a guard of 1e-9, which shows in few rows


def test_actions_that_are_never_logged():
    logs = walk(400, behavior=NARROW)
    report = ope.evaluate(logs, TARGET, behavior=NARROW, gamma=0.9)
    assert_same(report, defined(logs, with_table(TARGET), gamma=0.9, both=(TARGET, NARROW)))
    assert {"missing_support", "unlogged_actions"} <= codes(report)


def test_a_target_that_outlasts_the_log():
    target = np.array([[0.6, 0.25, 0.15]] * 4)
    assert "outlasts_log" in codes(checked(walk(steps=60, ending=[0.1, 0.6, 0.7], target=target, seed=0), target))


def apart(estimate):
    """The same estimate, with terms that no other shares."""
    falls = {f"other {term}": each for term, each in estimate.statistic.falls.items()}
    return estimate.but(statistic=Statistic(estimate.value, falls), covers=estimate.covers and apart(estimate.covers))


def test_each_candidate_of_a_ranking_has_its_own_model():
    logs, targets = walk(weighted=True), {"new": TARGET, "reversed": TARGET[::-1]}
    ranking, best = ope.rank(logs, targets, gamma=0.9), {}
    for name, target in targets.items():
        expected = defined(logs.assign(target_prob=target[logs.obs, logs.action]), with_table(target), gamma=0.9)
        assert_same(ranking.reports[name], expected)
        best[name] = expected["best"]
    gain = difference(best["new"], apart(best["reversed"]))
    pair = ranking.pairs.loc["new", "reversed"]
    assert [pair.gain, pair.gain_low, pair.gain_high] == close([gain.value, *gain.interval(0.95)])
