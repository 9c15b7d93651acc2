import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax

import ope

ROWS = np.arange(2000)
OBS = np.random.default_rng(0).normal([5, -1], [3, 0.2], (len(ROWS), 2))
LOGITS = np.array([[0.2, -0.1, 0.0], [1.0, 0.5, -1.0]])
CHOOSER = ope.Softmax(lambda obs: obs @ LOGITS)
PROBS, CHOICES = CHOOSER.probs(OBS), CHOOSER.sample(OBS, 1)
TRUE = np.log(PROBS[ROWS, CHOICES])


def centre(obs):
    return obs[:, 0] / 10 - 0.5


DRAWS = ope.Gaussian(centre, 0.7).sample(OBS, 2)
DENSITY = stats.norm(centre(OBS), 0.7).logpdf(DRAWS)


def log_of(action, logprob):
    columns = {"episode": ROWS // 20, "step": ROWS % 20, "obs_0": OBS[:, 0], "obs_1": OBS[:, 1], "reward": 0.0}
    return pd.DataFrame(columns | {"action": action, "behavior_logprob": logprob}).sample(frac=1, random_state=0)


def test_a_true_log_passes(tmp_path):
    logs = log_of(CHOICES, TRUE)
    logs["behavior_prob"] = np.exp(logs.pop("behavior_logprob")).astype("float32")
    logs.to_parquet(tmp_path / "log.parquet")
    result = ope.self_test(tmp_path / "log.parquet", CHOOSER)
    assert result and result.worst < 1e-6 and not result.findings and "PASSED" in repr(result)


def test_one_wrong_row_fails_and_is_named():
    result = ope.self_test(log_of(CHOICES, TRUE + 0.001 * (ROWS == 43)), CHOOSER)
    assert (result.passed, result.mismatched, result.worst) == (False, 1, pytest.approx(0.001))
    assert "episode 2, step 3" in result.findings[0].message


GREEDY = ope.EpsilonGreedy(lambda obs: obs[:, :1] * [0, 1] + [1, 0], 0.2)
NORMALIZED = CHOOSER.log_prob((OBS - [5.1, -1]) / [3, 0.21], CHOICES)


@pytest.mark.parametrize(
    ("code", "action", "logprob", "policy"),
    [
        ("log_taken_twice", CHOICES, np.log(-TRUE), CHOOSER),
        ("log_taken_twice", CHOICES, np.nan, CHOOSER),
        ("log_not_taken", CHOICES, np.exp(TRUE), CHOOSER),
        ("sign_flipped", CHOICES, -TRUE, CHOOSER),
        ("log_base", CHOICES, np.log2(np.exp(TRUE)), CHOOSER),
        ("rows_shifted", CHOICES, np.where(ROWS % 20, np.roll(TRUE, 1), 0), CHOOSER),
        ("rounded", CHOICES, np.log(np.exp(TRUE).round(2)), CHOOSER),
        ("softmax_twice", CHOICES, np.log(softmax(PROBS, axis=1)[ROWS, CHOICES]), CHOOSER),
        ("softmax_twice", CHOICES, TRUE, ope.Softmax(CHOOSER.probs)),
        ("wrong_action", CHOICES, np.log(PROBS.max(axis=1)), CHOOSER),
        ("observations_normalized", CHOICES, NORMALIZED, CHOOSER),
        ("observations_normalized", CHOICES, CHOOSER.log_prob((OBS - [3, -0.9]) / [2, 0.3], CHOICES), CHOOSER),
        ("policy_changed", CHOICES, np.where(ROWS < 300, -np.log(3), TRUE), CHOOSER),
        ("another_checkpoint", CHOICES, TRUE, ope.Softmax(lambda obs: obs @ (LOGITS + np.array([0.02, 0, -0.05])))),
        ("another_checkpoint", DRAWS, DENSITY, ope.Gaussian(lambda obs: obs[:, 0] / 20, 0.6)),
        ("another_checkpoint", DRAWS, DENSITY, ope.Gaussian(centre, 0.69)),
        ("another_checkpoint", 0, np.log(np.where(OBS[:, 1] < -1, 0.9, 0.1)), GREEDY),
        ("action_rescaled", 2 * DRAWS, DENSITY, ope.Gaussian(lambda obs: 2 * centre(obs), 1.4)),
        ("action_rescaled", 2 * DRAWS + 1, DENSITY, ope.Gaussian(centre, 0.7)),
        ("action_clipped", DRAWS.clip(-1, 1), DENSITY, ope.Gaussian(centre, 0.7)),
        ("action_squashed", 2 * np.tanh(DRAWS), DENSITY, ope.Gaussian(centre, 0.7, low=-2, high=2, squash=True)),
    ],
)
def test_the_cause_is_named(code, action, logprob, policy):
    result = ope.self_test(log_of(action, logprob), policy)
    assert not result and [finding.code for finding in result.findings] == [code]


def test_a_column_is_no_policy():
    with pytest.raises(ValueError, match="must be a table"):
        ope.self_test(log_of(CHOICES, TRUE), "behavior_logprob")
