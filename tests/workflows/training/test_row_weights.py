import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ope

LOG = pd.DataFrame(
    {
        "episode": list("BAB"),
        "step": [1, 0, 0],
        "reward": [2, 1, 3],
        "behavior_prob": 0.5,
        "target_prob": [1, 0.8, 0.2],
    },
    index=["x", "y", "x"],
)


def test_by_hand():
    expected = {"ratio": [2, 1.6, 0.4], "weight": [0.8, 1.6, 0.4], "log_weight": np.log([0.8, 1.6, 0.4])}
    expected["normalized"] = [0.8 / 1.2, 1.6, 0.4]  # A has ended by step 1, and keeps its 1.6
    pd.testing.assert_frame_equal(ope.row_weights(LOG), pd.DataFrame(expected, LOG.index))


def test_caps_and_horizon():
    assert ope.row_weights(LOG, clip=1)["weight"].tolist() == pytest.approx([0.8, 1, 0.4])
    assert ope.row_weights(LOG, clip_ratio=1)["weight"].tolist() == pytest.approx([0.4, 1, 0.4])
    assert ope.row_weights(LOG, horizon=1)["normalized"].tolist() == pytest.approx([0, 1.6, 0.4])


def test_extreme_weights_give_no_nan():
    logs = pd.DataFrame({"reward": 1, "behavior_logprob": [-3000.0, 0, 0], "target_prob": [1, 1, 0]})
    found = ope.row_weights(logs, columns={"episode": None})
    assert found["log_weight"].tolist() == [3000, 0, -np.inf]
    assert found["normalized"].tolist() == pytest.approx([3, 0, 0])
    assert ope.row_weights(LOG.assign(target_prob=0))["normalized"].tolist() == [0, 0, 0]


@given(st.lists(st.integers(1, 40), min_size=2, max_size=30), st.sampled_from([None, 1.5]), st.integers(0, 99))
def test_weighted_rewards_add_up_to_the_estimates(lengths, clip, seed):
    rng, episode = np.random.default_rng(seed), np.repeat(range(len(lengths)), lengths)
    logs = pd.DataFrame(rng.uniform(0.2, 1, (len(episode), 3)), columns=["reward", "behavior_prob", "target_prob"])
    counts = rng.uniform(1, 3, len(lengths))
    logs = logs.assign(episode=episode, step=logs.groupby(episode).cumcount(), sample_weight=counts[episode])
    logs = logs.sample(frac=1, random_state=seed)
    totals = ope.row_weights(logs, clip=clip).mul(logs["reward"] * logs["sample_weight"], axis=0).sum() / counts.sum()
    report = ope.evaluate(logs, clip=clip)
    assert [totals["weight"], totals["normalized"]] == pytest.approx([report["pdis"].value, report["wpdis"].value])
