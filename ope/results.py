"""What every question is answered with: an estimate, and findings that say how far to trust it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Bias = Literal["unbiased", "consistent", "biased"]
Verdict = Literal["reliable", "doubtful", "unreliable"]


class ReliabilityWarning(UserWarning):
    """The best estimate that the log allows is not to be trusted."""


@dataclass(frozen=True)
class Estimate:
    """A value with its interval.

    `stderr` is the sampling error alone. `low` and `high` also allow for episodes that the target would have and the
    log lacks, so they need not be symmetric about `value`.
    """

    name: str
    value: float
    stderr: float
    low: float
    high: float
    bias: Bias
    verdict: Verdict

    def __str__(self) -> str:
        return f"{self.name} {self.value:.4g} [{self.low:.4g}, {self.high:.4g}] {self.verdict}, {self.bias}"


@dataclass(frozen=True)
class Finding:
    """Something that the reader of an estimate should know: a `code` for programs, and a `message` for people."""

    code: str
    message: str

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
