"""The forms in which a user may give a policy, turned into the probabilities of the logged actions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ope.arrays import Floats
from ope.policies import Deterministic, EpsilonGreedy, Policy, TabularPolicy
from ope.policies.discrete import DiscretePolicy
from ope_datasets.checks import Probabilities, probabilities
from ope_datasets.schema import LogError
from ope_datasets.table import ROUNDING, RULES, Table

Target: TypeAlias = str | float | ArrayLike | Callable[[Any], ArrayLike] | Policy | None
"""A column's name, one probability for every row, a table, a function of observations, a policy; or the log's own."""

BATCH_ROWS = 1 << 14  # the most rows that a policy is given at once


def as_policy(given: Target) -> Any:
    """The policy behind a table, function or policy; None for a column or a constant."""
    if given is None or isinstance(given, str | Real):
        return None
    acts = hasattr(given, "log_prob") or (hasattr(given, "sample") and not hasattr(given, "shape"))
    return given if acts else TabularPolicy(given)  # type: ignore[arg-type]


def placed(given: Target, starts: Mapping[Any, Any]) -> Target:
    """A table or function counted from the first observation and action of its environment, as `collect` notes them."""
    if not (starts.get("obs_start") or starts.get("action_start")) or not isinstance(as_policy(given), DiscretePolicy):
        return given
    policy: DiscretePolicy = as_policy(given)
    spans = policy.table is not None and len(policy.table) == starts.get("obs_count")
    return policy.counted_from(starts["obs_start"] if spans else 0, starts.get("action_start", 0))


def has_density(given: Target) -> bool:
    """Whether importance weights exist: a deterministic continuous policy has none."""
    policy = as_policy(given)
    return policy is None or (hasattr(policy, "log_prob") and not isinstance(policy, Deterministic))


def whole_distribution(policy: Any, obs: NDArray[Any]) -> Floats | None:
    """The probability of every action, if the policy has one for each."""
    try:
        return np.asarray(policy.probs(obs), dtype=float) if hasattr(policy, "probs") else None
    except NotImplementedError:
        return None


def action_columns(policy: Any, actions: NDArray[Any], width: int) -> NDArray[np.intp]:
    """Each action's column in the policy's `probs`, which has `width` columns."""
    counted = TabularPolicy(np.eye(1, width), action_start=getattr(policy, "action_start", 0))
    return np.asarray(getattr(policy, "columns_of", counted.columns_of)(actions, width))


def observations(table: Table, policy: Any) -> NDArray[Any]:
    """The log's observations, which it need not have for a policy that is one row of probabilities."""
    blind = "obs" not in table and getattr(getattr(policy, "table", None), "shape", (0,))[:-1] in ((), (1,))
    return np.zeros(len(table.frame), int) if blind and hasattr(policy, "table") else table.batch("obs")


def batches(rows: int) -> Iterator[slice]:
    return (slice(start, start + BATCH_ROWS) for start in range(0, rows, BATCH_ROWS))


def action_probabilities(table: Table, given: Target, role: str) -> Probabilities:
    """What the `role` policy ("target" or "behavior") gives to each logged action."""
    if isinstance(given, str) and given not in table.header:
        raise table.missing(f"{role}_prob", given)
    if given is None or isinstance(given, str):
        return probabilities(table, role, given)
    if isinstance(given, Real):
        if not 0 < float(given) <= 1:
            raise ValueError(f"`{role}`, as a number, is the probability of every action: in (0, 1], not {given}.")
        return Probabilities(np.full(len(table.frame), float(given)), False, float(given))
    policy = as_policy(placed(given, table.frame.attrs))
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
        found = np.asarray((policy.log_prob if in_logs else policy.prob)(obs[rows], action[rows]))
        if found.shape != values[rows].shape:
            raise ValueError(
                f"The {role} policy's `log_prob` returned shape {found.shape} for {len(obs[rows])} rows. "
                "It must return one number for each row: sum it over the dimensions of the action."
            )
        values[rows] = found
    return _checked(table, values, role, in_logs)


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
    ours, theirs = (as_policy(placed(policy, table.frame.attrs)) for policy in given)
    if ours is not None and theirs is not None and not hasattr(theirs, "held_out_log_prob"):
        obs = observations(table, ours if "obs" in table else theirs)
        if all(whole_distribution(policy, obs[:1]) is not None for policy in (ours, theirs)):
            return np.concatenate([_off_support(ours, theirs, obs[rows]) for rows in batches(len(obs))])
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


def _off_support(target: Any, behavior: Any, obs: NDArray[Any]) -> Floats:
    wanted, offered = np.asarray(target.probs(obs), dtype=float), np.asarray(behavior.probs(obs))
    labels = getattr(target, "action_labels", None)
    if labels is not None and getattr(behavior, "action_labels", None) is not None:
        offered = pd.DataFrame(offered, columns=behavior.action_labels).reindex(columns=labels, fill_value=0).to_numpy()
    if wanted.shape != offered.shape:
        raise ValueError(
            f"The target has {wanted.shape[1]} actions and the behavior policy {offered.shape[1]}. "
            "Give both the same actions, with probability 0 for those that one never takes."
        )
    return np.asarray(np.einsum("ia,ia->i", wanted, offered == 0))


def _may_be_densities(table: Table, target: Probabilities, behavior: Probabilities) -> bool:
    """A density of exactly 1, unlike a probability of 1, leaves room for other actions."""
    if not behavior.in_logs:
        return False
    if max(behavior.highest, target.highest if target.in_logs else 0.0) > ROUNDING:
        return True
    actions = table.batch("action") if "action" in table else np.zeros(1)
    return actions.dtype.kind == "f" and bool((actions % 1).any())
