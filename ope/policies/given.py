"""The forms in which a user may give a policy, turned into the probabilities of the logged actions."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ope.kernel.arrays import Floats
from ope.policies import EpsilonGreedy, Mixture, Policy, TabularPolicy
from ope.policies.discrete import DiscretePolicy
from ope.policies.distributions import Distribution, batches, distribution
from ope_datasets.log.checks import Probabilities, probabilities
from ope_datasets.log.schema import Columns, LogError
from ope_datasets.log.starts import Starts
from ope_datasets.log.table import ROUNDING, RULES, Table

Target: TypeAlias = str | float | ArrayLike | Callable[[Any], ArrayLike] | Policy | None
"""A column's name, one probability for every row, a table, a function of observations, a policy; or the log's own."""

_TRIED_ROWS = 256  # on which a policy object's `probs` must agree with its `log_prob`
_AGREEMENT = 0.01  # above the rounding of half precision


def as_policy(given: Target) -> Any:
    """The policy behind a table, function or policy; None for a column or a constant."""
    if given is None or isinstance(given, str | Real):
        return None
    acts = hasattr(given, "log_prob") or (hasattr(given, "sample") and not hasattr(given, "shape"))
    return given if acts else TabularPolicy(given)  # type: ignore[arg-type]


def placed(given: Target, starts: Starts) -> Any:
    """`as_policy`, with a table or function counted from the first observation and action of its environment."""
    policy = as_policy(given)
    if starts and type(policy) is Mixture:
        return Mixture([placed(part, starts) for part in policy.policies], policy.weights)
    if not (starts and isinstance(policy, DiscretePolicy)):
        return policy
    # A table with other rows than the space has values is indexed by the values themselves.
    spans = starts.obs and policy.table is not None and policy.table.shape[:-1] == tuple(map(len, starts.obs))
    firsts = tuple(part.start for part in starts.obs) if spans else (0,)
    return policy.counted_from(firsts if len(firsts) > 1 else firsts[0], starts.action)


def policy_for(table: Table, given: Target) -> Any:
    """`as_policy`, placed as the log says."""
    policy = as_policy(given)
    return None if policy is None else placed(policy, table.starts)


def has_obs_labels(policy: Any) -> bool:
    """Whether it has a labelled row for each observation, which shows that even numbers such as 0.5 are states."""
    if isinstance(policy, Mixture):
        return any(map(has_obs_labels, policy.policies))
    return isinstance(policy, DiscretePolicy) and policy._observations is not None


def check_features(given: Target, columns: Columns | None) -> None:
    """Refuse a table whose index names the log's features, but in another order."""
    features = (columns or {}).get("obs")
    policy = as_policy(given) if isinstance(features, list) else None
    if isinstance(features, list) and isinstance(policy, DiscretePolicy) and policy._observations is not None:
        levels = list(policy._observations.index.names)
        if levels != features and set(levels) == set(features):
            raise LogError(f"The policy's index has the levels {levels}, and `obs` is {features}. Give both one order.")


def has_density(given: Target) -> bool:
    """Whether importance weights exist: a deterministic continuous policy has none."""
    policy = as_policy(given)
    return policy is None or (hasattr(policy, "log_prob") and getattr(policy, "has_density", True))


def observations(table: Table, policy: Any) -> NDArray[Any]:
    """The log's observations, which it need not have for a policy that is one row of probabilities."""
    blind = "obs" not in table and getattr(getattr(policy, "table", None), "shape", (0,))[:-1] in ((), (1,))
    return np.zeros(len(table.frame), int) if blind and hasattr(policy, "table") else table.batch("obs")


def action_probabilities(table: Table, given: Target, role: str) -> Probabilities:
    """What the `role` policy ("target" or "behavior") gives to each logged action."""
    if isinstance(given, str) and table.find(given) is None:
        raise table.missing(f"{role}_prob", given)
    if given is None or isinstance(given, str):
        return probabilities(table, role, given and table.find(given))
    if isinstance(given, Real):
        if not 0 < float(given) <= 1:
            raise ValueError(f"`{role}`, as a number, is the probability of every action: in (0, 1], not {given}.")
        return Probabilities(np.full(len(table.frame), float(given)), False, float(given))
    policy = policy_for(table, given)
    if hasattr(policy, "held_out_log_prob"):
        return _checked(table, policy.held_out_log_prob(table), role)
    if not hasattr(policy, "log_prob"):
        raise ValueError(f"The {role} policy has no `log_prob`, which importance weights need. Use estimators=['dm'].")
    obs, action = observations(table, policy), table.batch("action")
    shape = np.shape(getattr(policy, "table", 0))
    if len(shape) == 2 and shape[0] == len(obs) > 2 * len(pd.unique(obs.ravel())) + 8:
        raise ValueError(
            f"The {role} table has a row for each row of the log, but a table is read by observation. For "
            f"probabilities by row, put each logged action's in the column '{role}_prob'."
        )
    # Weights are made fastest from plain probabilities. Only these two kinds cannot have ones too small for a float.
    in_logs = type(policy) not in (TabularPolicy, EpsilonGreedy)
    values = np.empty(len(obs))
    for rows in batches(len(obs)):
        found = np.asarray((policy.log_prob if in_logs else policy.prob)(obs[rows].copy(), action[rows].copy()))
        if found.shape != values[rows].shape:
            raise ValueError(
                f"The {role} policy's `log_prob` returned shape {found.shape} for {len(obs[rows])} rows. "
                "It must return one number for each row: sum it over the dimensions of the action."
            )
        values[rows] = found
    checked = _checked(table, values, role, in_logs)
    if not isinstance(policy, DiscretePolicy):
        _check_agreement(table, policy, obs, values, role)
    return checked


