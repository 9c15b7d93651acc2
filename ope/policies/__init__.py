"""Policies: batched probabilities of actions, and draws that agree with them."""

from ope.policies.continuous import Deterministic, Gaussian
from ope.policies.discrete import EpsilonGreedy, Softmax, TabularPolicy
from ope.policies.mixture import Mixture
from ope.types import Policy

__all__ = ["Deterministic", "EpsilonGreedy", "Gaussian", "Mixture", "Policy", "Softmax", "TabularPolicy"]
