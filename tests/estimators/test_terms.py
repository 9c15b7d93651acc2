"""What a user is told about a term that is at fault."""

import numpy as np
import pytest
from logs import with_lengths

import ope
from ope.estimators import Estimator, mean


@pytest.mark.parametrize("episode", [0, 2])
@pytest.mark.parametrize("step", [0, 1])
@pytest.mark.parametrize("others", [False, True])
def test_the_first_negative_weight_is_quoted_with_its_episode(episode, step, others):
    rewards = np.ones((4, 3))
    rewards[episode, step], rewards[3, 2] = -5, -7 if others else 1
    logs = with_lengths([3] * 4, reward=rewards.ravel(), behavior_prob=0.5, target_prob=0.5)
    mine = Estimator("mine", mean(lambda batch: (batch.weights * batch.rewards, batch.rewards)), "biased")
    with pytest.raises(ValueError, match=rf"In episode {episode}, .* the weight -5\.0\."):
        ope.evaluate(logs, estimators=mine)


def test_the_choices_are_the_documented_arrays():
    with pytest.raises(AttributeError) as raised:
        mean(lambda batch: (batch.weights, batch.xyz))
    choices = str(raised.value).partition("The choices are ")[2].rstrip(".").split(", ")
    weights = {"weights", "final_weights", "equal_weights"}
    assert set(choices) == {"rewards", "returns", "ratios", *weights, "q", "v", "residuals"}