def _check_agreement(table: Table, policy: Any, obs: NDArray[Any], log_probs: Floats, role: str) -> None:
    """Weights come from an object's `log_prob` and models from its `probs`, so the two must be one policy."""
    rows = np.arange(0, len(obs), len(obs) // _TRIED_ROWS + 1)
    if (whole := distribution(policy, obs[rows])) is None:
        return
    columns = whole.actions.find(table.batch("action")[rows])
    stated = whole.probs[np.arange(len(rows)), columns]
    for at in ((columns >= 0) & (np.abs(stated - np.exp(log_probs[rows].clip(max=1))) > _AGREEMENT)).nonzero()[0][:1]:
        raise ValueError(
            f"At {table.place(rows[at])} the {role} policy's `probs` gives the action {stated[at]:.4g}, but its "
            f"`log_prob` gives the logarithm {log_probs[rows[at]]:.4g}. Make them agree. If the columns of `probs` are "
            "not the actions 0, 1, 2, ..., give the policy `action_labels`."
        )


def _checked(table: Table, values: Floats, role: str, in_logs: bool = True) -> Probabilities:
    low, highest = RULES[f"{role}_{'log' * in_logs}prob"].low, float(values.max())
    if not low <= values.min() <= highest < np.inf:
        row = int((~((values >= low) & (values < np.inf))).argmax())
        remedy = "It cannot have written this log." if values[row] < low else "Check its parameters."
        given = f"the {'log-' * in_logs}probability {values[row]}"
        raise LogError(f"The {role} policy gives the action at {table.place(row)} {given}. {remedy}")
    return Probabilities(values, in_logs, highest)


def unsupported(table: Table, given: tuple[Target, Target], target: Probabilities, behavior: Probabilities) -> Any:
    """At each row, the target's probability of actions that the logging policy never takes; None if unknown.

    Both policies' whole distributions give it exactly. Failing that, an action logged with probability 1 proves that
    whatever the target leaves for the others is unsupported.
    """
    ours, theirs = (policy_for(table, policy) for policy in given)
    if ours is not None and theirs is not None and not hasattr(theirs, "held_out_log_prob"):
        obs = observations(table, ours if "obs" in table else theirs)
        if all(distribution(policy, obs[:1]) is not None for policy in (ours, theirs)):
            pairs = ([distribution(policy, obs[rows]) for policy in (ours, theirs)] for rows in batches(len(obs)))
            return np.concatenate([_off_support(wanted, offered) for wanted, offered in pairs if wanted and offered])
    certain = 0.0 if behavior.in_logs else 1.0
    if behavior.highest < certain or _may_be_densities(table, target, behavior):
        return None
    forced = (behavior.values >= certain).nonzero()[0]
    rest = -np.expm1(target._replace(values=target.values[forced]).logs())
    if not (rest > ROUNDING).any():
        return None
    mass = np.zeros(len(table.frame))
    mass[forced] = np.where(rest > ROUNDING, rest, 0.0)
    return mass


def _off_support(target: Distribution, behavior: Distribution) -> Floats:
    labelled = target.labels is not None or behavior.labels is not None
    if not labelled and target.probs.shape != behavior.probs.shape:
        raise ValueError(
            f"The target has {target.probs.shape[1]} actions and the behavior policy {behavior.probs.shape[1]}. "
            "Give both the same actions, with probability 0 for those that one never takes."
        )
    offered = behavior.over(target.actions) if labelled or target.start != behavior.start else behavior.probs
    return np.asarray(np.einsum("ia,ia->i", target.probs, offered == 0))


def _may_be_densities(table: Table, target: Probabilities, behavior: Probabilities) -> bool:
    """A density of exactly 1, unlike a probability of 1, leaves room for other actions."""
    if not behavior.in_logs:
        return False
    if max(behavior.highest, target.highest if target.in_logs else 0.0) > ROUNDING:
        return True
    actions = table.batch("action") if "action" in table else np.zeros(1)
    return actions.dtype.kind == "f" and bool((actions % 1).any())
