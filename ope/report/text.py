"""A report on one screen: the answer first, then the table, then the findings."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Sequence

from ope.display import printable
from ope.report.contents import Contents
from ope.results import Estimate, Finding

WIDTH = 100


def printout(report: Contents) -> str:
    best, level = report.best, f"{100 * report.settings['confidence_level']:g}%"
    rows = [*report.estimates.values(), report.behavior, report.gain]
    lines = [
        f"Target's value: {number(best.value, best)}, {level} interval {interval(best)}, {best.verdict.upper()}",
        *wrap(f"From {best.name} ({best.bias}). {report.reason}"),
        *wrap(scope(report)),
        "",
        *table(
            ["", "value", "stderr", f"{level} interval", "bias", "verdict"],
            [[e.name, number(e.value, e), f"{e.stderr:.2g}", interval(e), e.bias, e.verdict] for e in rows],
        ),
    ]
    if report.corrections:
        added = ", ".join(f"{value:+.3g} for {name}" for name, value in report.corrections.items())
        lines += wrap(f"The model's value is dm; the weights correct it by {added}.")
    if figures := weights(report):
        lines += ["", *wrap(figures)]
    return "\n".join([*lines, *listed(report.findings)])


def scope(report: Contents) -> str:
    """What was estimated, and from how much."""
    facts, gamma = report.facts, report.settings["gamma"]
    clusters = f" in {facts.clusters:,} clusters" if facts.clusters else ""
    steps = f"{facts.longest:,} step{'s' * (facts.longest > 1)}"
    finite = facts.truncated or report.settings["horizon"]
    span = f"a finite-horizon value, over {steps}" if finite else f"whole episodes, of up to {steps}"
    episodes = f"{facts.episodes:,} episode{'s' * (facts.episodes > 1)}"
    return f"{episodes}{clusters}, {facts.rows:,} row{'s' * (facts.rows > 1)}; gamma {gamma:g}; {span}."


def weights(report: Contents) -> str:
    figures = report.diagnostics
    if math.isnan(figures.ess):
        return ""
    shape = "" if math.isnan(figures.pareto_k) else f", Pareto k {figures.pareto_k:.2f}"
    return (
        f"Weights: ESS {figures.ess:,.1f}, mean {figures.mean_weight:.4g}, "
        f"largest share {100 * figures.max_weight_share:.3g}%{shape}."
    )


def number(value: float, scale: Estimate | None = None) -> str:
    """Four significant digits, or as many more as the standard error of `scale` warrants."""
    digits = 4
    if scale is not None and 0 < 100 * scale.stderr < abs(value) < math.inf:
        digits = min(math.ceil(math.log10(abs(value) / scale.stderr)) + 2, 10)
    return (
        f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 and digits <= math.log10(abs(value)) + 1 else f"{value:.{digits}g}"
    )


def interval(estimate: Estimate) -> str:
    return f"[{number(estimate.low, estimate)}, {number(estimate.high, estimate)}]"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    cells = [list(map(printable, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def listed(findings: Iterable[Finding]) -> list[str]:
    return [line for finding in findings for line in wrap(f"! {finding}", "  ")]


def wrap(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(printable(text.replace("\n", " ")), WIDTH, subsequent_indent=indent, break_on_hyphens=False)
