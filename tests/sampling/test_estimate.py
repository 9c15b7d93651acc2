import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import ope
from ope.sampling import defensive, draw, estimate

NORMAL, SEEDS = stats.norm(), range(20)
WEIGHTS, VALUES = np.log([10, 1, 1]), [1, 0, 0]


def codes(found):
    return {finding.code for finding in found.findings}


def usually(outcomes):
    return np.mean(list(outcomes)) >= 0.9


def test_hand_calculation():
    plain, normalized = estimate(VALUES, WEIGHTS), estimate(VALUES, WEIGHTS, self_normalize=True)
    assert (plain.value, plain.stderr, plain.bias) == (pytest.approx(10 / 3), pytest.approx(10 / 3), "unbiased")
    assert (normalized.value, normalized.bias) == (pytest.approx(10 / 12), "consistent")
    assert plain.diagnostics.ess == pytest.approx(144 / 102)
    assert plain.diagnostics.max_weight_share == pytest.approx(10 / 12)
    assert plain.diagnostics.weight_histogram[0].sum() == 3
    assert plain.product_ess == 1


@pytest.mark.parametrize("covered", [False, True])
def test_clipping_is_biased_and_covers_the_unclipped_interval(covered):
    raw, clipped = (estimate(VALUES, WEIGHTS, clip=clip, covered=covered) for clip in (None, 2))
    assert (clipped.value, clipped.bias) == (pytest.approx(2 / 3), "biased")
    assert clipped.low <= raw.low and clipped.high >= raw.high
    assert clipped.diagnostics.ess == pytest.approx(raw.diagnostics.ess) and "clipped" in codes(clipped)
    assert estimate(VALUES, WEIGHTS, clip="auto", covered=covered).value == pytest.approx(5 / 3)


@pytest.mark.parametrize("options", [{}, {"self_normalize": True}, {"covered": True}])
def test_equal_weights_are_plain_monte_carlo(options):
    values = np.random.default_rng(0).normal(3, size=2000)
    found = estimate(values, np.zeros(2000), **options)
    assert (found.value, found.stderr) == pytest.approx((values.mean(), stats.sem(values)))
    assert found.variance_saved == pytest.approx(1, abs=0.01)
    assert (found.verdict, found.findings) == ("reliable", [])


@given(st.floats(-5000, 5000), st.integers(0, 99))
def test_a_constant_factor_is_nothing_to_a_self_normalized_estimate(constant, seed):
    values, logs = np.random.default_rng(seed).normal(size=(2, 200))
    one, other = (estimate(values, logs + shift, self_normalize=True, clip=3) for shift in (0, constant))
    assert (one.value, one.low, one.high) == pytest.approx((other.value, other.low, other.high))
    assert other.diagnostics.mean_weight == pytest.approx(1) and not codes(other) & {"missing_mass", "excess_mass"}


@pytest.mark.parametrize("options", [{}, {"self_normalize": True}])
def test_healthy_intervals_cover_and_raise_no_alarm(options):
    samples = (draw(NORMAL, stats.norm(0.5, 1.2), 1000, rng=seed) for seed in range(100))
    found = [sample.estimate(np.square, **options) for sample in samples]
    assert usually(each.low <= 1 <= each.high for each in found)
    assert usually(each.verdict == "reliable" for each in found)


def test_a_normal_tail_is_reliable_only_if_said_to_be_covered():
    samples = [draw(NORMAL, stats.norm(4), 20_000, rng=seed) for seed in SEEDS]
    found = [sample.estimate(lambda x: x > 4, covered=True) for sample in samples]
    assert usually(each.verdict == "reliable" for each in found)
    for each in found:
        assert each.value == pytest.approx(3.167e-5, rel=0.06) and each.stderr == pytest.approx(5e-7, rel=0.15)
        assert each.variance_saved > 1000 and each.product_ess == pytest.approx(3600, rel=0.1)
    for sample in samples:
        two_sided = sample.estimate(lambda x: abs(x) > 4)
        assert two_sided.verdict != "reliable" and two_sided.high > 2 * NORMAL.sf(4)
    assert samples[0].estimate(lambda x: x > 4, covered=True, self_normalize=True).verdict != "reliable"


def test_a_proposal_with_too_light_a_tail_is_caught():
    samples = (draw(stats.t(3), stats.norm(0, 2**0.5), 10_000, rng=seed) for seed in SEEDS)
    found = [sample.estimate(np.square, self_normalize=True) for sample in samples]
    assert np.median([each.diagnostics.ess for each in found]) > 7000
    assert usually(each.verdict != "reliable" and "heavy_tail" in codes(each) for each in found)
    assert usually(each.low <= 3 <= each.high for each in found)


def rare_outcome(q, seed, draws=2000):
    return draw(stats.bernoulli(0.1), stats.bernoulli(q), draws, rng=seed).estimate(lambda x: 10 * x)


