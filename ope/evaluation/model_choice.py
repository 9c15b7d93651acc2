"""Which model, if any, assists the evaluation of a target."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from functools import cached_property, partial
from typing import Any

import numpy as np

from ope.engines.memory import InMemory
from ope.estimators.assisted import Assistant
from ope.estimators.marginal import Tabular
from ope.estimators.regression import FittedQ
from ope.evaluation.settings import MODELLED, Settings
from ope.kernel.arrays import Floats
from ope.kernel.blocks import Layout
from ope.kernel.facts import Facts
from ope.kernel.merging import Source
from ope.models.labels import Vocabulary, is_discrete, seed_of
from ope.models.tabular.counts import Coding, Counts, count_halves
from ope.policies.distributions import Distribution, distribution
from ope.policies.given import Target, as_policy, has_obs_labels, placed
from ope_datasets.log.schema import SPACES, LogError
from ope_datasets.log.starts import Starts

CHEAP_TABLE, LARGEST_TABLE = 5_000_000, 100_000_000  # states × actions × steps, unasked and when asked for
CHEAP_STEPS = 2_000
CHEAP_FIT = 200_000  # rows, for fitted Q evaluation unasked
CHEAP_DIMENSIONS = 64

Survey = tuple[Facts, float, int, tuple[Vocabulary, Vocabulary] | None]
"""The facts, the total sample weight, how many parts are continuous, and the distinct observations and actions."""


class Modeller:
    """Keeps the counts, which serve every target."""

    def __init__(self, layouts: Source[Layout], roles: Collection[str], settings: Settings) -> None:
        self.layouts, self.roles, self.settings = layouts, roles, settings
        self._surveys: dict[bool, Survey] = {}
        self._counts: dict[tuple[int, bytes, bool], tuple[Coding, tuple[Counts, Counts]]] = {}

    @cached_property
    def _starts(self) -> Starts:
        if not any(role in self.roles for role in SPACES):
            return Starts()
        first, *others = set(self.layouts.reduce(lambda layout: [layout.log.table.starts]))
        if others:
            raise LogError(f"The columns {SPACES} differ between rows. Evaluate each environment's log by itself.")
        return first

    def assistant(self, name: Hashable, target: Target, eager: bool) -> Assistant | None:
        """The user's regressor or columns, or else a table. If `eager`, our own regression too, where it is cheap."""
        settings, policy = self.settings, as_policy(target)
        policy = None if policy is None else placed(policy, self._starts)
        if not settings.allows(*MODELLED):
            return None
        needed = settings.model is not None or settings.asks_for(*set(MODELLED) - {"auto"})
        has_columns = "q_value" in self.roles or "state_value" in self.roles
        if has_columns and settings.model is None and not settings.asks_for("mis", "mdr"):
            return Assistant(name)
        if policy is not None and "obs" in self.roles and "action" in self.roles:
            if settings.model is None and (tabular := self._tabular(name, policy, needed, remembers=False)):
                return tabular
            wanted = needed or ((eager or settings.asks_for("auto")) and self._cheap_fit(policy))
            if (
                wanted
                and not settings.asks_for("mis", "mdr")
                and (hasattr(policy, "sample") or hasattr(policy, "probs"))
            ):
                return self._fitted(name, policy)
        if needed:
            raise ValueError(
                "A model needs the columns `obs` and `action`, and a `target` that has `probs` or `sample`: a table, a "
                "function or a policy. `mis` and `mdr` also need discrete observations, no `model`, and at most "
                f"{LARGEST_TABLE:,} states × actions × steps. Or give your own model, as `q_value` and `state_value`."
            )
        return None

    def _tabular(self, name: Hashable, policy: Any, needed: bool, remembers: bool) -> Tabular | None:
        if not hasattr(policy, "probs"):
            return None
        if (labelled := has_obs_labels(policy)) not in self._surveys:
            self._surveys[labelled] = self.layouts.reduce(partial(_survey, labelled))
        facts, sample_weight, continuous, vocabularies = self._surveys[labelled]
        if continuous or vocabularies is None:
            return None
        observations, taken = vocabularies
        if (first := distribution(policy, observations.values[:1])) is None:
            return None
        if (
            observations.values.ndim > 1
            and 2 * len(observations) > facts.rows > 100
            and not self.settings.asks_for("mis")
        ):
            return None  # tuples that seldom repeat are measurements, in whole numbers
        seed, actions, steps = (
            seed_of(self.settings.rng),
            first.probs.shape[1],
            max(self.settings.horizon or 0, facts.longest),
        )
        columns = first.columns(taken.values)
        coding = Coding(observations, actions, taken, columns, facts, sample_weight / facts.episodes, seed, remembers)
        size = coding.states * actions * steps
        if size > LARGEST_TABLE or (not needed and (size > CHEAP_TABLE or steps > CHEAP_STEPS)):
            return None
        if (key := (actions, columns.tobytes(), remembers)) not in self._counts:
            self._counts[key] = coding, self.layouts.reduce(partial(count_halves, coding=coding))
        table = np.repeat(_table(policy, observations, first), coding.states // len(observations), axis=0)
        extend = None if remembers else partial(self._tabular, name, policy, needed, remembers=True)
        return Tabular(name, *self._counts[key], table, self.settings.gamma, self.settings.horizon, extend)

    def _cheap_fit(self, policy: Any) -> bool:
        if not isinstance(self.layouts, InMemory):
            return False
        layout = self.layouts.part
        obs = layout.log.table.batch("obs")
        first = distribution(policy, obs[:1])
        actions = 1 if first is None else first.probs.shape[1]
        small = layout.rows <= CHEAP_FIT and np.size(obs[0]) <= CHEAP_DIMENSIONS and np.size(obs[0]) * actions <= 400
        numeric = obs.dtype.kind in "biuf" and (
            first is not None or layout.log.table.batch("action").dtype.kind in "biuf"
        )
        return bool(small and numeric and Facts.of(layout).units >= 20)

    def _fitted(self, name: Hashable, policy: Any) -> FittedQ:
        if not isinstance(self.layouts, InMemory):
            raise ValueError(
                "Fitted Q evaluation needs the log in memory. Load a sample of its episodes, or fit a model yourself "
                "and add its `q_value` and `state_value` columns."
            )
        settings = self.settings
        regressor = None if isinstance(settings.model, str) else settings.model
        log, seed = self.layouts.part.log, seed_of(settings.rng)
        return FittedQ(name, log, policy, regressor, settings.gamma, settings.horizon, seed)


def _survey(labelled: bool, layout: Layout) -> Survey:
    """For a policy with `probs`, whose actions are labels even if they are numbers such as 0.5."""
    log = layout.log
    obs, action = log.table.batch("obs"), log.table.batch("action")
    discrete = (labelled or is_discrete(obs)) and action.size == len(action)
    sample_weight = len(log) if log.sample_weights is None else float(log.sample_weights.sum())
    return (
        Facts.of(layout),
        sample_weight,
        int(not discrete),
        (Vocabulary(obs), Vocabulary(action.ravel())) if discrete else None,
    )


def _table(policy: Any, observations: Vocabulary, first: Distribution) -> Floats:
    """Observations × actions, in the columns of `first`."""
    whole = distribution(policy, observations.values)
    assert whole is not None
    table = whole.probs if whole.labels is None else whole.over(first.actions)
    return np.asarray(table / table.sum(axis=1, keepdims=True))
