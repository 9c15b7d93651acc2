"""Images and normalization, in each order in which Stable-Baselines3 may apply them."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import ope

sb3 = pytest.importorskip("stable_baselines3")
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize, VecTransposeImage  # noqa: E402

from ope.integrations.sb3 import RecorderCallback, as_policy  # noqa: E402


class Camera(gym.Env):
    """Each episode ends far outside the range that VecNormalize clips to."""

    def __init__(self):
        image = spaces.Box(0, 255, (36, 37, 3), np.uint8)
        self.observation_space = spaces.Dict(image=image, vector=spaces.Box(-1e4, 1e4, (2,)))
        self.action_space = spaces.Discrete(2)

    def observe(self, scale):
        image = self.np_random.integers(256, size=(36, 37, 3), dtype=np.uint8)
        return {"image": image, "vector": np.float32(scale * self.np_random.uniform(0.5, 1, 2))}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(1), {}

    def step(self, action):
        self.steps += 1
        return self.observe(1e4 if self.steps == 4 else 1), 1.0, self.steps == 4, False, {}


STACKS = {
    "vector": lambda env: VecNormalize(env, norm_obs_keys=["vector"]),
    "both": VecNormalize,
    "transposed, vector": lambda env: VecNormalize(VecTransposeImage(env), norm_obs_keys=["vector"]),
    "transposed, both": lambda env: VecNormalize(VecTransposeImage(env)),
    "rewards": lambda env: VecNormalize(env, norm_obs=False),
}


def recorded(stack):
    model = sb3.PPO("MultiInputPolicy", stack(DummyVecEnv([Camera] * 2)), n_steps=8, batch_size=16, seed=0)
    model.train = lambda: None
    model.policy.action_net.weight.data *= 100  # so that the probabilities depend on what it sees
    model.learn(16)
    model.get_vec_normalize_env().training = False
    model.env.seed(7)
    model.learn(16, recorder := RecorderCallback())
    return model, recorder.to_frame()


def flat(obs):
    return np.append(obs["image"], obs["vector"])


@pytest.mark.parametrize("stack", STACKS)
def test_an_image_beside_a_vector_under_vec_normalize(stack):
    model, logs = recorded(STACKS[stack])
    assert ope.self_test(logs, as_policy(model), tolerance=1e-4) and logs["behavior_logprob"].std() > 0.01
    env = Camera()
    seen = [flat(env.reset(seed=7)[0]), *(flat(env.step(0)[0]) for _ in range(4))]
    first = logs[logs["episode"] == 0]
    np.testing.assert_array_equal(first.filter(regex=r"^obs_\d"), seen[:-1])
    np.testing.assert_array_equal(first.filter(regex=r"^next_obs_\d"), seen[1:])


def test_saved_statistics_tell_where_the_channels_are(tmp_path):
    model, logs = recorded(STACKS["vector"])
    assert "step_wait" not in vars(model.get_vec_normalize_env().venv)  # the environment is left as it was
    model.save(tmp_path / "model")
    loaded = sb3.PPO.load(tmp_path / "model")
    assert ope.self_test(logs, as_policy(loaded, vec_normalize=model.get_vec_normalize_env()), tolerance=1e-4)
    with pytest.raises(ValueError, match="Load the model with `env=`"):
        as_policy(loaded, vec_normalize=False)


def test_last_observations_are_exact_behind_a_wrapper_that_copies_infos():
    _, logs = recorded(lambda env: VecMonitor(STACKS["vector"](env)))
    _, plain = recorded(STACKS["vector"])
    np.testing.assert_array_equal(logs.filter(like="obs_"), plain.filter(like="obs_"))
