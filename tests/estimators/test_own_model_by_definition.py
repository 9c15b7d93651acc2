"""`dm`, `dr`, `wdr` and `auto` from the columns `q_value` and `state_value`."""

import pytest
from definitions.reports import assert_same, defined, message, with_own_model
from definitions.worlds import BEHAVIOR, NARROW, SHAPES, TARGET, walk, with_rough_model
from logs import codes

import ope


def checked(logs, **options):
    report, expected = ope.evaluate(logs, gamma=0.9, **options), defined(logs, with_own_model, gamma=0.9, **options)
    assert_same(report, expected)
    return report, expected


@pytest.mark.parametrize("shape", SHAPES)
def test_a_helpful_model_gives_wdr(shape):
    report, _ = checked(with_rough_model(walk(**SHAPES[shape])))
    assert report.best.value == report["wdr"].value


def test_a_noisy_model_leaves_the_weights_alone():
    report, _ = checked(with_rough_model(walk(), scale=-3))
    assert report.best.value == report["wpdis"].value
    assert "inconsistent_model" not in codes(report)


@pytest.mark.parametrize("shift", [-1.5, 1.5])
def test_an_inconsistent_model_is_measured_by_dr_minus_pdis(shift):
    report, expected = checked(with_rough_model(walk(), shift=shift))
    gap = expected["dr"].statistic - expected["pdis"].statistic
    assert f"{gap.value:.3g}" in message(report, "inconsistent_model")
    assert f"{gap.stderr:.2g}" in message(report, "inconsistent_model")


def test_light_clipping():
    report, _ = checked(with_rough_model(walk(weighted=True)), clip=2.2)
    assert report.best.value == report["wdr"].value != report.unclipped["wdr"].value


def test_missing_mass_is_worth_as_much_as_without_a_model():
    report, expected = checked(with_rough_model(walk(600, behavior=NARROW), scale=0.05))
    assert "missing_mass" in codes(report)
    assert (expected["wdr"].missing >= expected["wpdis"].missing).all()


def test_proved_missing_support():
    behavior = BEHAVIOR.copy()
    behavior[2] = 0.5, 0.5, 0.0
    logs = walk(60, behavior=behavior)
    late = ~logs.episode.isin(logs.query("step == 0 and obs == 2").episode)  # nothing is missing at the first step
    logs = with_rough_model(logs[late])
    expected = defined(logs, with_own_model, gamma=0.9, both=(TARGET, behavior))
    assert_same(ope.evaluate(logs, TARGET, behavior=behavior, gamma=0.9), expected)
    assert expected["wdr"].missing.all()
