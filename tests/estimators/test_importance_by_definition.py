"""The values of the weighted estimators, and their errors against a jackknife that really leaves each unit out."""

import numpy as np
import pytest
from definitions.clipping import automatic_cap, smoothed
from definitions.episodes import Episodes
from definitions.jackknife import leave_one_out
from definitions.reports import close, message
from definitions.worlds import CLIPS, FAR, SHAPES, TARGET, walk, with_rough_model

import ope

GAMMA = 0.9


def equations(log, clip=np.inf, clip_ratio=np.inf):
    """Those of docs/estimators.md, as functions of which episodes are kept."""
    ratio = np.where(log.live, np.minimum(log.ratio, clip_ratio), 1)
    w, r, g, count = np.minimum(ratio.cumprod(axis=1), clip), log.earned, log.returns, log.count
    q, v = (log.discount * log.dense(log.rows[name]) for name in ("q_value", "state_value"))
    before = np.column_stack([np.ones(log.n), w[:, :-1]])

    def mean(x, kept):
        return np.average(x[kept], axis=0, weights=count[kept])

    def wdr(kept):
        now, then = w / mean(w, kept), before / mean(before, kept)
        return mean(now * r - now * q + then * v, kept).sum()

    return {
        "behavior": lambda kept: mean(g, kept),
        "is": lambda kept: mean(w[:, -1] * g, kept),
        "pdis": lambda kept: mean(w * r, kept).sum(),
        "wis": lambda kept: mean(w[:, -1] * g, kept) / mean(w[:, -1], kept),
        "wpdis": lambda kept: (mean(w * r, kept) / mean(w, kept)).sum(),
        "dm": lambda kept: mean(v[:, 0], kept),
        "dr": lambda kept: mean(w * r - w * q + before * v, kept).sum(),
        "wdr": wdr,
    }


def assert_jackknife(report, log, estimators):
    """Self-normalized errors are to first order in two cases: for clusters, and at steps after an episode's end."""
    rough = {"wis", "wpdis", "wdr"} if log.clustered else set() if log.live.all() else {"wpdis", "wdr"}
    for name, estimator in estimators.items():
        value, stderr = leave_one_out(log, estimator)
        assert report[name].value == close(value), name
        assert report[name].stderr == pytest.approx(stderr, rel=0.03 if name in rough else 1e-9), name


@pytest.mark.parametrize("shape", [name for name in SHAPES if name != "thousands"])
def test_values_and_errors(shape):
    logs = with_rough_model(walk(**SHAPES[shape]))
    log = Episodes(logs, GAMMA)
    assert_jackknife(ope.evaluate(logs, gamma=GAMMA), log, equations(log))


@pytest.mark.parametrize("caps", CLIPS, ids=str)
@pytest.mark.parametrize("ending", [0, 0.15])
def test_clipped_values_and_errors(caps, ending):
    logs = with_rough_model(walk(80, ending=ending, target=(TARGET + FAR) / 2, weighted=True))
    log, report = Episodes(logs, GAMMA), ope.evaluate(logs, gamma=GAMMA, **caps)
    assert_jackknife(report, log, equations(log, **{"clip": automatic_cap(log)} if "auto" in caps.values() else caps))
    for name in "is", "pdis", "wis", "wpdis", "dr", "wdr":
        assert report.unclipped[name].value == close(equations(log)[name](slice(None)))
    assert report["pdis"].value != close(report.unclipped["pdis"].value)


def test_a_horizon_counts_only_the_first_steps():
    logs = with_rough_model(walk(80))
    log = Episodes(logs, GAMMA, horizon=3)
    assert_jackknife(ope.evaluate(logs, gamma=GAMMA, horizon=3), log, equations(log))


def test_log_probabilities_give_the_same_weights():
    logs = with_rough_model(walk(80))
    in_logs = logs.assign(behavior_logprob=np.log(logs.behavior_prob), target_logprob=np.log(logs.target_prob))
    report = ope.evaluate(in_logs.drop(columns=["behavior_prob", "target_prob"]), gamma=GAMMA)
    assert_jackknife(report, Episodes(logs, GAMMA), equations(Episodes(logs, GAMMA)))


def test_the_gain_is_paired_by_episode():
    logs = with_rough_model(walk(80, ending=0, weighted=True))
    log, report = Episodes(logs, GAMMA), ope.evaluate(logs, gamma=GAMMA, estimators=["wpdis"])
    each = equations(log)
    assert_jackknife(report, log, {"gain": lambda kept: each["wpdis"](kept) - each["behavior"](kept)})


def test_the_automatic_cap_is_quoted():
    logs = walk(target=FAR)
    assert f"{automatic_cap(Episodes(logs)):.4g}" in message(ope.evaluate(logs, clip="auto"), "clipped")


@pytest.mark.parametrize("episodes", [100, 400])  # the tail is a fifth of the first, and 3 √n of the second
def test_psis_is_wis_with_a_smoothed_tail(episodes):
    logs = walk(episodes, ending=0, target=FAR)
    log = Episodes(logs, GAMMA)
    w = smoothed(log.ratio.prod(axis=1))
    report = ope.evaluate(logs, gamma=GAMMA, estimators=["psis", "wis"])
    assert_jackknife(report, log, {"psis": lambda kept: np.average(log.returns[kept], weights=w[kept])})
    assert report["psis"].value != close(report["wis"].value)


@pytest.mark.parametrize("alive", [20, 18])
def test_psis_when_the_tail_reaches_down_to_weights_of_zero(alive):
    """The tail is the largest 20 of 100."""
    logs = walk(100, ending=0, target=FAR)
    logs["target_prob"] *= logs.episode.rank(method="dense") <= alive
    log, report = Episodes(logs, GAMMA), ope.evaluate(logs, gamma=GAMMA, estimators=["psis", "wis"])
    assert report["psis"].value == close(np.average(log.returns, weights=smoothed(log.ratio.prod(axis=1))))
    assert report["psis"].value != close(report["wis"].value)


@pytest.mark.parametrize(("episodes", "steps"), [(4, 7), (22, 7), (200, 1)], ids=["no tail", "short", "tied"])
def test_psis_is_wis_when_no_law_can_be_fitted(episodes, steps):
    logs = walk(episodes, steps, ending=0, target=FAR)
    log, report = Episodes(logs, GAMMA), ope.evaluate(logs, gamma=GAMMA, estimators=["psis"])
    assert report["psis"].value == close(np.average(log.returns, weights=log.ratio.prod(axis=1)))


@pytest.mark.parametrize("cap", [5, 30])
def test_psis_is_smoothed_before_it_is_capped(cap):
    logs = walk(400, ending=0, target=FAR)
    log, report = Episodes(logs, GAMMA), ope.evaluate(logs, gamma=GAMMA, estimators="psis", clip=cap)
    w = np.minimum(smoothed(log.ratio.prod(axis=1)), cap)
    assert report["psis"].value == close(np.average(log.returns, weights=w))
