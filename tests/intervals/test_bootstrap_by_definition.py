"""The percentile bootstrap, against resamples that are drawn and estimated one by one."""

import numpy as np
import pytest
from definitions.episodes import Episodes
from definitions.reports import close, defined
from definitions.worlds import NARROW, walk

import ope


def estimate(name, w, r, count):
    if name in ("is", "wis"):
        w, r = w[:, -1:], r.sum(axis=1, keepdims=True)
    return np.sum(count @ (w * r) / (count @ w if name in ("wis", "wpdis") else count.sum()))


@pytest.mark.parametrize("name", ["is", "pdis", "wis", "wpdis"])
@pytest.mark.parametrize("shape", [{}, {"weighted": True, "clustered": True}, {"behavior": NARROW}], ids=range(3))
def test_resamples(name, shape):
    logs, rng = walk(**shape), np.random.default_rng(4)
    log, values = Episodes(logs, 0.9), []
    units = [np.flatnonzero(log.unit == unit) for unit in dict.fromkeys(log.unit)]
    w = log.ratio.cumprod(axis=1)
    for _ in range(100):
        drawn = np.concatenate([units[each] for each in rng.integers(len(units), size=len(units))])
        values.append(estimate(name, w[drawn], log.earned[drawn], log.count[drawn]))

    down, up = defined(logs, gamma=0.9)[name].missing
    assert (down > 0) == ("behavior" in shape)
    found = ope.bootstrap(logs, estimator=name, resamples=100, gamma=0.9, confidence_level=0.9, rng=4)
    assert found.value == close(estimate(name, w, log.earned, log.count))
    assert found.stderr == close(np.std(values, ddof=1))
    assert [found.low, found.high] == close([sorted(values)[4] - down, sorted(values)[-5] + up])
