"""`auto` on logs that make it move. Each test also says which moves its log is there to exercise."""

import numpy as np
import pytest
from definitions.episodes import Episodes
from definitions.marginal import Marginal
from definitions.n_step import disagree
from definitions.reports import assert_same, defined, message, with_table
from definitions.tabular import Table
from definitions.worlds import BEHAVIOR, FAR, NARROW, TARGET, walk
from logs import codes, coin_log

import ope


def selected(logs, target=TARGET, **options):
    report = ope.evaluate(logs, target, gamma=0.9, **options)
    expected = defined(logs, with_table(target), gamma=0.9, **options)
    assert_same(report, expected)
    tested = defined(logs, with_table(target), gamma=0.9) if options else expected
    assert ("estimators_disagree" in codes(report)) == disagree(tested["mdr"], tested["wdr"])
    return report, np.array(expected.moves)


def echoing(delay, size, **shape):
    return walk(**{"episodes": 800, "steps": 12, "ending": 0.04, "echo": (delay, size)} | shape)


def test_a_right_model_is_left_alone():
    report, moves = selected(walk())
    assert not moves.any()
    assert "hidden_state" not in codes(report)
    assert "no correction by the weights contradicts" in report.reason


@pytest.mark.parametrize("shape", [{}, {"steps": 2}, {"weighted": True, "clustered": True}], ids=str)
def test_remembering_the_previous_action_cures_a_delay_of_one(shape):
    report, moves = selected(echoing(1, 2.0, **shape))
    assert not moves.any()
    assert "hidden_state" in codes(report)
    assert report["mdr"].verdict == "doubtful"


@pytest.mark.parametrize(("delay", "stage"), [(2, 0), (3, 1), (6, 1), (10, 2)])
@pytest.mark.parametrize("shape", [{}, {"weighted": True, "clustered": True, "seed": 1}], ids=str)
def test_a_longer_delay_needs_a_longer_memory(delay, stage, shape):
    logs = echoing(delay, 4.0, **shape)
    report, moves = selected(logs)
    assert moves[stage] > 0.9
    shares = [move * np.prod(1 - moves[at + 1 : -1]) for at, move in enumerate(moves[:-1])]
    assert ["3-step ratios", "9-step ratios", "the full weights"][np.argmax(shares)] in report.reason
    score = Marginal(Table(Episodes(logs, 0.9), TARGET, remembers=True)).hidden_state_score()
    assert f" {score:.1f} " in message(report, "hidden_state")


def test_the_score_looks_sixteen_steps_back():
    logs = echoing(16, 6.0, steps=24, ending=0.01)
    score = Marginal(Table(Episodes(logs, 0.9), TARGET, remembers=True)).hidden_state_score()
    assert f" {score:.1f} " in message(ope.evaluate(logs, TARGET, gamma=0.9), "hidden_state")


@pytest.mark.parametrize("steps", [3, 4])  # the fewest with two n-step corrections is four
def test_a_doubted_model_is_steadied(steps):
    _, moves = selected(echoing(steps - 1, 3.0, steps=steps))
    assert moves[0] > 0
    assert moves[-1] > 0


@pytest.mark.parametrize("caps", [{"clip": 2.5}, {"clip_ratio": 1.4}], ids=str)
def test_clipping_caps_every_correction(caps):
    assert selected(echoing(3, 2.0), **caps)[1][:2].all()


def test_weights_that_are_not_reliable_are_approached_as_wdr():
    report, moves = selected(walk(300, 8, ending=0.04, echo=(3, 2.0), target=FAR, seed=2), FAR)
    assert report.best.verdict != "reliable"
    assert moves.any()


def test_a_trusted_model_yields_to_strong_evidence():
    """The reward depends on whether the last two actions agree, which neither of them predicts by itself."""
    logs = coin_log([5] * 1500, target=0.8).assign(obs=0)
    earlier = logs.groupby("episode").action
    logs["reward"] += 2.0 * (earlier.shift(1) == earlier.shift(2))
    report, moves = selected(logs, np.array([[0.2, 0.8]]))
    assert "hidden_state" not in codes(report)
    assert "estimators_disagree" in codes(report)
    assert 0 < moves[0] < 0.99
    assert f" {1 - np.prod(1 - moves[:-1]):.0%} " in report.reason


def test_a_trusted_model_that_is_noisier_than_the_weights_is_steadied():
    """The reward swings with the step, which `wpdis` takes out and one table for all the steps cannot."""
    logs = walk(ending=0)
    report, moves = selected(logs.assign(reward=logs.reward + 6.0 * (-1.0) ** logs.step))
    assert "hidden_state" not in codes(report)
    assert moves[-1] > 0


def test_one_step_is_steadied_by_plain_sampling():
    assert 0 < selected(walk(steps=1))[1][-1] < 1


def test_shrinkage_in_a_world_without_noise_does_not_pass_for_hidden_state():
    report, _ = selected(coin_log([6] * 400, noise=0).assign(obs=0), np.array([[0.4, 0.6]]))
    assert "hidden_state" not in codes(report)


def test_with_no_weight_left_it_moves_to_wdr_and_covers_the_filled_estimate():
    target = np.eye(3)[[0, 0, 1, 0]]
    logs = walk(60, 9, ending=0, target=target)
    report = ope.evaluate(logs, target, behavior=BEHAVIOR, gamma=0.3)
    expected = defined(logs, with_table(target), gamma=0.3, both=(target, BEHAVIOR))
    assert_same(report, expected, ["dr", "wdr", "mdr", "auto", "gain"])
    assert report.diagnostics.ess == 0


def test_weights_that_die_are_approached_as_wdr_even_if_the_rest_are_reliable():
    """Every last action is one that the target never takes, and is discounted to almost nothing."""
    logs = walk(300, 8, ending=0, target=NARROW, behavior=NARROW, echo=(2, 6.0))
    logs.loc[logs.step == 7, ["obs", "action", "target_prob"]] = 0, 2, 0.0
    logs = logs.assign(behavior_prob=logs.behavior_prob * np.where(logs.action == 1, 1.1, 0.95))
    expected = defined(logs, with_table(NARROW), gamma=0.4)
    assert defined(logs, gamma=0.4)["best"].verdict == "reliable"
    assert expected.moves[2] > 0
    found = ope.evaluate(logs, NARROW, gamma=0.4)["auto"]
    assert [found.value, found.stderr] == pytest.approx([expected["auto"].value, expected["auto"].stderr], rel=1e-9)


def test_estimates_that_are_exact_do_not_disagree():
    report = ope.evaluate(walk(ending=0, target=BEHAVIOR).assign(reward=1.0), BEHAVIOR, reward_range=(0, 2))
    assert [report[name].value for name in ("mdr", "wdr")] == pytest.approx([7, 7])
    assert report["wdr"].verdict != "unreliable"
    assert "estimators_disagree" not in codes(report)
