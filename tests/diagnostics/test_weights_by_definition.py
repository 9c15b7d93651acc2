"""The figures of `report.diagnostics`."""

import numpy as np
import pytest
from definitions.clipping import pareto_tail
from definitions.episodes import Episodes
from definitions.reports import close, message
from definitions.weighted import Weighted, unsupported_by_step
from definitions.worlds import FAR, NARROW, SHAPES, TARGET, walk
from logs import codes, with_lengths

import ope


@pytest.mark.parametrize("shape", SHAPES)
def test_figures_by_step(shape):
    logs = walk(target=FAR, **SHAPES[shape])
    log, figures = Episodes(logs), ope.evaluate(logs, clip=2).diagnostics
    w = log.count[:, None] * log.ratio.cumprod(axis=1)
    ess = Weighted(log).ess if log.clustered else w.sum(axis=0) ** 2 / (w**2).sum(axis=0)
    assert figures.ess_by_step == close(ess)
    assert figures.ess == close(w[:, -1].sum() ** 2 / np.sum(log.by_unit(w[:, -1]) ** 2))
    assert figures.mean_weight_by_step == close(w.sum(axis=0) / log.count.sum())
    assert figures.max_share_by_step == close(w.max(axis=0) / w.sum(axis=0))
    assert figures.mean_weight == figures.mean_weight_by_step[-1]
    assert figures.max_weight_share == figures.max_share_by_step[-1]
    enough = min(30, log.count.sum() ** 2 / np.sum(log.by_unit(log.count) ** 2) / 2)
    assert figures.usable_horizon == next((t for t in range(log.steps) if ess[t] < enough), log.steps)


@pytest.mark.parametrize("weighted", [False, True])
def test_figures_of_the_final_weights(weighted):
    logs = walk(400, target=FAR, ending=0.05, weighted=weighted)
    log, figures = Episodes(logs), ope.evaluate(logs).diagnostics
    w = log.ratio.prod(axis=1)
    counted = log.count * w
    assert figures.pareto_k == close(pareto_tail(counted)[1].args[0])
    assert list(figures.top_episodes) == close(list(np.sort(counted)[::-1][:10] / counted.sum()))
    assert list(figures.top_episodes) == close(
        list(counted[log.labels.searchsorted(figures.top_episodes.index)] / counted.sum())
    )
    drift = np.log(w).sum() / log.lengths.sum()
    assert figures.log_weight_growth == close(np.sum((np.log(w) - drift * log.lengths) ** 2) / log.lengths.sum())
    counts, edges = figures.weight_histogram
    assert list(counts) == list(np.histogram(w, edges)[0])


def test_a_tail_is_heavy_when_its_shape_is_too_large_for_so_few_episodes():
    seen = set()
    for seed in range(12):
        logs = walk(100, 6, target=(TARGET + FAR) / 2, ending=0, seed=seed)
        heavy = pareto_tail(Episodes(logs).ratio.prod(axis=1))[1].args[0] > 1 - 1 / np.log10(100)
        assert ("heavy_tail" in codes(ope.evaluate(logs))) == heavy
        seen.add(heavy)
    assert seen == {False, True}


@pytest.mark.parametrize("shape", ["ragged", "weighted", "thousands"])
def test_unsupported_mass(shape):
    logs = walk(behavior=NARROW, **SHAPES[shape])
    figures = ope.evaluate(logs, TARGET, behavior=NARROW, estimators=["wpdis"]).diagnostics
    assert figures.unsupported_mass == close(unsupported_by_step(Episodes(logs), TARGET, NARROW)[-1])


def test_what_clipping_took():
    logs = walk(weighted=True)
    log, figures = Episodes(logs), ope.evaluate(logs, clip=1.8, clip_ratio=1.45).diagnostics
    w = np.minimum(log.ratio, 1.45).cumprod(axis=1)
    assert figures.clipped_share == close(((log.ratio > 1.45) | (w > 1.8))[log.live].mean())
    kept = log.count @ np.minimum(w[:, -1], 1.8) / (log.count @ log.ratio.prod(axis=1))
    assert figures.weight_removed == close(1 - kept)


@pytest.mark.parametrize(("scale", "code", "pick"), [(0.8, "missing_mass", np.min), (1.2, "excess_mass", np.max)])
def test_a_wrong_mean_weight_is_quoted(scale, code, pick):
    logs = walk(400, 3).assign(target_prob=lambda log: scale * log.target_prob)
    mean_weight = Episodes(logs).ratio.cumprod(axis=1).mean(axis=0)
    assert f" {pick(mean_weight):.3g}" in message(ope.evaluate(logs), code)


def test_a_low_mean_weight_that_chance_or_proved_support_explains_is_no_finding():
    logs = walk(steps=3).assign(target_prob=lambda log: 0.99 * log.target_prob)
    by_chance = ope.evaluate(logs)
    by_support = ope.evaluate(walk(600, behavior=NARROW), TARGET, behavior=NARROW, estimators=["wpdis"])
    for report in by_chance, by_support:
        assert report.diagnostics.mean_weight < 0.99
        assert "missing_mass" not in codes(report)


@pytest.mark.parametrize(
    ("mean", "spread", "found"),
    [
        (0.98, 0, {"missing_mass"}),
        (0.995, 0, set()),
        (1.005, 0, set()),
        (1.02, 0, {"excess_mass"}),
        (1.04, 0.2, {"excess_mass"}),
        (1.04, 0.4, set()),
    ],
)
def test_a_mean_weight_is_wrong_beyond_a_hundredth_and_three_and_a_half_errors(mean, spread, found):
    """The standard error of 1,000 weights of mean ± spread is spread / 31.6."""
    weights = mean + spread * (-1) ** np.arange(1000)
    logs = with_lengths([1] * 1000, reward=np.arange(1000) % 3, behavior_prob=0.5, target_prob=0.5 * weights)
    assert codes(ope.evaluate(logs)) & {"missing_mass", "excess_mass"} == found
