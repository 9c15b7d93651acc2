from types import SimpleNamespace

import numpy as np
import pytest
from logs import coin_log, dense

from ope.evaluation.evaluator import Evaluator
from ope.evaluation.settings import Settings
from ope.kernel import blocks
from ope.kernel.merging import merge_all
from ope.workflows.episodes import labels, weigh_episodes


def test_episodes_keep_their_order_and_clusters_across_blocks_and_parts(monkeypatch):
    monkeypatch.setattr(blocks, "_FREE_CELLS", 16)
    logs = coin_log(np.arange(40) * 3 % 7 + 1).assign(cluster=lambda logs: logs.episode // 4)
    halves = [Evaluator(half, Settings(gamma=0.9)).weighed(None) for _, half in logs.groupby(logs.episode >= 20)]
    source = SimpleNamespace(reduce=lambda summarize: merge_all(half.reduce(summarize) for half in halves))
    found, (w, r) = weigh_episodes(source, labels=labels), dense(logs, 0.9)
    assert list(found.extras["labels"]) == list(range(40))
    assert found.normalized_weights() == pytest.approx(w[:, -1] / w[:, -1].sum())
    assert found.by_unit(found.returns) == pytest.approx(r.reshape(10, -1).sum(axis=1))
