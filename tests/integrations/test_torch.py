import numpy as np
import pytest
from scipy import stats

import ope

torch = pytest.importorskip("torch")
from torch import distributions, nn  # noqa: E402

from ope.integrations.torch import as_policy  # noqa: E402

torch.set_num_threads(1)
OBS = np.random.default_rng(0).normal(size=(50, 2))


class Head(nn.Module):
    """Hands the observations themselves to `make`, so that the right answer is known."""

    def __init__(self, make):
        super().__init__()
        self.make, self.one = make, nn.Parameter(torch.ones((), dtype=torch.float64))

    def forward(self, obs):
        return self.make(obs * self.one)


@pytest.mark.parametrize("make", [lambda x: x, lambda x: distributions.Categorical(logits=x)])
def test_logits_by_hand(make):
    policy = as_policy(Head(make))
    obs = np.log([[1.0, 3.0], [4.0, 1.0]]) + 800
    assert policy.probs(obs) == pytest.approx(np.array([[0.25, 0.75], [0.8, 0.2]]))
    assert policy.log_prob(obs, [[1], [1]]) == pytest.approx(np.log([0.75, 0.2]))
    assert policy.log_prob([[0.0, -np.inf]], [1]) == [-np.inf]
    with pytest.raises(ValueError, match="outside the policy"):
        policy.log_prob(obs, [0, -1])


@pytest.mark.parametrize("wrap", [lambda d: d, lambda d: distributions.Independent(d, 1)])
def test_a_density_is_summed_over_the_action(wrap):
    policy = as_policy(Head(lambda x: wrap(distributions.Normal(x, 2.0))), batch_size=7)
    assert policy.log_prob(OBS, OBS[::-1]) == pytest.approx(stats.norm(OBS, 2).logpdf(OBS[::-1]).sum(axis=1))
    with pytest.raises(NotImplementedError):
        policy.probs(OBS)


def test_a_column_of_actions_is_not_broadcast():
    policy = as_policy(Head(lambda x: distributions.Normal(x[:, 0], 1.0)))
    assert policy.log_prob(OBS, OBS[:, 1:]) == pytest.approx(stats.norm(OBS[:, 0]).logpdf(OBS[:, 1]))
    with pytest.raises(ValueError, match="actions of shape"):
        policy.log_prob(OBS, OBS)


def test_an_action_outside_the_support_has_probability_zero():
    policy = as_policy(Head(lambda x: distributions.Beta(x * 0 + 2, x * 0 + 1)))
    assert policy.log_prob(OBS[:2], [[0.5, 0.25], [0.5, 1.5]]) == pytest.approx([np.log(0.5), -np.inf])


def test_a_clipped_action_has_the_mass_of_its_tail():
    policy = as_policy(Head(lambda x: distributions.Normal(x, 1.0)), high=1.0)
    assert np.exp(np.diff(policy.log_prob([[0.0], [0.5]], [1.0, 1.0]))) == pytest.approx([1.9447], abs=1e-4)


def test_draws_follow_the_seed_and_the_distribution():
    policy, obs = as_policy(Head(lambda x: distributions.Normal(x, 2.0)), batch_size=1000), np.ones((4000, 1))
    state, draws = torch.get_rng_state(), policy.sample(obs, 1)
    assert torch.equal(state, torch.get_rng_state())
    assert (draws == policy.sample(obs, 1)).all() and len(np.unique(draws)) == len(obs)
    assert stats.kstest(draws.ravel(), stats.norm(1, 2).cdf).pvalue > 0.01


def test_modes_statistics_and_gradients_are_left_alone():
    net = nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout(0.5), nn.Dropout(0.5), nn.Linear(8, 3))
    net[3].eval()
    policy = as_policy(net)
    assert (policy.probs(OBS) == policy.probs(OBS)).all()
    with pytest.raises(RuntimeError):
        policy.probs(OBS[:, :1])
    assert [part.training for part in net] == [True, True, True, False, True]
    assert net[1].num_batches_tracked == 0 and all(p.grad is None for p in net.parameters())


def test_labels_reach_an_embedding_and_whole_vectors_a_linear_layer():
    table = nn.Embedding(16, 4)
    logs = ope.collect("FrozenLake-v1", as_policy(table), 50)
    assert ope.self_test(logs, ope.Softmax(table.weight.detach().numpy()))
    assert as_policy(nn.Linear(2, 3)).probs(np.array([[1, 2]])).shape == (1, 3)


@pytest.mark.parametrize("make", [lambda x: (x, x), lambda x: x[:, :1], lambda x: distributions.Normal(0.0, 1.0)])
def test_other_outputs_are_refused(make):
    with pytest.raises(ValueError, match="must return logits"):
        as_policy(Head(make)).log_prob(OBS, np.zeros(len(OBS), int))


@pytest.mark.parametrize("make", [lambda x: x, lambda x: distributions.Categorical(logits=x)])
def test_nan_weights_give_a_finding(make):
    net = Head(lambda x: make(x[:, :2]))
    monitor = ope.Monitor(ope.collect("CartPole-v1", as_policy(net), 5))
    net.one.data.fill_(np.nan)
    assert np.isnan(monitor.update(as_policy(net), 0)["ope/value"])
    assert [finding.code for finding in monitor.findings] == ["invalid_policy"]
