import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_policy_gradient_on_frozen_lake_improves_within_its_intervals():
    monitor, exact = runpy.run_path(EXAMPLES / "frozen_lake_training.py")["train"](steps=4)
    history = monitor.history.assign(exact=exact)
    assert exact[-1] > exact[0] and history["exact"].between(history["low"], history["high"]).all()


def test_ppo_on_cartpole_is_scored_beside_its_rollouts():
    pytest.importorskip("stable_baselines3")
    monitor, values = runpy.run_path(EXAMPLES / "cartpole_ppo.py")["train"](logged_steps=2000, steps=1000)
    history = monitor.history.set_index("step").assign(rollouts=values)
    assert len(history) == 2 and history["rollouts"].between(history["low"], history["high"]).all()