def test_high_variance_is_told_from_missing_support():
    assert rare_outcome(0.05, 0, 100_000).stderr ** 2 * 100_000 == pytest.approx(1 / 0.05 - 1, rel=0.05)
    assert usually(rare_outcome(0.1, seed).verdict == "reliable" for seed in SEEDS)
    for seed in SEEDS:
        rare, never = rare_outcome(0.0005, seed), rare_outcome(0, seed)
        assert rare.verdict == never.verdict == "unreliable"
        assert rare.diagnostics.unsupported_mass == 0 and "missing_support" not in codes(rare)
        assert (never.diagnostics.mean_weight, never.diagnostics.unsupported_mass) == pytest.approx((0.9, 0.1))
        assert never.bias == "biased" and codes(never) == {"missing_support", "no_spread"}


def test_weights_alone_name_both_causes():
    with pytest.warns(ope.ReliabilityWarning, match="missing_mass"):
        found = estimate(np.zeros(500), np.full(500, math.log(0.9)), value_range=(0, 10))
    assert "missing support" in str(found) and "high variance" in str(found)
    assert found.high == pytest.approx(1, rel=0.05)


def test_rescaling_does_not_hide_missing_support():
    found = draw(NORMAL, stats.uniform(-1, 5), 5000).estimate(lambda x: x > 0, self_normalize=True)
    assert found.diagnostics.unsupported_mass == pytest.approx(NORMAL.cdf(-1), abs=1e-3)
    assert found.bias == "biased" and found.verdict != "reliable" and found.low <= 0.5 <= found.high


def test_a_covered_tail_needs_no_support_elsewhere_and_may_be_tiny():
    found = draw(NORMAL, stats.expon(30, 1 / 25), 5000).estimate(lambda x: x > 30, covered=True)
    assert found.verdict == "reliable" and found.value / NORMAL.sf(30) == pytest.approx(1, abs=0.02)


def test_heavy_values_are_caught_under_even_weights():
    found = [estimate(stats.cauchy.rvs(size=5000, random_state=seed), np.zeros(5000)) for seed in SEEDS]
    assert usually("heavy_tail" in codes(each) and each.verdict != "reliable" for each in found)


@pytest.mark.parametrize("covered", [False, True])
def test_weights_that_lack_their_constant_are_not_trusted(covered):
    found = estimate(np.arange(500), np.ones(500), covered=covered)
    assert found.verdict == "unreliable" and "self_normalize=True" in str(found)


def test_the_verdict_follows_the_ess_as_dimensions_grow():
    samples = (draw(stats.norm(np.zeros(size)), stats.norm(np.full(size, 0.3)), 2000) for size in (1, 10, 150))
    few, more, many = (sample.estimate(lambda x: x.sum(axis=1) > 0) for sample in samples)
    assert [few.diagnostics.ess, more.diagnostics.ess] == pytest.approx(2000 * np.exp([-0.09, -0.9]), rel=0.15)
    assert many.diagnostics.ess < 30
    assert [few.verdict, more.verdict, many.verdict] == ["reliable", "reliable", "unreliable"]


def test_several_functions_share_a_sample():
    sample = draw(NORMAL, defensive(NORMAL, stats.norm(1)), 500)
    x, alone = sample.points, pytest.approx(sample.estimate(np.square).value, rel=1e-12)
    assert sample.estimate({"cos": np.cos, "square": np.square})["square"].value == alone
    assert estimate(pd.DataFrame({"x": x, "square": x**2}), sample.log_weights)["square"].value == alone
    assert estimate(np.column_stack([x, x**2]), sample.log_weights)[1].value == alone


@pytest.mark.parametrize("options", [{}, {"self_normalize": True}, {"covered": True}])
@pytest.mark.parametrize("logs", [[0.0], [-np.inf] * 3, [3000.0, 0.0, 0.0]])
def test_degenerate_samples_are_unreliable_and_say_why(logs, options):
    given = np.array(logs)
    found = estimate(np.arange(1.0, len(logs) + 1), given, **options)
    assert found.verdict == "unreliable" and found.findings and "UNRELIABLE" in repr(found)
    assert given.tolist() == logs


def test_a_covered_estimate_that_overflows_is_infinite():
    assert estimate([1, 2, 3], [3000, 0, 0], covered=True).value == math.inf


@pytest.mark.parametrize(
    ("values", "logs", "options", "message"),
    [
        ([1, 2], [0], {}, "2 numbers for 1 draws"),
        ([1, np.nan], [0, 0], {}, "`values` is nan at draw 1"),
        ([1, 2], [0, np.inf], {}, "`log_weights` is inf at draw 1"),
        ({"a": ["x"]}, [0], {}, r"values\['a'\]` must hold only numbers"),
        ([], [], {}, "one number for each draw"),
        ([1, 2], [0, 0], {"clip": -1}, "`clip`"),
        ([1, 2], [0, 0], {"value_range": (0, 1)}, "widen value_range"),
        ([1, 2], [0, 0], {"value_range": (0, np.inf)}, "`value_range`"),
    ],
)
def test_bad_input_is_named(values, logs, options, message):
    with pytest.raises(ValueError, match=message):
        estimate(values, logs, **options)
