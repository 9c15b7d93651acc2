import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import ope


def drawn(report):
    figure = Figure(figsize=(4, 3), dpi=30)
    axes = figure.subplots(2, 2)
    assert report.plot(axes) is axes
    figure.draw_without_rendering()
    return axes.ravel()


def test_the_panels_show_the_reports_own_numbers():
    report = ope.evaluate(ope.load_sample("exploding"))
    estimates, weights, ess, spread = drawn(report)
    assert estimates.lines[1].get_xdata() == pytest.approx(report.best.value)
    assert sum(bar.get_height() for bar in weights.patches) == 500
    assert ess.lines[0].get_ydata() == pytest.approx(report.diagnostics.ess_by_step)
    assert spread.lines[1].get_ydata()[0] == pytest.approx(4)


@pytest.mark.filterwarnings("error::UserWarning", "ignore::DeprecationWarning", "ignore::ope.ReliabilityWarning")
@pytest.mark.parametrize("log_ratios", [[0.0], [-np.inf, -np.inf], [3000.0, 0.0, 0.0]])
def test_degenerate_reports_can_be_drawn(log_ratios):
    logs = pd.DataFrame({"target_logprob": log_ratios, "behavior_logprob": 0.0, "reward": 1.0})
    estimates, weights, *_ = drawn(ope.evaluate(logs, columns={"episode": None}))
    assert np.isfinite(estimates.get_xlim()).all()
    assert sum(bar.get_height() for bar in weights.patches) == len(logs)


def test_one_axes_gets_the_estimates():
    ax = Figure().subplots()
    assert ope.evaluate(ope.load_sample("healthy")).plot(ax).get_title().startswith("Estimates")
