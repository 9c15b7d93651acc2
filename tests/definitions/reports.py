"""Whole reports by definition, and how to hold those of `ope.evaluate` against them."""

from functools import partial

import numpy as np
import pytest

from definitions import n_step
from definitions.clipping import automatic_cap, smoothed
from definitions.episodes import Episodes
from definitions.intervals import difference, fires, traded, worst
from definitions.jackknife import Statistic
from definitions.marginal import Marginal
from definitions.tabular import Table, held_out_values
from definitions.weighted import Weighted, first_value, residuals, unsupported_by_step


class Report(dict):
    """Estimates by name. `moves` is how far `auto` went at each stage, then in steadying.

    Only the unclipped weights test a model, so a clipped report reads the tests off its `unclipped` one.
    """

    moves, unclipped = (), None


def defined(logs, estimates=None, *, gamma=1.0, horizon=None, clip=None, clip_ratio=None, reward_range=None, both=None):
    """`estimates` adds those of a model or of smoothing to a `Weighted`'s own. `both` is the two policies' tables."""
    log = Episodes(logs, gamma, horizon)
    unsupported = unsupported_by_step(log, *both) if both else 0.0
    weigh = partial(Weighted, log, reward_range=reward_range, unsupported=unsupported)

    def read(weighted, unclipped=None):
        report = Report(weighted.estimates())
        report.unclipped = unclipped
        if estimates:
            estimates(weighted, report)
        return report

    report = read(weigh())
    if clip or clip_ratio:
        clipped = read(weigh(automatic_cap(log) if clip == "auto" else clip, clip_ratio), report)
        report.update({name: traded(each, report[name]) for name, each in clipped.items() if name != "dm"})
        report.moves = clipped.moves

    censored = (log.truncated & (log.lengths < log.steps)).any()
    ceiling = "doubtful" if censored or np.max(unsupported) > 0 else "reliable"
    report.update({name: each.at_best(ceiling) for name, each in report.items()})
    report["behavior"] = weigh().behavior().at_best("doubtful" if censored else "reliable")
    report["gain"] = difference(report["best"], report["behavior"])
    return report


def with_psis(weighted, report):
    final = np.minimum(smoothed(weighted.log.ratio.prod(axis=1)), weighted.clip)
    report["psis"] = traded(weighted.per_episode("psis", final), report["wis"])


def with_own_model(weighted, report):
    log, best = weighted.log, report["best"]
    q, v = log.dense(log.rows.q_value), log.dense(log.rows.state_value)
    report |= weighted.doubly_robust(q, v)
    tested = report.unclipped or report
    gap = tested["dr"].statistic - tested["pdis"].statistic
    inconsistent = fires(abs(gap.value) / gap.stderr)
    report["dm"] = first_value(log, v).but(covers=best if inconsistent else report["wdr"], given="doubtful")
    if inconsistent:
        report |= {name: report[name].at_best("doubtful") for name in ("dr", "wdr")}
    steadier = not inconsistent and report["wdr"].stderr < best.stderr and weighted.alive[-1]
    report["best"] = report["auto"] = report["wdr"] if steadier else best


def with_table(target, rng=0):
    def estimates(weighted, report):
        log, ratio = weighted.log, weighted.ratio
        remembers = Marginal(Table(log, target)).hidden_state_score() > 3.5
        model = Marginal(Table(log, target, remembers))
        trusted = model.hidden_state_score() <= 3.5
        report |= weighted.doubly_robust(*held_out_values(log, target, remembers, model.table.horizon(), rng))
        mdr, wdr = model.mdr(ratio), report["wdr"]
        auto, report.moves = n_step.lepski(
            weighted, mdr.statistic, model.start, model.weighted_residuals(ratio), wdr, trusted
        )
        if log.steps == 1:
            pdis = report["pdis"].statistic
            report.moves.append(n_step.steadying(auto.statistic, pdis))
            auto = auto.but(statistic=auto.statistic + report.moves[-1] * (pdis - auto.statistic))
        tested = report.unclipped or {"mdr": mdr, "wdr": wdr}
        ceiling = "reliable" if trusted and not n_step.disagree(tested["mdr"], tested["wdr"]) else "unreliable"
        report |= {"dm": model.dm().at_best(ceiling), "mdr": mdr.at_best(ceiling), "auto": auto, "best": auto}

    return estimates


def with_fit(fit):
    def estimates(weighted, report):
        log = weighted.log
        report |= weighted.doubly_robust(fit.q, fit.v)
        start = first_value(log, fit.v)
        dm = start.but(statistic=Statistic(start.value, start.statistic.falls, fit.error))
        weighted_residuals = weighted.ratio * residuals(log, fit.q, fit.v)
        auto, report.moves = n_step.lepski(
            weighted, dm.statistic, dm.statistic, weighted_residuals, report["wdr"], False
        )
        dm = dm.at_best("unreliable" if n_step.disagree(dm, report["wdr"]) else "doubtful")
        report |= {"dm": dm, "auto": auto, "best": auto}

    return estimates


def close(expected, tolerance=1e-9):
    return pytest.approx(expected, rel=tolerance, abs=tolerance)


def message(report, code):
    (finding,) = (finding for finding in report.findings if finding.code == code)
    return finding.message


def assert_same(report, expected, names=None, level=0.95, tolerance=1e-9):
    """Each estimate's value, standard error, interval and verdict."""
    # Whether the tail is heavy is taken from the report: the diagnostics' own tests pin its shape.
    heavy = "heavy_tail" in {finding.code for finding in report.findings}
    for name in names or expected:
        ours, theirs = expected[name], report[name]
        figures = [ours.value, ours.stderr, *ours.interval(level)]
        actual = [theirs.value, theirs.stderr, theirs.low, theirs.high]
        np.testing.assert_allclose(actual, figures, tolerance, tolerance, False, f"{name}: value, stderr, low, high")
        verdict = worst(ours.verdict, "doubtful" if heavy and name in ("is", "pdis") else "reliable")
        assert theirs.verdict == verdict, f"{name} is {theirs.verdict}, not {verdict}"
