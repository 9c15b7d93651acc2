"""`fit_behavior`: each row's probability comes from the four folds that do not hold its episode."""

import numpy as np
import pytest
from definitions.episodes import Episodes
from definitions.reports import assert_same, close, defined
from definitions.worlds import walk
from logs import with_lengths
from sklearn.dummy import DummyClassifier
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


def test_what_was_never_logged():
    """In a new state every action is as likely as the next. A new action is impossible."""
    fitted = ope.fit_behavior(walk())
    assert fitted.probs([9]) == close(np.full((1, 3), 1 / 3))
    assert list(fitted.log_prob([9, 0], [1, 7])) == close([np.log(1 / 3), -np.inf])


def test_no_logged_action_is_less_likely_than_one_more_row():
    logs = walk(30)
    fitted, floor = ope.fit_behavior(logs, DummyClassifier(strategy="constant", constant=1)), 1 / (len(logs) + 1)
    assert fitted.probs([0])[0] == close(np.array([floor, 1, floor]) / (1 + 2 * floor))


def test_a_fold_that_saw_one_action_predicts_it():
    """Each of two rows is predicted from the other: 1 for the wrong action, and the floor of 1 / 3 for its own."""
    logs = with_lengths([1, 1], episode=[1, 2], obs=0, action=[0, 1], reward=0.0)
    assert len(set(Episodes(logs).folds(5))) == 2
    assert ope.fit_behavior(logs, LogisticRegression()).log_loss == close(np.log(4))


def test_a_logger_with_one_action_is_predicted_without_error():
    fitted = ope.fit_behavior(walk(30).assign(action=1))
    assert fitted.calibration[["predicted", "observed", "stderr"]].to_numpy() == close(np.array([[1, 1, 0]]), 1e-6)


@pytest.mark.parametrize("labels", [[0, 1, 2, 3], [3, 4, 5, 6], [1, 2, 3, 5], [0, 3, 4, 5]], ids=str)
def test_whole_numbers_are_labels_and_not_positions(labels):
    logs = walk(60)
    expected = ope.fit_behavior(logs).probs(np.arange(4))
    fitted = ope.fit_behavior(logs.assign(obs=np.take(labels, logs.obs)))
    assert np.vstack([fitted.probs([label]) for label in labels]) == close(expected)
