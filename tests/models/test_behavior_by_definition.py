"""`fit_behavior`: each row's probability comes from the four folds that do not hold its episode."""

import numpy as np
import pytest
from definitions.episodes import Episodes
from definitions.reports import assert_same, close, defined
from definitions.worlds import walk
from sklearn.linear_model import LogisticRegression

import ope


def by_fold(logs, rng):
    """The rows in order, with their fold and sample weight."""
    log = Episodes(logs)
    return log.rows.assign(fold=np.repeat(log.folds(5, rng), log.lengths), weight=np.repeat(log.count, log.lengths))


def counted(rows):
    """(n(s, a) + 1) / (n(s) + 1), with the sample weights scaled to average 1."""
    n = np.zeros((4, 3))
    for s, a, weight in zip(rows.obs, rows.action, rows.weight / rows.weight.mean(), strict=True):
        n[s, a] += weight
    return (n + 1) / (n.sum(axis=1, keepdims=True) + 1)


@pytest.mark.parametrize(("shape", "rng"), [({}, 0), ({"weighted": True, "clustered": True}, 5), ({"episodes": 9}, 0)])
def test_counts(shape, rng):
    logs = walk(**shape).drop(columns="behavior_prob")
    rows, fitted = by_fold(logs, rng), ope.fit_behavior(logs, rng=rng)
    tables = np.array([counted(rows[rows.fold != fold]) for fold in range(5)])
    expected = defined(rows.assign(behavior_prob=tables[rows.fold, rows.obs, rows.action]), gamma=0.9)
    assert_same(ope.evaluate(logs, behavior=fitted, gamma=0.9), expected)

    assert fitted.probs(np.arange(4)) == close(tables.sum(axis=0) / tables.sum(axis=(0, 2))[:, None])
    chances = tables / tables.sum(axis=2, keepdims=True)
    assert fitted.log_loss == close(-np.log(chances[rows.fold, rows.obs, rows.action]).mean())


def test_a_classifier_and_its_calibration():
    logs = walk(weighted=True).drop(columns="behavior_prob")
    rows, fitted = by_fold(logs, 0), ope.fit_behavior(logs, LogisticRegression(solver="newton-cholesky", tol=1e-12))
    obs, chances = rows[["obs"]].to_numpy(), np.zeros((len(rows), 3))
    for fold in range(5):
        seen, model = rows.fold != fold, LogisticRegression(solver="newton-cholesky", tol=1e-12)
        model.fit(obs[seen], rows.action[seen], sample_weight=rows.weight[seen] / rows.weight[seen].mean())
        chances[~seen] = model.predict_proba(obs[~seen])
    taken = np.eye(3, dtype=bool)[rows.action]
    assert_same(ope.evaluate(logs, behavior=fitted), defined(rows.assign(behavior_prob=chances[taken])))

    assert list(fitted.calibration.index) == list(np.unique(np.floor(10 * chances)))
    for tenth, row in fitted.calibration.iterrows():
        inside = np.floor(10 * chances) == tenth
        p = chances[inside]
        assert [row.pairs, row.predicted, row.observed] == close([len(p), p.mean(), taken[inside].mean()])
        assert row.stderr == close(np.sum(p * (1 - p)) ** 0.5 / len(p))
